//! The `data` in an agent's archive.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::pickle::{Node, Pickle};
use crate::activation::Activation;

/// The keys of `policy_kwargs` that are read, or that play no part in a deterministic action, or that show in the weights.
const KNOWN_OPTIONS: [&str; 30] = [
    ":serialized:",
    ":type:",
    "activation_fn",
    "batch_norm",
    "batch_norm_eps",
    "batch_norm_momentum",
    "clip_mean",
    "enable_critic_lstm",
    "features_extractor_class",
    "features_extractor_kwargs",
    "full_std",
    "log_std_init",
    "lstm_hidden_size",
    "lstm_kwargs",
    "n_critics",
    "n_lstm_layers",
    "n_quantiles",
    "net_arch",
    "normalize_images",
    "optimizer_class",
    "optimizer_kwargs",
    "ortho_init",
    "renorm_warmup_steps",
    "sde_net_arch",
    "share_features_extractor",
    "shared_lstm",
    "squash_output",
    "use_expln",
    "use_sde",
    "with_bias",
];
const KNOWN_EXTRACTORS: [&str; 3] = [
    "stable_baselines3.common.torch_layers.NatureCNN",
    "stable_baselines3.common.torch_layers.FlattenExtractor",
    "stable_baselines3.common.torch_layers.CombinedExtractor",
];
const ACTIVATIONS: [(&str, Activation); 10] = [
    ("activation.ReLU", Activation::Relu),
    ("activation.Tanh", Activation::Tanh),
    ("activation.ELU", Activation::Elu(1.0)),
    ("activation.LeakyReLU", Activation::LeakyRelu(0.01)),
    ("activation.Sigmoid", Activation::Sigmoid),
    ("activation.SiLU", Activation::Swish),
    ("activation.GELU", Activation::Gelu),
    ("activation.Mish", Activation::Mish),
    ("activation.Softplus", Activation::Softplus),
    ("linear.Identity", Activation::Identity),
];

/// The keys that bear on a deterministic action, or that tell of the training. The rest steer only the learning.
#[derive(Deserialize)]
pub(super) struct Settings {
    policy_class: Pickled,
    #[serde(default)]
    policy_kwargs: Map<String, Value>,
    pub observation_space: Pickled,
    pub action_space: Pickled,
    #[serde(default)]
    pub use_sde: Value,
    #[serde(rename = "_last_obs")]
    pub last_observation: Option<Pickled>,
    #[serde(rename = "_last_original_obs")]
    pub last_raw_observation: Option<Pickled>,
    /// The latest training episodes, as a pickled deque, or as a plain list for ARS.
    #[serde(default)]
    pub ep_info_buffer: Value,
    #[serde(default, rename = "_n_updates")]
    pub updates: Value,
    /// The replay buffer's size, which only off-policy algorithms have.
    pub buffer_size: Option<Value>,
}

#[derive(Deserialize)]
pub(super) struct Pickled {
    #[serde(rename = ":serialized:")]
    base64: String,
}

impl Pickled {
    pub(super) fn read<T>(&self, read: impl FnOnce(Node) -> Result<T>) -> Result<T> {
        read(Pickle::read(&BASE64_STANDARD.decode(&self.base64)?)?.root())
    }
}

impl Settings {
    pub(super) fn parse(data: Vec<u8>) -> Result<Self> {
        // Python writes these words, which JSON lacks.
        let text = String::from_utf8(data)?
            .replace(": NaN", ": null")
            .replace(": Infinity", ": 1e300")
            .replace(": -Infinity", ": -1e300");
        Ok(serde_json::from_str(&text)?)
    }

    /// Returns the policy's class, with its module.
    pub(super) fn policy_class(&self) -> Result<String> {
        self.policy_class.read(|class| {
            let name = match class.call() {
                // A class from the user's own script is pickled whole, as a call that builds it from its name.
                Some((_, arguments)) => arguments.get(1).and_then(|name| name.text()).map(str::to_owned),
                None => class.class(),
            };
            name.context("its `policy_class` is damaged")
        })
    }

    /// Returns one of `policy_kwargs`, or null.
    pub(super) fn option(&self, key: &str) -> &Value {
        self.policy_kwargs.get(key).unwrap_or(&Value::Null)
    }

    /// Fails on any of `policy_kwargs` that could change the network in a way that is not read.
    pub(super) fn check_options(&self) -> Result<()> {
        for key in self.policy_kwargs.keys() {
            ensure!(
                KNOWN_OPTIONS.contains(&key.as_str()),
                "its `policy_kwargs` has `{}`, whose effect is not known: export the agent to ONNX",
                key.escape_debug()
            );
        }
        if let Some(extractor) = self.class_option("features_extractor_class") {
            ensure!(
                KNOWN_EXTRACTORS.contains(&extractor.as_str()),
                "its features extractor {} cannot be read from the file: export the agent to ONNX",
                extractor.escape_debug()
            );
        }
        Ok(())
    }

    /// Returns the activation that `policy_kwargs` names, if it names one.
    pub(super) fn activation(&self) -> Result<Option<Activation>> {
        let Some(class) = self.class_option("activation_fn") else { return Ok(None) };
        let found =
            ACTIVATIONS.iter().find(|(known, _)| class.strip_prefix("torch.nn.modules.") == Some(known));
        let (_, activation) = found.with_context(|| {
            let names = ACTIVATIONS.map(|(path, _)| path.rsplit('.').next().unwrap_or(path));
            format!(
                "its activation {} is none of torch.nn's {}: export the agent to ONNX",
                class.escape_debug(),
                names.join(", ")
            )
        })?;
        Ok(Some(*activation))
    }

    /// Returns the class that an option names, which the file shows as `<class 'module.Name'>`. Any other text is
    /// returned whole.
    fn class_option(&self, key: &str) -> Option<String> {
        let shown = self.policy_kwargs.get(key)?;
        let text = shown.as_str().map_or(shown.to_string(), str::to_owned);
        let path = text.strip_prefix("<class '").and_then(|path| path.strip_suffix("'>"));
        Some(path.unwrap_or(&text).to_owned())
    }
}
