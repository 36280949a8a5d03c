//! A model's parameters on a device, which act on batches and learn from losses there.
//!
//! On the CPU a batch is cut into shards, and each core takes whole ones. That is faster than parallelising each
//! kernel, and the result does not depend on the number of cores.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use simulator::internal::Frame;
use tch::{Device, Kind, Tensor};

use super::frames::FramePool;
use super::inputs::Stacks;
use super::parameters::gradient;
use super::transfer::{download_outputs, upload, upload_indices};
use super::{Computed, Inputs, Parameters, Slot, Trace, lock, map_columns, row_sums, use_one_thread};
use crate::nn::sequences::shards;
use crate::nn::{Model, NetworkState, OptimizerSettings, Rows};

/// Each shard costs a gradient that has to be summed, so a batch has only this many unless it is large.
const DEFAULT_SHARDS: usize = 4;
/// At most this many gradients are kept at once. Each is the sum over a run of shards, which one core takes in turn.
const MAX_RUNS: usize = 16;
/// With no gradient to keep, a GPU takes this many of the CPU's largest shards at a time, which bounds its memory.
const SHARDS_ON_GPU: usize = 32;
/// The weight of each batch in batch normalisation's running statistics.
const BATCH_NORM_MOMENTUM: f64 = 0.1;

pub(crate) struct TorchNetwork {
    model: Arc<dyn Model>,
    device: Device,
    parameters: Mutex<Parameters>,
    /// These are views of the parameters, in the shapes that the model reads.
    parts: Mutex<Vec<Tensor>>,
    frames: Mutex<FramePool>,
}

/// Each sample's loss, and any further numbers of each sample whose means are wanted.
pub(crate) struct Loss {
    pub loss: Tensor,
    pub metrics: Vec<Tensor>,
}

impl Loss {
    /// Returns a loss whose one metric is itself.
    pub(crate) fn reported(loss: Tensor) -> Self {
        Self { metrics: vec![loss.shallow_clone()], loss }
    }
}

/// What a gradient step gives. Both are still on the device.
pub(crate) struct Stepped {
    /// The mean of each of the loss's metrics.
    pub metrics: Tensor,
    /// The gradient's norm before clipping.
    pub norm: Tensor,
}

/// What some shards add to a gradient step.
struct Contribution {
    gradient: Tensor,
    metric_sums: Tensor,
    statistics: Vec<[Tensor; 2]>,
}

