//! Reads the `.zip` that Stable-Baselines3 saves, with no Python and no libtorch.

mod actor;
mod archive;
mod normalizer;
mod numpy;
mod pickle;
mod weights;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;
use simulator::Field;

use crate::import::Source;
use archive::Archive;
pub(crate) use normalizer::read as read_normalizer;
use pickle::{Node, Pickle};
use weights::Weights;

/// What is needed of the archive's `data`.
#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    policy_kwargs: Value,
    observation_space: Pickled,
    action_space: Pickled,
    _last_obs: Option<Pickled>,
    _last_original_obs: Option<Pickled>,
    /// Only the algorithms that learn on policy have it.
    n_steps: Option<Value>,
    buffer_size: Option<Value>,
}

#[derive(Deserialize)]
struct Pickled {
    #[serde(rename = ":serialized:")]
    base64: String,
}

impl Pickled {
    fn read<T>(&self, read: impl FnOnce(Node) -> Result<T>) -> Result<T> {
        read(Pickle::read(&BASE64_STANDARD.decode(&self.base64)?)?.root())
    }

    /// The values of an array, or of each array in a dictionary.
    fn numbers(&self) -> Option<Vec<f64>> {
        let all = |node: Node| {
            numpy::numbers(node).or_else(|| {
                Some(
                    node.entries().iter().filter_map(|(_, array)| numpy::numbers(*array)).flatten().collect(),
                )
            })
        };
        self.read(|node| Ok(all(node).filter(|_| !node.is_none()))).ok()?
    }
}

pub(crate) fn read(path: &Path) -> Result<Source> {
    let mut archive = Archive::open(BufReader::new(File::open(path)?))?;
    let not_an_agent = "it is not an agent that Stable-Baselines3 saved";
    let text = String::from_utf8(archive.read("data").context(not_an_agent)?).context(not_an_agent)?;
    // Python writes these words, which JSON lacks. None of the settings that are read holds one.
    let text =
        text.replace(": NaN", ": 0").replace(": Infinity", ": 1e300").replace(": -Infinity", ": -1e300");
    let settings: Settings = serde_json::from_str(&text).context(not_an_agent)?;
    let observations = settings.observation_space.read(|node| numpy::space(node, "observation"))?;
    let observations: Vec<Field> = observations.into_iter().flat_map(|part| part.fields).collect();
    let actions = settings.action_space.read(|node| numpy::space(node, "action"))?;
    ensure!(actions.len() == 1, "its action space is a dictionary");

    let weights = Weights::read(archive.read("policy.pth").context(not_an_agent)?)?;
    let network = actor::actor(weights, &settings.policy_kwargs, &actions[0])?;
    let normalizer_sign = settings
        .normalizer_sign(&observations)
        .map(str::to_owned)
        .or_else(|| Some(format!("{} lies beside it", statistics_beside(path)?.display())));
    Ok(Source { network, observations: Some(observations), normalizer_sign, ..Source::default() })
}

impl Settings {
    /// What shows that the agent learned behind `VecNormalize`.
    fn normalizer_sign(&self, fields: &[Field]) -> Option<&'static str> {
        let (seen, original) =
            (self._last_obs.as_ref()?.numbers()?, self._last_original_obs.as_ref()?.numbers()?);
        let is_outside = |(value, field): (&f64, &Field)| {
            let (low, high) = field.domain.bounds();
            !(f64::from(low) - 1e-3..=f64::from(high) + 1e-3).contains(value)
        };
        let any_outside = |values: &[f64]| values.iter().zip(fields.iter().cycle()).any(is_outside);
        // Off policy, the original is kept with or without it, and is then one step older.
        match self.n_steps.is_some() && self.buffer_size.is_none() {
            true => (seen != original).then_some("its last observation was stored both raw and rescaled"),
            false => (any_outside(&seen) && !any_outside(&original))
                .then_some("its last observation lies outside its space"),
        }
    }
}

/// Where people and the RL Zoo keep them.
fn statistics_beside(path: &Path) -> Option<PathBuf> {
    let beside = |name| path.with_file_name(name);
    let places = [
        path.with_extension("vecnormalize.pkl"),
        path.with_extension("").join("vecnormalize.pkl"),
        beside("vecnormalize.pkl"),
        beside("vec_normalize.pkl"),
    ];
    places.into_iter().find(|place| place.is_file())
}
