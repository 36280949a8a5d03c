//! The deterministic actor of each of Stable-Baselines3's algorithms, which is known by its weights' names.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::numpy::Part;
use super::weights::Weights;
use crate::Activation;
use crate::graph::Dense;
use crate::graph::Layer;
use crate::import::{Ending, Network};

/// A weight with such a name plays no part in a deterministic action.
const UNUSED: [&str; 7] = [
    "log_std",
    "actor.log_std",
    "value_net.",
    "mlp_extractor.value_net.",
    "critic",
    "actor_target.",
    "q_net_target.",
];
/// With gSDE, SAC keeps its mean within this unless told otherwise.
const CLIP_MEAN: f64 = 2.0;

/// `options` is the agent's `policy_kwargs`.
pub(super) fn actor(mut weights: Weights, options: &Value, actions: &Part) -> Result<Network> {
    let extractor = class_name(&options["features_extractor_class"]).unwrap_or("FlattenExtractor");
    ensure!(
        ["FlattenExtractor", "CombinedExtractor"].contains(&extractor),
        "its features extractor {} cannot be read from the file: export the agent to ONNX",
        extractor.escape_debug()
    );
    let unlimited = [f32::NEG_INFINITY, f32::INFINITY];
    let clips_mean = weights.has("actor.mu.0.") && weights.has("actor.log_std");
    let (parts, usual, squash): (&[&str], _, _) = if weights.has("action_net.") {
        let parts = &["mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"];
        (parts, Activation::Tanh, (options["squash_output"] == true).then_some(unlimited))
    } else if weights.has("q_net.") {
        (&["q_net.q_net"], Activation::Relu, None)
    } else if weights.has("actor.mu.") {
        let limit = options["clip_mean"].as_f64().unwrap_or(CLIP_MEAN).tanh() as f32;
        (
            &["actor.latent_pi", "actor.mu"],
            Activation::Relu,
            Some(if clips_mean { [-limit, limit] } else { unlimited }),
        )
    } else {
        bail!("it is not an agent of PPO, A2C, DQN, SAC or TD3");
    };
    let activation = class_name(&options["activation_fn"]).map_or(Ok(usual), activation)?;
    let mut layers = Vec::new();
    for part in parts {
        layers.extend(weights.take_layers(part, activation)?);
    }
    if let Some(name) = weights.names().find(|name| !UNUSED.iter().any(|unused| name.starts_with(unused))) {
        bail!(
            "its weight `{}` is not one of an MlpPolicy's, and only those can be imported: export the agent to ONNX",
            name.escape_debug()
        );
    }
    let last = layers.last_mut().context("it has no layers")?;
    last.activation = Activation::Identity;

    let choices: Option<Vec<usize>> =
        actions.fields.iter().map(|field| Some(field.domain.choices()? as usize)).collect();
    let bounds: Vec<[f32; 2]> = actions.fields.iter().map(|field| field.domain.bounds().into()).collect();
    let ending = match (choices, squash) {
        _ if actions.is_binary => {
            *last = against_zero(last);
            Ending::ArgMax(vec![2; bounds.len()])
        }
        (Some(choices), _) => Ending::ArgMax(choices),
        (None, Some(limits)) => Ending::Tanh { limits: vec![limits; bounds.len()], spans: bounds },
        (None, None) => Ending::Clip(bounds),
    };
    Ok(Network { layers: layers.into_iter().map(Layer::Dense).collect(), ending, ..Network::default() })
}

/// A switch is on where its logit is above zero, which is a choice between zero and that.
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

/// The file shows a class as `<class 'module.Name'>`. Anything else is returned whole.
fn class_name(shown: &Value) -> Option<&str> {
    let shown = shown.as_str()?;
    let path = shown.strip_prefix("<class '").and_then(|path| path.strip_suffix("'>"));
    Some(path.and_then(|path| path.rsplit('.').next()).unwrap_or(shown))
}

fn activation(name: &str) -> Result<Activation> {
    let known = [
        ("ReLU", Activation::Relu),
        ("Tanh", Activation::Tanh),
        ("ELU", Activation::Elu(1.0)),
        ("LeakyReLU", Activation::LeakyRelu(0.01)),
        ("Sigmoid", Activation::Sigmoid),
        ("SiLU", Activation::Swish),
        ("GELU", Activation::Gelu),
        ("Mish", Activation::Mish),
        ("Softplus", Activation::Softplus),
        ("Identity", Activation::Identity),
    ];
    let found = known.iter().find(|(known, _)| *known == name).map(|(_, activation)| *activation);
    let names = known.map(|(name, _)| name).join(", ");
    found.with_context(|| {
        format!("its activation {} is not supported. The supported ones are {names}", name.escape_debug())
    })
}