impl TorchNetwork {
    pub(crate) fn new(model: Arc<dyn Model>, state: &NetworkState, device: Device) -> Computed<Self> {
        let parameters = Parameters::new(state, device)?;
        let parts = parameters.parts(&model.shapes())?.into();
        Ok(Self {
            model,
            device,
            parameters: parameters.into(),
            parts,
            frames: FramePool::new(device).into(),
        })
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    pub(crate) fn state(&self) -> Computed<NetworkState> {
        lock(&self.parameters).state()
    }

    /// Replaces the parameters and the optimiser's state, and keeps the frames.
    pub(crate) fn set_state(&mut self, state: &NetworkState) -> Computed<()> {
        let parameters = Parameters::new(state, self.device)?;
        self.parts = parameters.parts(&self.model.shapes())?.into();
        self.parameters = parameters.into();
        Ok(())
    }

    pub(crate) fn soft_update(&mut self, online: &Self, tau: f32) -> Computed<()> {
        lock(&self.parameters).soft_update(&lock(&online.parameters), tau)
    }

    /// Puts `count` rows on the device, where any network can read them while the host keeps their frames.
    pub(crate) fn upload(&self, rows: Rows, count: usize) -> Computed<Inputs> {
        let shape = |length: usize| [count, length / count];
        let floats = |values: &[f32]| upload(values, &shape(values.len()), self.device);
        let stacks = || self.stacks(&self.keep_frames(rows.frames)?, count);
        let turn_of = |row: &[f32]| row[0] as u8;
        Ok(Inputs {
            values: floats(rows.values)?,
            frames: (!rows.frames.is_empty()).then(stacks).transpose()?,
            masks: (!rows.masks.is_empty())
                .then(|| upload(rows.masks, &shape(rows.masks.len()), self.device))
                .transpose()?,
            hidden_state: (!rows.hidden_state.is_empty()).then(|| floats(rows.hidden_state)).transpose()?,
            follows: rows.follows.into(),
            turns: match self.model.takes_turns() {
                true => rows.values.chunks(rows.values.len() / count).map(turn_of).collect(),
                false => Vec::new(),
            },
        })
    }

    /// Makes room on the device for this many frames, each of this many bytes.
    pub(crate) fn reserve_frames(&self, count: usize, length: usize) -> Computed<()> {
        lock(&self.frames).reserve(count, length)
    }

    /// Keeps frames on the device for as long as their slots are held. Those that are there are not uploaded again.
    pub(crate) fn keep_frames(&self, frames: &[Frame]) -> Computed<Vec<Slot>> {
        let mut pool = lock(&self.frames);
        frames.iter().map(|frame| pool.slot_of(frame)).collect()
    }

    /// Frees the memory of every frame. Their slots must not be used again.
    pub(crate) fn drop_frames(&self) {
        *lock(&self.frames) = FramePool::new(self.device);
    }

    /// Uploads the frames that have been kept and are still queued on the host.
    pub(crate) fn flush_frames(&self) -> Computed<()> {
        lock(&self.frames).flush()
    }

    /// Returns the stacks of `count` samples, from the slots of their frames.
    pub(crate) fn stacks<'a>(
        &self,
        slots: impl IntoIterator<Item = &'a Slot>,
        count: usize,
    ) -> Computed<Stacks> {
        let slots = upload_indices(slots.into_iter().map(|slot| **slot), self.device)?;
        Ok(Stacks { pool: lock(&self.frames).bytes()?, slots: slots.f_view([count as i64, -1])? })
    }

    /// Writes the outputs for rows that are on the host, and any hidden state after each, with one wait.
    pub(crate) fn advance(&self, rows: Rows, outputs: &mut [f32], hidden_state: &mut [f32]) -> Computed<()> {
        let count = outputs.len() / self.model.outputs();
        let inputs = self.upload(Rows { masks: &[], follows: &[], ..rows }, count)?;
        if hidden_state.is_empty() {
            return download_outputs(&self.infer(&inputs)?, outputs);
        }
        let side_by_side = |trace: Trace| {
            Tensor::f_cat(&[trace.outputs, trace.hidden_state.expect("the network is recurrent")], 1)
        };
        let mut both = vec![0.0; outputs.len() + hidden_state.len()];
        download_outputs(&self.infer_with(&inputs, side_by_side)?, &mut both)?;
        let parts = outputs
            .chunks_mut(self.model.outputs())
            .zip(hidden_state.chunks_mut(self.model.hidden_state_size()));
        for (row, (outputs, hidden_state)) in both.chunks(both.len() / count).zip(parts) {
            outputs.copy_from_slice(&row[..outputs.len()]);
            hidden_state.copy_from_slice(&row[outputs.len()..]);
        }
        Ok(())
    }

    /// Returns the outputs, with no graph for autograd.
    pub(crate) fn infer(&self, inputs: &Inputs) -> Computed {
        self.infer_with(inputs, |trace| Ok(trace.outputs))
    }

    fn infer_with(&self, inputs: &Inputs, result: impl Fn(Trace) -> Computed + Sync) -> Computed {
        let shards = self.shards(inputs, SHARDS_ON_GPU * self.model.shard_sizes().end());
        let shards = shards.into_iter().map(|rows| inputs.part(rows)).collect::<Computed<Vec<_>>>()?;
        let infer = |shard: Inputs| tch::no_grad(|| result(self.trace(&shard)?));
        match &shards.into_par_iter().with_max_len(1).map(infer).collect::<Computed<Vec<_>>>()?[..] {
            [only] => Ok(only.shallow_clone()),
            results => Tensor::f_cat(results, 0),
        }
    }

    /// Returns the outputs as a part of another network's loss, whose gradient flows back through them to the inputs.
    pub(crate) fn forward(&self, inputs: &Inputs) -> Computed {
        Ok(self.trace(inputs)?.outputs)
    }

