//! The off-policy loop's part on the torch engine. Updates never wait, and their metrics come back once an iteration.

use anyhow::Result;
use indicatif::HumanBytes;
use tch::Tensor;

use super::device_replay::{DeviceReplay, DeviceTransitions};
use super::replay::Replay;
use super::{OffPolicy, OffPolicyUpdate};
use crate::algorithms::Context;
use crate::divergence::check_finite;
use crate::nn::Module;
use crate::nn::torch::transfer::download;
use crate::nn::torch::{OutOfMemory, brief, naming};

/// The replay buffer leaves this much of a GPU's memory to libtorch's own libraries, beside what the networks take.
const SPARE_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(super) struct OnDevice {
    /// Without this, each minibatch is drawn on the host and uploaded.
    pub replay: Option<DeviceReplay>,
    /// The sums of the metrics of this iteration's updates.
    totals: Option<Tensor>,
}

impl OnDevice {
    /// Puts a copy of the replay buffer on the actor's GPU, if it has one and there is room beside `working_floats`.
    pub(super) fn new(
        context: &Context,
        replay: &Replay,
        frame_length: usize,
        working_floats: f64,
        actor: &Module,
    ) -> Result<Self> {
        if !context.engine.is_on_gpu() {
            return Ok(Self::default());
        }
        let Context { config, spec, observer, .. } = context;
        let places =
            (config.total_steps.saturating_add(config.learning.envs as u64) as usize).min(replay.capacity);
        let spare_bytes = SPARE_BYTES + working_floats as usize * size_of::<f32>();
        match DeviceReplay::new(replay, places, spec, frame_length, spare_bytes, actor.torch()).map_err(brief)
        {
            Err(error) if error.is::<OutOfMemory>() => {
                let size = HumanBytes((places * (replay.width() * size_of::<f32>() + frame_length)) as u64);
                observer.note(format!(
                    "the replay buffer ({size}) does not fit on {}, so it stays on the host and each minibatch is uploaded. A lower `buffer_size` may train faster",
                    context.engine.device_name()
                ));
                Ok(Self::default())
            }
            replay => Ok(Self { replay: Some(replay?), totals: None }),
        }
    }

    /// Waits for the device, and adds the metrics of the updates since the last call.
    pub(super) fn add_totals(&mut self, totals: &mut [f32]) -> Result<()> {
        let Some(own) = self.totals.take() else { return Ok(()) };
        totals.iter_mut().zip(download(&own).map_err(brief)?).for_each(|(total, own)| *total += own);
        check_finite(totals, "a loss")
    }
}

impl<U: OffPolicyUpdate<N>, const N: usize> OffPolicy<U, N> {
    pub(super) fn learn_on_device(&mut self, done: u64) -> Result<()> {
        let mut learn = || -> Result<()> {
            let lookahead = self.lookahead();
            let actor = self.learner.actor().torch();
            let rng = &mut self.state.rng;
            let mut batch = match &mut self.on_device.replay {
                Some(copy) => copy.draw(&self.replay, self.batch_size, lookahead, rng, actor)?,
                None => {
                    self.replay.draw(self.batch_size, lookahead, rng, &mut self.buffers.batch)?;
                    DeviceTransitions::upload(&self.buffers.batch, actor)?
                }
            };
            if let Some(normalizer) = &self.state.normalizer {
                batch.normalize(normalizer)?;
            }
            let metrics = self.learner.update_on_device(done, &batch, self.config.optimizer(done), rng)?;
            let metrics = Tensor::f_hstack(&metrics)?;
            let totals = &mut self.on_device.totals;
            *totals =
                Some(totals.as_ref().map_or(Ok(metrics.shallow_clone()), |totals| totals.f_add(&metrics))?);
            Ok(())
        };
        learn().map_err(naming("`batch_size`"))
    }

    /// Gives the device's buffer the frames of the `count` steps that the host's has just taken.
    pub(super) fn keep_frames_on_device(&mut self, count: usize) -> Result<()> {
        let Some(copy) = &mut self.on_device.replay else { return Ok(()) };
        copy.add_frames(&self.replay, &self.buffers.frames, count, self.learner.actor().torch())
            .map_err(naming("`buffer_size`"))
    }

    pub(super) fn restore_on_device(&mut self) -> Result<()> {
        let Some(copy) = &mut self.on_device.replay else { return Ok(()) };
        copy.restore(&self.replay, self.learner.actor().torch()).map_err(naming("`buffer_size`"))
    }
}
