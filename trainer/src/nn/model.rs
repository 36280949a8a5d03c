//! The description of a network, apart from any engine.

use std::any::Any;

use anyhow::{Result, bail};
use policy_toolchain::FloatPolicy;
use rand_pcg::Pcg64;

#[cfg(feature = "torch")]
use super::torch::Forward;
use super::{InstructionSet, Network, NetworkState};

/// Without libtorch, a model needs no forward pass on tensors.
#[cfg(not(feature = "torch"))]
pub(crate) trait Forward {}
#[cfg(not(feature = "torch"))]
impl<T> Forward for T {}

/// The initialisation of a model's output layer.
#[derive(Clone, Copy)]
pub(crate) struct Init {
    /// The gain of the output layer's orthogonal weights.
    pub output_gain: f32,
    /// The initial value of any learned log standard deviations.
    pub log_std: f32,
}

impl Init {
    /// Small output weights start a policy off close to uniform.
    pub(crate) const POLICY: Self = Self { output_gain: 0.01, log_std: 0.0 };
    pub(crate) const VALUE: Self = Self { output_gain: 1.0, log_std: 0.0 };
}

/// The shape of a network and the order of its parameters.
pub(crate) trait Model: Forward + Any + Send + Sync {
    /// Returns the length of a row of outputs.
    fn outputs(&self) -> usize;

    /// Returns how many gSDE features a row holds. They are the values of the last hidden layer.
    fn features(&self) -> usize {
        0
    }

    /// Returns the length of the hidden state, which is zero for a feed-forward network.
    fn hidden_state_size(&self) -> usize {
        0
    }

    /// Returns the number of parameters.
    fn parameters(&self) -> usize;

    /// Estimates how many floats it takes to train on batches of this size.
    fn working_floats(&self, batch_size: f64) -> f64;

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32>;

    /// Makes the network on the native engine.
    fn native(&self, _instructions: InstructionSet, _state: &NetworkState) -> Result<Box<dyn Network>> {
        bail!("the native engine has no convolutions")
    }

    /// Appends to a float graph the layers that give the first `outputs` of a row.
    fn export(&self, _policy: FloatPolicy, _parameters: &[f32], _outputs: usize) -> Result<FloatPolicy> {
        bail!("this model is not a single policy, and cannot be exported as one")
    }
}