    fn trace(&self, inputs: &Inputs) -> Computed<Trace> {
        use_one_thread();
        self.model.forward(&self.parts(), inputs)
    }

    fn parts(&self) -> Vec<Tensor> {
        lock(&self.parts).iter().map(Tensor::shallow_clone).collect()
    }

    fn shards(&self, inputs: &Inputs, size_on_gpu: usize) -> Vec<Range<usize>> {
        let samples = inputs.len();
        let sizes = self.model.shard_sizes();
        let size = match self.device {
            // Each time step costs a call, however few rows it has, so sequences get no maximum shard size.
            Device::Cpu if !inputs.follows.is_empty() => samples.div_ceil(DEFAULT_SHARDS).max(*sizes.start()),
            Device::Cpu => samples.div_ceil(DEFAULT_SHARDS).clamp(*sizes.start(), *sizes.end()),
            _ => size_on_gpu,
        };
        shards(samples, size, &inputs.follows)
    }

    /// Takes one optimiser step on the mean of a loss, without waiting for the device.
    ///
    /// Each of the `columns` has a row for each sample. `loss` is given the outputs for some of the samples, with their
    /// inputs and their rows of the columns.
    pub(crate) fn step<const COLUMNS: usize>(
        &mut self,
        inputs: &Inputs,
        columns: [&Tensor; COLUMNS],
        optimizer: OptimizerSettings,
        loss: impl Fn(&Tensor, &Inputs, [Tensor; COLUMNS]) -> Computed<Loss> + Sync,
    ) -> Computed<Stepped> {
        let samples = inputs.len();
        let cut = |rows: &Range<usize>| {
            let own =
                map_columns(columns, |column| column.f_narrow(0, rows.start as i64, rows.len() as i64))?;
            Ok((inputs.part(rows.clone())?, own))
        };
        let shards = self.shards(inputs, samples);
        let runs = shards.chunks(shards.len().div_ceil(MAX_RUNS)).map(|run| run.iter().map(cut).collect());
        let runs: Vec<Vec<_>> = runs.collect::<Computed<_>>()?;

        let differentiate = |(inputs, columns): (Inputs, [Tensor; COLUMNS])| -> Computed<Contribution> {
            let Trace { outputs, statistics, .. } = self.trace(&inputs)?;
            let Loss { loss, metrics } = loss(&outputs, &inputs, columns)?;
            let metric_sums = tch::no_grad(|| row_sums(&Tensor::f_stack(&metrics, 0)?))?;
            let share_of_mean = loss.f_sum(Kind::Float)?.f_div_scalar(samples as f64)?;
            Ok(Contribution { gradient: gradient(&share_of_mean, &self.parts())?, metric_sums, statistics })
        };
        let add_up = |run: Vec<_>| {
            let mut contributions = run.into_iter().map(differentiate);
            let first = contributions.next().expect("a run has a shard")?;
            contributions.try_fold(first, |sum, next| sum.plus(next?))
        };
        let runs = runs.into_par_iter().with_max_len(1).map(add_up).collect::<Computed<Vec<_>>>()?;

        let gradients: Vec<_> = runs.iter().map(|run| run.gradient.shallow_clone()).collect();
        let norm =
            lock(&self.parameters).optimizer_step(&gradients, &self.model.agent_boundaries(), optimizer)?;
        for [running, batch] in runs.iter().flat_map(|run| &run.statistics) {
            _ = running.f_detach()?.f_lerp_(batch, BATCH_NORM_MOMENTUM / shards.len() as f64)?;
        }
        let mut sums = runs.into_iter().map(|run| run.metric_sums);
        let first = sums.next().expect("a batch has a sample");
        let metrics = sums.try_fold(first, |sum, next| sum.f_add(&next))?.f_div_scalar(samples as f64)?;
        Ok(Stepped { metrics, norm })
    }
}

impl Contribution {
    fn plus(mut self, other: Self) -> Computed<Self> {
        _ = self.gradient.f_add_(&other.gradient)?;
        _ = self.metric_sums.f_add_(&other.metric_sums)?;
        self.statistics.extend(other.statistics);
        Ok(self)
    }
}
