//! Reads the `.zip` that Stable-Baselines3 saves, with no Python and no libtorch.

mod actor;
mod channels;
mod extractor;
mod normalizer;
mod numpy;
mod pickle;
mod settings;
mod spaces;
mod stack;
mod tensors;
mod training;
mod weights;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use simulator::Spec;

use crate::foreign::{Archive, Network, has_bounds};
use actor::Family;

pub(crate) use normalizer::read as read_normalizer;
use settings::Settings;
use spaces::{Kind, Part, space};
use training::Training;
use weights::Weights;

const NOT_AN_AGENT: &str = "it is not an agent that Stable-Baselines3 saved";

/// What the file says besides the network.
pub(crate) struct Agent {
    observations: Vec<Part>,
    actions: Part,
    pub training: Training,
    /// Whether it learned with an action mask, as MaskablePPO does.
    pub is_masked: bool,
}

/// Reads the deterministic actor, and what else the file says of the agent.
pub(crate) fn read(path: &Path) -> Result<(Network, Agent)> {
    let mut archive = Archive::open(BufReader::new(File::open(path)?))?;
    let settings = archive.read("data").and_then(Settings::parse).context(NOT_AN_AGENT)?;
    let family = Family::of(&settings.policy_class()?)?;
    let observations = settings.observation_space.read(|node| space(node, "observation"))?;
    ensure!(
        observations.iter().all(|part| part.kind != Kind::Choices { starts_at_zero: false }),
        "it observes choices that do not start at zero, of which Stable-Baselines3 cannot encode all: \
         train it behind a wrapper that counts them from zero"
    );
    let Ok([actions @ Part { key: None, .. }]) =
        <[Part; 1]>::try_from(settings.action_space.read(|node| space(node, "action"))?)
    else {
        bail!("its action space is a dictionary")
    };

    let weights = Weights::read(archive.read("policy.pth").context(NOT_AN_AGENT)?)?;
    let network = actor::actor(family, weights, &settings, &observations, &actions)?;
    let training = Training::new(&settings, &observations, path);
    Ok((network, Agent { observations, actions, training, is_masked: family == Family::Maskable }))
}

impl Agent {
    /// Returns whether it observes a dictionary, whose keys name the fields.
    pub(crate) fn has_keys(&self) -> bool {
        self.observations.len() > 1
    }

    /// Returns the key of an image that stands beside other values and has several channels. The file does not show whether the
    /// environment had those first or last.
    pub(crate) fn keyed_colour_image(&self) -> Option<&str> {
        self.observations.iter().find(|part| part.is_image && part.shape[0] > 1)?.key.as_deref()
    }

    /// Returns whether its choices have a `start`, which Stable-Baselines3 never adds to an action.
    pub(crate) fn ignores_action_start(&self) -> bool {
        self.actions.kind == Kind::Choices { starts_at_zero: false }
    }

    /// Fails unless the environment's continuous actions have the bounds that the agent learned with.
    pub(crate) fn check_actions(&self, spec: &Spec) -> Result<()> {
        for (own, field) in self.actions.fields.iter().zip(&spec.actions) {
            let (low, high) = own.domain.bounds();
            let (least, greatest) = field.domain.bounds();
            ensure!(
                self.actions.kind != Kind::Box
                    || field.domain.choices().is_some()
                    || has_bounds(field, [low, high]),
                "the agent learned with `{}` from {low} to {high}, and {} takes it from {least} to {greatest}: \
                 give the environment the wrappers that the agent learned behind, such as RescaleAction",
                field.name,
                spec.id
            );
        }
        Ok(())
    }
}
