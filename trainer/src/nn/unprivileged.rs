//! An actor that is given the same rows as its critic, and never sees the privileged values at their ends.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};
use policy_toolchain::FloatPolicy;
use rand_pcg::Pcg64;
use simulator::Spec;

#[cfg(feature = "torch")]
use super::torch::{Computed, Forward, Inputs, Trace};
use super::{Init, InstructionSet, Model, Network, NetworkState, OptimizerSettings, Rows, values_in};

/// A model or a network that reads the first values of each row.
pub(super) struct Unprivileged<T> {
    inner: T,
    read: usize,
    width: usize,
}

impl<T> Unprivileged<T> {
    pub(super) fn new(inner: T, spec: &Spec) -> Self {
        Self { inner, read: spec.observations.len(), width: values_in(spec) }
    }

    fn values(&self, inputs: Rows) -> Vec<f32> {
        let rows = inputs.values.chunks_exact(self.width);
        let mut values = Vec::with_capacity(rows.len() * self.read);
        rows.for_each(|row| values.extend_from_slice(&row[..self.read]));
        values
    }
}

#[warn(clippy::missing_trait_methods)]
impl Model for Unprivileged<Arc<dyn Model>> {
    fn outputs(&self) -> usize {
        self.inner.outputs()
    }

    fn features(&self) -> usize {
        self.inner.features()
    }

    fn hidden_state_size(&self) -> usize {
        self.inner.hidden_state_size()
    }

    fn parameters(&self) -> usize {
        self.inner.parameters()
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        self.inner.working_floats(batch_size)
    }

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        self.inner.initial_parameters(init, rng)
    }

    fn native(&self, instructions: InstructionSet, state: &NetworkState) -> Result<Box<dyn Network>> {
        Ok(Box::new(Unprivileged {
            inner: self.inner.native(instructions, state)?,
            read: self.read,
            width: self.width,
        }))
    }

    fn export(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> Result<FloatPolicy> {
        self.inner.export(policy, parameters, outputs)
    }
}

#[cfg(feature = "torch")]
#[warn(clippy::missing_trait_methods)]
impl Forward for Unprivileged<Arc<dyn Model>> {
    fn shapes(&self) -> Vec<Vec<usize>> {
        self.inner.shapes()
    }

    fn forward(&self, parts: &[tch::Tensor], inputs: &Inputs) -> Computed<Trace> {
        let values = inputs.values.f_narrow(1, 0, self.read as i64)?;
        self.inner.forward(parts, &Inputs { values, ..inputs.view()? })
    }

    fn shard_sizes(&self) -> std::ops::RangeInclusive<usize> {
        self.inner.shard_sizes()
    }

    fn agent_boundaries(&self) -> Vec<usize> {
        self.inner.agent_boundaries()
    }

    fn takes_turns(&self) -> bool {
        self.inner.takes_turns()
    }
}

impl Network for Unprivileged<Box<dyn Network>> {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        self.inner.infer(Rows { values: &self.values(inputs), ..inputs }, outputs)
    }

    fn advance(&self, inputs: Rows, outputs: &mut [f32], hidden_state: &mut [f32]) -> Result<()> {
        self.inner.advance(Rows { values: &self.values(inputs), ..inputs }, outputs, hidden_state)
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        let values = &self.values(inputs);
        self.inner.forward(Rows { values, ..inputs })
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        self.inner.optimizer_step(output_gradient, optimizer)
    }

    fn soft_update(&mut self, online: &dyn Network, tau: f32) -> Result<()> {
        let online: &Self =
            (online as &dyn Any).downcast_ref().context("the networks are of different kinds")?;
        self.inner.soft_update(online.inner.as_ref(), tau)
    }

    fn state(&self) -> Result<NetworkState> {
        self.inner.state()
    }
}
