//! The activation functions that a network can be trained with.

use policy_toolchain::Activation;
use serde::{Deserialize, Serialize};

/// The slope of a leaky ReLU below zero.
pub(super) const LEAKY_RELU_SLOPE: f32 = 0.2;

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HiddenActivation {
    Relu,
    Tanh,
    LeakyRelu,
    Elu,
    Silu,
}

impl HiddenActivation {
    /// Whether the backward pass needs the activation's input. The other activations need only their output.
    pub(super) fn needs_input_for_gradient(self) -> bool {
        self == Self::Silu
    }
}

impl From<HiddenActivation> for Activation {
    fn from(activation: HiddenActivation) -> Self {
        match activation {
            HiddenActivation::Relu => Self::Relu,
            HiddenActivation::Tanh => Self::Tanh,
            HiddenActivation::LeakyRelu => Self::LeakyRelu(LEAKY_RELU_SLOPE),
            HiddenActivation::Elu => Self::Elu(1.0),
            HiddenActivation::Silu => Self::Swish,
        }
    }
}
