//! The deterministic actor of each policy class of Stable-Baselines3 and sb3-contrib that is known.

use anyhow::{Context, Result, bail, ensure};

use super::settings::Settings;
use super::spaces::{Kind, Part};
use super::weights::Weights;
use crate::activation::Activation;
use crate::foreign::{Ending, Network};
use crate::graph::{Dense, Layer};

/// With gSDE, SAC keeps its mean within this unless told otherwise.
const DEFAULT_CLIP_MEAN: f64 = 2.0;
const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// A family of policy classes that build the same actor.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    ActorCritic,
    Maskable,
    Dqn,
    Sac,
    Td3,
    Ars,
    LinearArs,
}

impl Family {
    /// Finds the family of a class. A subclass is refused, as it may change anything, and the file holds only its code.
    pub(super) fn of(class: &str) -> Result<Self> {
        Ok(match class.rsplit_once(".policies.") {
            Some(("stable_baselines3.common", "ActorCriticPolicy" | "MultiInputActorCriticPolicy")) => {
                Self::ActorCritic
            }
            Some((
                "sb3_contrib.common.maskable",
                "MaskableActorCriticPolicy" | "MaskableMultiInputActorCriticPolicy",
            )) => Self::Maskable,
            Some(("stable_baselines3.dqn", "DQNPolicy" | "MultiInputPolicy")) => Self::Dqn,
            Some(
                ("stable_baselines3.sac", "SACPolicy" | "MultiInputPolicy")
                | ("sb3_contrib.tqc", "TQCPolicy" | "MultiInputPolicy")
                | ("sb3_contrib.crossq", "CrossQPolicy"),
            ) => Self::Sac,
            Some(("stable_baselines3.td3", "TD3Policy" | "MultiInputPolicy")) => Self::Td3,
            Some(("sb3_contrib.ars", "ARSPolicy")) => Self::Ars,
            Some(("sb3_contrib.ars", "ARSLinearPolicy")) => Self::LinearArs,
            _ => bail!(
                "its policy class {} cannot be read from the file: export the agent to ONNX, and import that",
                class.escape_debug()
            ),
        })
    }

    /// Returns the modules that the observation goes through, in order.
    fn modules(self) -> &'static [&'static str] {
        match self {
            Self::ActorCritic | Self::Maskable => {
                &["mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"]
            }
            Self::Dqn => &["q_net.q_net"],
            Self::Sac => &["actor.latent_pi", "actor.mu"],
            Self::Td3 => &["actor.mu"],
            Self::Ars | Self::LinearArs => &["action_net"],
        }
    }

    /// Returns the name prefixes of the weights that play no part in a deterministic action.
    fn unused(self) -> &'static [&'static str] {
        match self {
            Self::ActorCritic | Self::Maskable => &["log_std", "value_net.", "mlp_extractor.value_net."],
            Self::Dqn => &["q_net_target."],
            Self::Sac => &["actor.log_std", "critic.", "critic_target."],
            Self::Td3 => &["actor_target.", "critic.", "critic_target."],
            Self::Ars | Self::LinearArs => &[],
        }
    }

    fn default_activation(self) -> Activation {
        match self {
            Self::ActorCritic | Self::Maskable => Activation::Tanh,
            Self::Dqn | Self::Sac | Self::Td3 | Self::Ars | Self::LinearArs => Activation::Relu,
        }
    }

    /// Returns the limits of the tanh that a continuous action goes through, if it goes through one.
    fn squash(self, settings: &Settings, weights: &Weights) -> Result<Option<[f32; 2]>> {
        let asked = settings.option("squash_output");
        let asked = asked.as_bool().or(asked.as_f64().map(|number| number != 0.0));
        Ok(match self {
            Self::ActorCritic if asked == Some(true) => {
                ensure!(
                    settings.use_sde == true,
                    "it has `squash_output` without gSDE, which stretches its actions and bounds none: export the agent to ONNX"
                );
                Some(UNLIMITED)
            }
            Self::ActorCritic | Self::Maskable | Self::Dqn => None,
            // With `clip_mean`, `mu` is a `Sequential`, so its weights have an index in their names.
            Self::Sac if weights.has("actor.mu.0.") => {
                let limit = settings.option("clip_mean").as_f64().unwrap_or(DEFAULT_CLIP_MEAN).tanh() as f32;
                Some([-limit, limit])
            }
            Self::Sac | Self::Td3 => Some(UNLIMITED),
            Self::Ars | Self::LinearArs => asked.unwrap_or(self == Self::Ars).then_some(UNLIMITED),
        })
    }
}

pub(super) fn actor(
    family: Family,
    mut weights: Weights,
    settings: &Settings,
    actions: &Part,
) -> Result<Network> {
    settings.check_options()?;
    let activation = settings.activation()?.unwrap_or(family.default_activation());
    let squash = family.squash(settings, &weights)?;
    let mut layers = Vec::new();
    for module in family.modules() {
        layers.extend(weights.take_layers(module, activation)?);
    }
    let is_unused = |name: &str| family.unused().iter().any(|unused| name.starts_with(unused));
    if let Some(name) = weights.names().find(|name| !is_unused(name)) {
        bail!(
            "its weight `{}` is not one of an MlpPolicy's, and only those can be imported: export the agent to ONNX",
            name.escape_debug()
        );
    }
    let last = layers.last_mut().context("it has no layers")?;
    last.activation = Activation::Identity;

    let bounds: Vec<[f32; 2]> = actions.fields.iter().map(|field| field.domain.bounds().into()).collect();
    let ending = match (actions.kind, squash) {
        (Kind::Binary, _) => {
            // MaskablePPO already has two logits for each switch.
            if family != Family::Maskable {
                *last = against_zero(last);
            }
            Ending::ArgMax(vec![2; bounds.len()])
        }
        (Kind::Choices { .. }, _) => {
            Ending::ArgMax(actions.fields.iter().map(|field| field.domain.width()).collect())
        }
        (Kind::Box, Some(limits)) => Ending::Tanh { limits: vec![limits; bounds.len()], spans: bounds },
        (Kind::Box, None) => Ending::Clip(bounds),
        (Kind::IntegerBox, _) => bail!(
            "its actions are a Box of integers, to which Stable-Baselines3 gives fractions, and the file does not say \
             how the environment rounded them: save the agent with a Box of floats as its `action_space`"
        ),
    };
    Ok(Network { layers: layers.into_iter().map(Layer::Dense).collect(), ending, ..Network::default() })
}

/// Gives each switch two logits, zero and its own, as a MultiBinary switch is on where its logit is above zero.
fn against_zero(layer: &Dense) -> Dense {
    Dense {
        weights: layer
            .weights
            .chunks(layer.weights.len() / layer.bias.len())
            .flat_map(|row| [&vec![0.0; row.len()], row].concat())
            .collect(),
        bias: layer.bias.iter().flat_map(|&bias| [0.0, bias]).collect(),
        activation: layer.activation,
    }
}
