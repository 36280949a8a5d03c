//! The deterministic actor of each policy class of Stable-Baselines3 and sb3-contrib that is known.

use anyhow::{Context, Result, bail, ensure};
use policy_runtime::internal::Cell;

use super::extractor::{extractor, for_image};
use super::settings::Settings;
use super::spaces::{Kind, Part};
use super::weights::{Module, Weights};
use crate::activation::Activation;
use crate::foreign::{Ending, Network};
use crate::operators::{Dense, Recurrent};

const DEFAULT_BATCH_NORM_EPSILON: f64 = 1e-3;
/// With gSDE, SAC keeps its mean within this unless told otherwise.
const DEFAULT_CLIP_MEAN: f64 = 2.0;
/// An actor-critic policy stores its extractor under both of these names, or in older versions under the second alone.
const OWN_EXTRACTOR: &str = "pi_features_extractor.";
const SHARED_EXTRACTOR: &str = "features_extractor.";
const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// A family of policy classes that build the same actor.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    ActorCritic,
    Maskable,
    Recurrent,
    Dqn,
    QrDqn,
    Sac,
    Td3,
    Ars,
    LinearArs,
}

impl Family {
    /// Finds the family of a class. A subclass is refused, as it may change anything, and the file holds only its code.
    pub(super) fn of(class: &str) -> Result<Self> {
        Ok(match class.rsplit_once(".policies.") {
            Some((
                "stable_baselines3.common",
                "ActorCriticPolicy" | "ActorCriticCnnPolicy" | "MultiInputActorCriticPolicy",
            )) => Self::ActorCritic,
            Some((
                "sb3_contrib.common.maskable",
                "MaskableActorCriticPolicy"
                | "MaskableActorCriticCnnPolicy"
                | "MaskableMultiInputActorCriticPolicy",
            )) => Self::Maskable,
            Some(("stable_baselines3.dqn", "DQNPolicy" | "CnnPolicy" | "MultiInputPolicy")) => Self::Dqn,
            Some(("sb3_contrib.qrdqn", "QRDQNPolicy" | "CnnPolicy" | "MultiInputPolicy")) => Self::QrDqn,
            Some((
                "sb3_contrib.common.recurrent",
                "RecurrentActorCriticPolicy"
                | "RecurrentActorCriticCnnPolicy"
                | "RecurrentMultiInputActorCriticPolicy",
            )) => Self::Recurrent,
            Some(
                ("stable_baselines3.sac", "SACPolicy" | "CnnPolicy" | "MultiInputPolicy")
                | ("sb3_contrib.tqc", "TQCPolicy" | "CnnPolicy" | "MultiInputPolicy")
                | ("sb3_contrib.crossq", "CrossQPolicy"),
            ) => Self::Sac,
            Some(("stable_baselines3.td3", "TD3Policy" | "CnnPolicy" | "MultiInputPolicy")) => Self::Td3,
            Some(("sb3_contrib.ars", "ARSPolicy")) => Self::Ars,
            Some(("sb3_contrib.ars", "ARSLinearPolicy")) => Self::LinearArs,
            _ => bail!(
                "its policy class {} cannot be read from the file: export the agent to ONNX, and import that",
                class.escape_debug()
            ),
        })
    }

