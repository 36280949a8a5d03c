//! The interface of the native engine's networks, and the state that every engine stores.

use std::any::Any;
use std::ops::Range;

use anyhow::{Result, bail};

use super::{OptimizerSettings, Rows};

/// A network's parameters and its optimiser, on the native engine.
pub(crate) trait Network: Any + Send + Sync {
    /// Writes a row of `outputs` for each row of `inputs`.
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()>;

    /// Does what [`Self::infer`] does, and also writes a recurrent network's hidden state after each row.
    fn advance(&self, inputs: Rows, outputs: &mut [f32], _hidden_state: &mut [f32]) -> Result<()> {
        self.infer(inputs, outputs)
    }

    /// Returns the outputs, and keeps what one [`Self::optimizer_step`] or [`Self::input_gradient`] needs.
    fn forward(&mut self, inputs: Rows) -> Result<&[f32]>;

    /// Takes one step on the loss that has this gradient at the outputs of the last `forward`. Returns the
    /// norm of the parameters' gradient.
    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32>;

    /// Returns the gradient at these columns of the inputs, given that at the outputs of the last `forward`. The
    /// parameters do not change.
    fn input_gradient(&mut self, _output_gradient: &[f32], _columns: Range<usize>) -> Result<&[f32]> {
        bail!("only a dense network has a gradient at its inputs")
    }

    /// Moves the parameters the fraction `tau` of the way to those of an online network of the same shape.
    fn soft_update(&mut self, _online: &dyn Network, _tau: f32) -> Result<()> {
        bail!("this kind of network cannot be a target network")
    }

    /// Copies out the parameters and the optimiser's state.
    fn state(&self) -> Result<NetworkState>;
}

/// A network's parameters and optimiser state. Every engine gives them in the [`Model`](super::Model)'s order.
#[derive(Clone)]
pub(crate) struct NetworkState {
    pub parameters: Vec<f32>,
    /// The optimiser's running means of the gradient and of its square.
    pub moments: [Vec<f32>; 2],
    /// The number of optimiser steps so far.
    pub steps: u64,
}

impl NetworkState {
    /// Pairs these parameters with an optimiser that has taken no step.
    pub(crate) fn untrained(parameters: Vec<f32>) -> Self {
        Self { moments: [(); 2].map(|()| vec![0.0; parameters.len()]), parameters, steps: 0 }
    }
}
