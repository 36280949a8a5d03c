//! The statistics that `VecNormalize` saves.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Agent;
use super::numpy::{number, numbers};
use super::pickle::{Node, Pickle};
use super::spaces::space;
use crate::file::read_limited;
use crate::foreign::MAX_FILE_BYTES;
use crate::graph::Normalizer;

const CLASS: &str = "stable_baselines3.common.vec_env.vec_normalize.VecNormalize";

/// Reads the observation statistics, or returns `None` if only rewards were normalised. A dictionary's keys come in the
/// order of `agent`'s, if there is one.
pub(crate) fn read(path: &Path, agent: Option<&Agent>) -> Result<Option<Normalizer>> {
    let bytes = read_limited(path, MAX_FILE_BYTES)?;
    let pickle = Pickle::read(&bytes)?;
    let saved = pickle.root();
    let setting = |name| saved.get(name).and_then(number);
    let settings = || {
        Some((
            setting("norm_obs")?,
            setting("clip_obs")?,
            setting("epsilon")?,
            saved.get("observation_space")?,
        ))
    };
    let (is_on, clip, epsilon, observations) =
        settings().context("it is not what VecNormalize.save writes")?;
    ensure!(
        saved.class().as_deref() == Some(CLASS),
        "its class is not VecNormalize itself, and may normalise in another way: copy `obs_rms` to a VecNormalize, and save that"
    );
    if is_on == 0.0 {
        return Ok(None);
    }
    let mut parts = space(observations, "observation")?;
    if let Some(agent) = agent {
        // VecFrameStack sorts the keys.
        let place = |key: &Option<String>| agent.observations.iter().position(|part| part.key == *key);
        ensure!(
            parts.len() == agent.observations.len() && parts.iter().all(|part| place(&part.key).is_some()),
            "its observation space does not have the keys that the agent's has"
        );
        parts.sort_by_key(|part| place(&part.key));
    }
    let all = saved.get("obs_rms").context("it has no `obs_rms`")?;
    let chosen = saved.get("norm_obs_keys").filter(|keys| !keys.is_none()).map(Node::items);
    let is_chosen =
        |key: &str| chosen.as_ref().is_none_or(|keys| keys.iter().any(|one| one.text() == Some(key)));
    let mut normalizer = Normalizer { mean: Vec::new(), std_dev: Vec::new(), bounds: Vec::new() };
    for part in parts {
        let width = part.width();
        let ([mean, std_dev], clip) = if part.key.as_deref().is_none_or(is_chosen) {
            let own = part.key.as_deref().map_or(Some(all), |key| all.get(key));
            (own.and_then(|own| moments(own, epsilon)).context("its statistics are damaged")?, clip)
        } else {
            ([vec![0.0; width], vec![1.0; width]], f64::INFINITY)
        };
        ensure!(
            mean.len() == width && std_dev.len() == width,
            "its statistics do not match its observation space"
        );
        normalizer.mean.extend(mean);
        normalizer.std_dev.extend(std_dev);
        normalizer.bounds.extend(vec![[-clip, clip]; width]);
    }
    Ok(Some(normalizer))
}

/// Returns the means and the standard deviations of a `RunningMeanStd`.
fn moments(running: Node, epsilon: f64) -> Option<[Vec<f64>; 2]> {
    let means = numbers(running.get("mean")?)?;
    let variances = numbers(running.get("var")?)?;
    Some([means, variances.iter().map(|variance| (variance + epsilon).sqrt()).collect()])
}
