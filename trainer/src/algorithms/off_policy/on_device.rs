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
use crate::nn::torch::{OutOfMemory, TorchNetwork, brief, naming, release_cached_memory};

/// The replay buffer leaves this much of a GPU's memory, beside what the networks take. cuBLAS and cuDNN load their
/// kernels only when they are first used, and take a workspace for each thread.
const SPARE_BYTES: usize = 1 << 30;
const ON_HOST: &str = "so it stays on the host and each minibatch is uploaded";

#[derive(Default)]
pub(super) struct OnDevice {
    /// Without this, each minibatch is drawn on the host and uploaded.
    pub replay: Option<DeviceReplay>,
    /// The sums of the metrics of this iteration's updates.
    totals: Option<Tensor>,
    /// This says why the buffer has gone back to the host, until the run has heard it.
    pub note: Option<String>,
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
        let copy =
            DeviceReplay::new(replay, places, spec, frame_length, spare_bytes, actor.torch()).map_err(brief);
        release_cached_memory(actor.torch().device());
        match copy {
            Err(error) if error.is::<OutOfMemory>() => {
                let size = HumanBytes((places * (replay.width() * size_of::<f32>() + frame_length)) as u64);
                let device = context.engine.device_name();
                let spare = HumanBytes(spare_bytes as u64);
                observer.note(format!(
                    "the replay buffer ({size}) does not fit on {device} with {spare} to spare, {ON_HOST}"
                ));
                Ok(Self::default())
            }
            copy => Ok(Self { replay: Some(copy?), ..Self::default() }),
        }
    }

    /// Lets `work` put frames on the device, if the buffer is there. If they outgrow it, the buffer goes back to the host.
    pub(super) fn keep_frames(
        &mut self,
        actor: &Module,
        work: impl FnOnce(&mut DeviceReplay, &TorchNetwork) -> Result<()>,
    ) -> Result<()> {
        let Some(copy) = &mut self.replay else { return Ok(()) };
        match work(copy, actor.torch()).map_err(brief) {
            Err(error) if error.is::<OutOfMemory>() => {
                self.replay = None;
                actor.torch().drop_frames();
                let device = actor.engine().device_name();
                self.note = Some(format!("the replay buffer's frames have outgrown {device}, {ON_HOST}"));
                Ok(())
            }
            result => result,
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
}