    /// Returns what the names of the features extractor's weights start with.
    fn extractor(self, weights: &Weights) -> &'static str {
        match self {
            Self::ActorCritic | Self::Maskable | Self::Recurrent if weights.has(OWN_EXTRACTOR) => {
                OWN_EXTRACTOR
            }
            Self::ActorCritic | Self::Maskable | Self::Recurrent | Self::Ars | Self::LinearArs => {
                SHARED_EXTRACTOR
            }
            Self::Dqn => "q_net.features_extractor.",
            Self::QrDqn => "quantile_net.features_extractor.",
            Self::Sac | Self::Td3 => "actor.features_extractor.",
        }
    }

    /// Returns the modules that the features go through, in order.
    fn modules(self) -> &'static [&'static str] {
        match self {
            Self::ActorCritic | Self::Maskable | Self::Recurrent => {
                &["mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"]
            }
            Self::Dqn => &["q_net.q_net"],
            Self::QrDqn => &["quantile_net.quantile_net"],
            Self::Sac => &["actor.latent_pi", "actor.mu"],
            Self::Td3 => &["actor.mu"],
            Self::Ars | Self::LinearArs => &["action_net"],
        }
    }

    /// Returns the name prefixes of the weights that play no part in a deterministic action.
    fn unused(self) -> &'static [&'static str] {
        match self {
            Self::ActorCritic | Self::Maskable | Self::Recurrent => &[
                "log_std",
                "value_net.",
                "mlp_extractor.value_net.",
                "vf_features_extractor.",
                "lstm_critic.",
                "critic.",
            ],
            Self::Dqn => &["q_net_target."],
            Self::QrDqn => &["quantile_net_target."],
            Self::Sac => &["actor.log_std", "critic.", "critic_target."],
            Self::Td3 => &["actor_target.", "critic.", "critic_target."],
            Self::Ars | Self::LinearArs => &[],
        }
    }

    fn default_activation(self) -> Activation {
        match self {
            Self::ActorCritic | Self::Maskable | Self::Recurrent => Activation::Tanh,
            Self::Dqn | Self::QrDqn | Self::Sac | Self::Td3 | Self::Ars | Self::LinearArs => Activation::Relu,
        }
    }

    /// Returns the limits of the tanh that a continuous action goes through, if it goes through one.
    fn squash(self, settings: &Settings, weights: &Weights) -> Result<Option<[f32; 2]>> {
        let asked = settings.option("squash_output");
        let asked = asked.as_bool().or(asked.as_f64().map(|number| number != 0.0));
        Ok(match self {
            Self::ActorCritic | Self::Recurrent if asked == Some(true) => {
                ensure!(
                    settings.use_sde == true,
                    "it has `squash_output` without gSDE, which stretches its actions and bounds none: export the agent to ONNX"
                );
                Some(UNLIMITED)
            }
            Self::ActorCritic | Self::Maskable | Self::Recurrent | Self::Dqn | Self::QrDqn => None,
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
    observations: &[Part],
    actions: &Part,
) -> Result<Network> {
    settings.check_options()?;
    let activation = settings.activation()?.unwrap_or(family.default_activation());
    let squash = family.squash(settings, &weights)?;
    let prefix = family.extractor(&weights);
    let divides_images = *settings.option("normalize_images") != false;
    let mut graph = extractor(&mut weights, prefix, observations, divides_images)?;
    let features = graph.shapes()?[graph.output()];
    let mut layers = Vec::<(Dense, Option<Dense>)>::new();
    while family == Family::Recurrent && weights.has(&format!("lstm_actor.weight_ih_l{}", layers.len())) {
        let mut take = |side| {
            let [name, bias] =
                ["weight", "bias"].map(|part| format!("lstm_actor.{part}_{side}_l{}", layers.len()));
            weights.take_layer(&name, &bias).map(|(layer, _)| layer)
        };
        let both = (take("ih")?, Some(take("hh")?));
        layers.push(both);
    }
    let epsilon = settings.option("batch_norm_eps").as_f64().unwrap_or(DEFAULT_BATCH_NORM_EPSILON) as f32;
    let mut renorm = None;
    for name in family.modules() {
        for module in weights.take_modules(name, epsilon)? {
            match module {
                Module::Linear(layer) => layers.push((after_renorm(layer, renorm.take())?, None)),
                Module::Renorm(own) => {
                    ensure!(renorm.replace(own).is_none(), "its `{name}` normalises twice in a row")
                }
            }
        }
    }
    let is_twin = |name: &str| prefix == OWN_EXTRACTOR && name.starts_with(SHARED_EXTRACTOR);
    let is_unused =
        |name: &str| is_twin(name) || family.unused().iter().any(|unused| name.starts_with(unused));
    if let Some(name) = weights.names().find(|name| !is_unused(name)) {
        bail!(
            "its weight `{}` is not one that its policy class has: export the agent to ONNX",
            name.escape_debug()
        );
    }
    let (first, _) = layers.first_mut().context("it has no layers")?;
    ensure!(
        first.inputs() == features.size(),
        "its first layer takes {} inputs, and its observation space has {}: export the agent to ONNX",
        first.inputs(),
        features.size()
    );
    *first = for_image(first.clone(), features);
    let (mut last, None) =
        layers.pop().filter(|_| renorm.is_none()).context("it does not end with a layer")?
    else {
        bail!("it ends with its LSTM")
    };
    if family == Family::QrDqn {
        last = mean_of_quantiles(&last, actions.width())?;
    }
    let bounds: Vec<[f32; 2]> = actions.fields.iter().map(|field| field.domain.bounds().into()).collect();
    let ending = match (actions.kind, squash) {
        (Kind::Binary, _) => {
            // MaskablePPO already has two logits for each switch.
            if family != Family::Maskable {
                last = against_zero(&last);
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
    for (layer, state) in layers {
        graph.then(layer, if state.is_some() { Activation::Identity } else { activation });
        if let Some(state) = state {
            graph.then(Recurrent { cell: Cell::Lstm, state, positions: None }, Activation::Identity);
        }
    }
    graph.then(last, Activation::Identity);
    graph.simplify();
    Ok(Network { normalizer: None, graph, ending, origins: Vec::new() })
}

/// Folds the gains and the offsets that a layer's inputs get into its weights.
fn after_renorm(mut layer: Dense, renorm: Option<Vec<[f32; 2]>>) -> Result<Dense> {
    let Some(renorm) = renorm else { return Ok(layer) };
    ensure!(
        renorm.len() == layer.inputs(),
        "a layer of {} inputs follows statistics of {}",
        layer.inputs(),
        renorm.len()
    );
    for (row, bias) in layer.weights.chunks_mut(renorm.len()).zip(&mut layer.bias) {
        for (weight, [gain, offset]) in row.iter_mut().zip(&renorm) {
            *bias += *weight * offset;
            *weight *= gain;
        }
    }
    Ok(layer)
}

/// Makes the layer that gives each action's mean, from one that gives the first quantile of every action, then the second.
fn mean_of_quantiles(layer: &Dense, actions: usize) -> Result<Dense> {
    ensure!(
        layer.bias.len().is_multiple_of(actions),
        "its {} quantiles cannot be shared among {actions} actions",
        layer.bias.len()
    );
    let mean = |values: &[f32]| {
        let (length, quantiles) = (values.len() / layer.bias.len() * actions, layer.bias.len() / actions);
        let total =
            |start: usize| values[start..].iter().step_by(length).map(|&value| f64::from(value)).sum::<f64>();
        (0..length).map(|start| (total(start) / quantiles as f64) as f32).collect()
    };
    Ok(Dense { weights: mean(&layer.weights), bias: mean(&layer.bias) })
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
    }
}
