//! Convolutional and recurrent networks on libtorch.
//!
//! On the CPU a batch is cut into shards, and each core takes whole ones. That is faster than parallelising each
//! kernel, and the result does not depend on the number of cores.

use std::any::Any;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tch::{Device, Kind, TchError, Tensor};

use super::parameters::{Parameters, gradient};
use super::{brief, lock, loss_with, use_one_thread};
use crate::nn::Rows;
use crate::nn::sequences::shards;
use crate::nn::{Model, Network, NetworkState, OptimizerSettings};

/// Each shard costs a gradient that has to be summed, so a batch has only this many unless it is large.
const DEFAULT_SHARDS: usize = 4;
/// The minimum and the maximum number of samples in a shard.
const SHARD_SIZES: [usize; 2] = [16, 128];
/// The weight of each batch in batch normalisation's running statistics.
const BATCH_NORM_MOMENTUM: f64 = 0.1;

pub(crate) struct ShardedNetwork {
    model: Box<dyn ShardedModel>,
    parameters: Mutex<Parameters>,
    /// The autograd graph of each shard of the last `forward`.
    traced: Mutex<Vec<Trace>>,
    /// The buffer that `forward` returns.
    results: Vec<f32>,
}

/// The outputs of a forward pass, with the autograd graph that leads to them from the parameters.
pub(crate) struct Trace {
    /// The parameters as leaf tensors, in the model's order.
    pub parts: Vec<Tensor>,
    pub outputs: Tensor,
    /// The hidden state after each row.
    pub hidden_state: Option<Tensor>,
    /// This batch's statistics for batch normalisation. Their running means are stored as the last parameters,
    /// and have no gradient.
    pub statistics: Option<Tensor>,
}

impl Trace {
    pub(super) fn new(parts: Vec<Tensor>, outputs: Tensor) -> Self {
        Self { parts, outputs, hidden_state: None, statistics: None }
    }
}

/// The forward pass of a model that reads images or has a hidden state.
pub(crate) trait ShardedModel: Model {
    /// Returns how many samples the inputs hold. The default suits a recurrent model.
    fn samples(&self, inputs: Rows) -> usize {
        inputs.hidden_state.len() / self.hidden_state_size()
    }

    fn trace(&self, parameters: &Tensor, inputs: Rows) -> Result<Trace, TchError>;
}

impl ShardedNetwork {
    pub(crate) fn boxed(
        model: impl ShardedModel,
        state: &NetworkState,
        device: Device,
    ) -> Result<Box<dyn Network>> {
        let parameters = Mutex::new(Parameters::new(state, device)?);
        Ok(Box::new(Self {
            model: Box::new(model),
            parameters,
            traced: Mutex::default(),
            results: Vec::new(),
        }))
    }

    /// Runs every shard. The new hidden state is written to `hidden_state`, unless that is empty.
    fn run(
        &self,
        inputs: Rows,
        mut outputs: &mut [f32],
        mut hidden_state: &mut [f32],
        is_traced: bool,
    ) -> Result<Vec<Trace>> {
        let samples = self.model.samples(inputs);
        let size = match lock(&self.parameters).values.device() {
            // Each time step costs a call, however few rows it has, so sequences get no maximum shard size.
            Device::Cpu if !inputs.follows.is_empty() => samples.div_ceil(DEFAULT_SHARDS),
            Device::Cpu => samples.div_ceil(DEFAULT_SHARDS).clamp(SHARD_SIZES[0], SHARD_SIZES[1]),
            _ => samples,
        };
        let widths = [outputs.len(), hidden_state.len()].map(|length| length / samples);
        let jobs = shards(samples, size, inputs.follows).into_iter().map(|rows| {
            let results = [
                outputs.split_off_mut(..rows.len() * widths[0]),
                hidden_state.split_off_mut(..rows.len() * widths[1]),
            ];
            (inputs.part(&rows, samples), results.map(|room| room.expect("each row has room")))
        });
        let run = |(inputs, [outputs, hidden_state]): (Rows, [&mut [f32]; 2])| {
            use_one_thread();
            let parameters = lock(&self.parameters).values.shallow_clone();
            let _untraced = (!is_traced).then(tch::no_grad_guard);
            let trace = self.model.trace(&parameters, inputs)?;
            if let Some(after) = trace.hidden_state.as_ref().filter(|_| !hidden_state.is_empty()) {
                after.f_copy_data(hidden_state, hidden_state.len())?;
            }
            trace.outputs.f_copy_data(outputs, outputs.len()).map(|()| trace)
        };
        jobs.collect::<Vec<_>>()
            .into_par_iter()
            .with_max_len(1)
            .map(run)
            .collect::<Result<_, _>>()
            .map_err(brief)
    }
}

impl Network for ShardedNetwork {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        self.advance(inputs, outputs, &mut [])
    }

    fn advance(&self, inputs: Rows, outputs: &mut [f32], hidden_state: &mut [f32]) -> Result<()> {
        self.run(Rows { follows: &[], ..inputs }, outputs, hidden_state, false).map(drop)
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        let mut results = std::mem::take(&mut self.results);
        results.resize(self.model.samples(inputs) * self.model.outputs(), 0.0);
        self.traced = Mutex::new(self.run(inputs, &mut results, &mut [], true)?);
        self.results = results;
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, mut output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let traced = std::mem::take(&mut *lock(&self.traced));
        ensure!(!traced.is_empty(), "a gradient needs a `forward` before it");
        ensure!(output_gradient.len() == self.results.len(), "a gradient has the wrong size");
        let grads: Vec<_> =
            traced.iter().filter_map(|trace| output_gradient.split_off(..trace.outputs.numel())).collect();
        let statistics: Vec<_> =
            traced.iter().filter_map(|trace| Some(trace.statistics.as_ref()?.shallow_clone())).collect();
        let each = |(Trace { parts, outputs, statistics, .. }, grads): (Trace, &[f32])| {
            let gradient = gradient(&loss_with(grads, &outputs)?, &parts)?;
            match statistics {
                Some(statistics) => Tensor::f_cat(&[gradient, statistics.f_zeros_like()?], 0),
                None => Ok(gradient),
            }
        };
        let step = || {
            let gradients =
                traced.into_par_iter().zip(grads).with_max_len(1).map(each).collect::<Result<_, _>>()?;
            let mut parameters = lock(&self.parameters);
            let norm = parameters.optimizer_step(gradients, optimizer)?;
            if !statistics.is_empty() {
                let means = Tensor::f_stack(&statistics, 0)?.f_mean_dim(0, false, Kind::Float)?;
                _ = parameters
                    .values
                    .f_slice(0, -means.size1()?, None, 1)?
                    .f_lerp_(&means, BATCH_NORM_MOMENTUM)?;
            }
            Ok(norm)
        };
        step().map_err(brief)
    }

    fn soft_update(&mut self, online: &dyn Network, tau: f32) -> Result<()> {
        let online: &Self = (online as &dyn Any)
            .downcast_ref()
            .context("a target network must be on its online network's engine")?;
        lock(&self.parameters).soft_update(&lock(&online.parameters), tau)
    }

    fn state(&self) -> Result<NetworkState> {
        lock(&self.parameters).state()
    }
}
