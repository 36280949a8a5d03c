//! What the off-policy algorithms share: every step goes into a replay buffer, and the networks learn from samples of it.

#[cfg(feature = "torch")]
mod device_replay;
mod family;
mod frame_store;
#[cfg(feature = "torch")]
mod on_device;
mod replay;
mod settings;
#[cfg(test)]
pub(super) mod tests;
mod twin_critics;

use anyhow::{Result, ensure};
use policy_toolchain::{FloatPolicy, Head};
use rand::RngExt;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::internal::Frame;
use simulator::{Field, Spec, Step};

use super::actor::normalized_inputs;
use super::{Algorithm, AlgorithmConfig, Context, Metrics, Minibatches, exported_columns, exported_outputs};
use crate::checkpoint::Checkpoint;
use crate::divergence::check_finite;
use crate::memory::check_fits;
use crate::nn::distribution::mask_logits;
use crate::nn::{
    Module, Normalizer, ObservationStatistics, Observations, OptimizerSettings, OutputLayout, values_in,
};
use crate::rollout::{EnvGroup, VecEnv};
#[cfg(feature = "torch")]
pub(super) use device_replay::DeviceTransitions;
pub(super) use family::{FAMILY, unmet_need_of_continuous};
pub(super) use replay::Transitions;
use replay::{Lookahead, Replay};
pub(super) use settings::{OffPolicySettings, PolicyDelay, SoftUpdates};
pub(super) use twin_critics::{Critic, TwinCritics, concatenate, mean};
#[cfg(feature = "torch")]
pub(super) use twin_critics::{paired, upload_normals};

/// About this many steps count as one update in the log.
const STEPS_PER_ITERATION: u64 = 100;

/// An algorithm's networks, and how they learn from a minibatch. Each update gives `N` metrics.
///
/// The networks and the buffer see continuous actions scaled to ±1.
pub(super) trait OffPolicyUpdate<const N: usize>: Sized + 'static {
    /// The metrics' names in the log.
    const METRICS: [&'static str; N];

    fn new(context: &mut Context) -> Result<Self>;

    /// Returns the network that acts.
    fn actor(&self) -> &Module;

    /// Returns how the exported policy turns the actor's outputs into an action.
    fn head(&self) -> Head;

    /// Writes the action to try for each row of the actor's outputs, once `steps` are done. Each row has a generator
    /// of its own, and any mask has been applied.
    fn explore<'a>(
        &mut self,
        steps: u64,
        outputs: &[f32],
        rngs: impl Iterator<Item = &'a mut Pcg64>,
        actions: &mut [f32],
    );

    /// Learns from one minibatch, once `steps` are done.
    fn update(
        &mut self,
        steps: u64,
        batch: &Transitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[f32; N]>;

    /// Does what [`Self::update`] does on the torch engine, with the same random numbers, and without waiting for the device.
    #[cfg(feature = "torch")]
    fn update_on_device(
        &mut self,
        steps: u64,
        batch: &DeviceTransitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[tch::Tensor; N]>;

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()>;

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;
}

/// The loop around an [`OffPolicyUpdate`].
pub(super) struct OffPolicy<U, const N: usize> {
    config: AlgorithmConfig,
    settings: OffPolicySettings,
    batch_size: usize,
    spec: Spec,
    learner: U,
    replay: Replay,
    state: State,
    buffers: Buffers,
    #[cfg(feature = "torch")]
    on_device: on_device::OnDevice,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Pcg64,
    observations: ObservationStatistics,
    /// The normaliser is fixed for an iteration, so that the last updates see the one that is exported.
    normalizer: Option<Normalizer>,
    /// The means over the latest iteration that had an update.
    #[serde(rename = "figures")]
    metrics: Option<Vec<f32>>,
}

#[derive(Default)]
struct Buffers {
    observations: Observations,
    seen: Vec<f32>,
    rows: Vec<f32>,
    actions: Vec<f32>,
    applied: Vec<f32>,
    steps: Vec<Step>,
    /// The frames of each copy's latest step: those of its observation, and then those of the next.
    frames: Vec<Frame>,
    batch: Transitions,
}

impl<U: OffPolicyUpdate<N>, const N: usize> OffPolicy<U, N> {
    /// Starts an algorithm whose entry lists [`OffPolicySettings`] and [`Minibatches`].
    pub(super) fn start(context: Context) -> Result<Box<dyn Algorithm>> {
        Ok(Box::new(Self::new(context)?))
    }

    fn new(mut context: Context) -> Result<Self> {
        let config = &context.config;
        let spec = context.spec;
        let settings = config.settings::<OffPolicySettings>().clone();
        let batch_size = config.settings::<Minibatches>().batch_size;
        let capacity = settings.buffer_size as usize;
        let replay = Replay::new(values_in(spec), spec.actions.len(), config.learning.envs, capacity)?;
        // Frames are compressed when they are stored, but a frame of noise would not shrink.
        let frame_bytes = spec.image.map_or(0, |image| image.height * image.width * image.channels);
        let frame_floats = frame_bytes as f64 / size_of::<f32>() as f64;
        check_fits(frame_floats * capacity as f64, 1, "the replay buffer's frames", "`buffer_size`")?;
        let model = config.models.build(spec, OutputLayout::plain(exported_columns(spec)))?;
        let working_floats = 4.0 * model.working_floats(batch_size as f64);
        check_fits(working_floats, 1, "the networks", "`hidden` or `batch_size`")?;

        let learner = U::new(&mut context)?;
        let observations = ObservationStatistics::new(spec, values_in(spec));
        Ok(Self {
            #[cfg(feature = "torch")]
            on_device: on_device::OnDevice::new(
                &context,
                &replay,
                frame_bytes,
                working_floats,
                learner.actor(),
            )?,
            config: context.config,
            settings,
            batch_size,
            spec: spec.clone(),
            learner,
            replay,
            state: State { rng: context.rng, observations, normalizer: None, metrics: None },
            buffers: Buffers::default(),
        })
    }

    /// Steps each copy once, and adds the steps to the replay buffer.
    fn explore(&mut self, group: &mut EnvGroup, done: u64) -> Result<()> {
        let Buffers { observations, seen, rows, actions, applied, steps, frames, .. } = &mut self.buffers;
        let fields = &self.spec.actions;
        let copies = group.copies();
        observations.clear_for(group.observations());
        observations.push(group.observations().all());
        (0..copies).for_each(|copy| self.state.observations.add(observations.row(copy).values));
        actions.resize(copies * fields.len(), 0.0);
        let rngs =
            group.noise(self.config.learning.noise_steps.unwrap_or(1), self.config.learning.held_noise_share);
        if done < self.settings.warmup_steps {
            for (copy, (action, noise)) in actions.chunks_mut(fields.len()).zip(rngs).enumerate() {
                let mut masks = observations.row(copy).masks;
                for (value, field) in action.iter_mut().zip(fields) {
                    *value = random_action(
                        field,
                        masks.split_off(..field.domain.width()).unwrap_or_default(),
                        noise,
                    );
                }
            }
        } else {
            let actor = self.learner.actor();
            let width = actor.model().outputs();
            rows.resize(copies * width, 0.0);
            // The first frames of an episode need room beside the buffer's too.
            #[cfg(feature = "torch")]
            self.on_device.keep_frames(actor, |_, actor| {
                Ok(actor.keep_frames(observations.all().frames).map(drop)?)
            })?;
            let inferred = actor
                .infer(normalized_inputs(observations.all(), self.state.normalizer.as_ref(), seen), rows);
            #[cfg(feature = "torch")]
            let inferred = inferred.map_err(crate::nn::torch::naming("`envs`"));
            inferred?;
            check_finite(rows, "the policy's outputs")?;
            mask_logits(rows, observations.all().masks);
            self.learner.explore(done, rows, rngs, actions);
        }

        applied.clear();
        applied.extend(
            actions.iter().zip(fields.iter().cycle()).map(|(&action, field)| rescaled(action, field)),
        );
        steps.resize(copies, Step::default());
        // Each copy has its place in every round of the buffer, even if this step only starts its episode.
        let mut next_copy = 0;
        frames.clear();
        let mut skip_to = |replay: &mut Replay, frames: &mut Vec<Frame>, copy: usize| {
            for idle in std::mem::replace(&mut next_copy, copy + 1)..copy {
                let observation = observations.row(idle);
                replay.add_gap(observation);
                frames.extend([observation.frames; 2].into_iter().flatten().cloned());
            }
        };
        group.step(applied, steps, |copy, step, next| {
            skip_to(&mut self.replay, frames, copy);
            let action = &actions[copy * fields.len()..][..fields.len()];
            let observation = observations.row(copy);
            self.replay.add(observation, action, self.config.learning.training_step(step), next);
            frames.extend(observation.frames.iter().chain(next.frames).cloned());
        })?;
        skip_to(&mut self.replay, frames, copies);
        #[cfg(feature = "torch")]
        self.on_device.keep_frames(self.learner.actor(), |copy, actor| {
            Ok(copy.add_frames(&self.replay, frames, copies, actor)?)
        })?;
        Ok(())
    }

    fn lookahead(&self) -> Lookahead {
        Lookahead { steps: self.settings.n_step, gamma: self.config.learning.gamma as f32 }
    }

    /// Takes one update, and adds its metrics to the totals. The torch engine keeps its own totals.
    fn learn(&mut self, done: u64, totals: &mut [f32; N]) -> Result<()> {
        #[cfg(feature = "torch")]
        if !self.learner.actor().engine().is_native() {
            return self.learn_on_device(done);
        }
        let lookahead = self.lookahead();
        let config = &self.config;
        let batch = &mut self.buffers.batch;
        self.replay.draw(self.batch_size, lookahead, &mut self.state.rng, batch)?;
        if let Some(normalizer) = &self.state.normalizer {
            normalizer.apply(&mut batch.observations);
            normalizer.apply(&mut batch.next_observations);
        }
        let metrics = self.learner.update(done, batch, config.optimizer(done), &mut self.state.rng)?;
        totals.iter_mut().zip(metrics).for_each(|(total, metric)| *total += metric);
        check_finite(&metrics, "a loss")
    }
}

fn random_action(field: &Field, mask: &[bool], rng: &mut Pcg64) -> f32 {
    match field.domain.choices() {
        Some(choices) => {
            random_choice(choices as usize, |choice| mask.get(choice) != Some(&false), rng) as f32
        }
        None => rng.random_range(-1.0..1.0),
    }
}

/// Draws one of the choices that are allowed.
pub(super) fn random_choice(choices: usize, is_allowed: impl Fn(usize) -> bool, rng: &mut Pcg64) -> usize {
    let allowed = || (0..choices).filter(|&choice| is_allowed(choice));
    allowed().nth(rng.random_range(0..allowed().count().max(1))).unwrap_or_default()
}

/// Returns the action in the environment's units.
fn rescaled(action: f32, field: &Field) -> f32 {
    let (low, high) = field.domain.bounds();
    if field.domain.choices().is_some() { action } else { low.midpoint(high) + 0.5 * (high - low) * action }
}

impl<U: OffPolicyUpdate<N>, const N: usize> Algorithm for OffPolicy<U, N> {
    fn iterate(&mut self, envs: &mut VecEnv) -> Result<Metrics> {
        if self.config.learning.normalize_observations {
            self.state.normalizer = Some(self.state.observations.normalizer());
        }
        envs.set_progress(self.config.progress(envs.steps()));
        let copies = self.config.learning.envs;
        let steps = envs.steps()..self.config.total_steps.min(envs.steps() + STEPS_PER_ITERATION);
        let mut totals = [0.0; N];
        let mut updates = 0;
        envs.play(|groups| {
            for done in steps.step_by(copies) {
                groups.iter_mut().try_for_each(|group| self.explore(group, done))?;
                for _ in self.settings.updates(done)..self.settings.updates(done + copies as u64) {
                    self.learn(done, &mut totals)?;
                    updates += 1;
                }
                if self.config.counts_episodes && self.buffers.steps.iter().any(Step::is_last) {
                    break;
                }
            }
            Ok(())
        })?;
        #[cfg(feature = "torch")]
        self.on_device.add_totals(&mut totals)?;
        if updates > 0 {
            self.state.metrics = Some(totals.map(|total| total / updates as f32).into());
        }
        Ok(U::METRICS.into_iter().zip(self.state.metrics.clone().unwrap_or(vec![f32::NAN; N])).collect())
    }

    fn actor(&self) -> &Module {
        self.learner.actor()
    }

    fn policy(&self) -> Result<FloatPolicy> {
        let policy = FloatPolicy::new(self.spec.clone(), self.learner.head());
        let parameters = self.actor().parameters()?;
        let add_layers =
            |policy| self.actor().model().export(policy, &parameters, exported_columns(&self.spec));
        self.state.observations.export(policy, self.state.normalizer.clone(), add_layers)
    }

    fn quiet_columns(&self) -> Vec<(usize, f32)> {
        self.state.observations.quiet_columns(&self.spec)
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        exported_outputs(self.actor(), &self.spec, self.state.normalizer.as_ref(), observations)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.learner.save(checkpoint)?;
        checkpoint.put("off_policy", &self.state)
    }

    fn save_experience(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.replay.save(checkpoint)
    }

    fn restore_experience(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.replay.restore(checkpoint)?;
        #[cfg(feature = "torch")]
        self.on_device.keep_frames(self.learner.actor(), |copy, actor| copy.restore(&self.replay, actor))?;
        Ok(())
    }

    #[cfg(feature = "torch")]
    fn take_note(&mut self) -> Option<String> {
        self.on_device.note.take()
    }

    fn warning_at_end(&self, steps: u64) -> Option<String> {
        (steps <= self.settings.warmup_steps)
            .then(|| "the run ended within `warmup_steps`, so the policy has learned nothing".into())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.learner.restore(checkpoint)?;
        self.state = checkpoint.get("off_policy")?;
        ensure!(
            self.state.observations.has_columns(values_in(&self.spec)),
            "its normaliser has another size"
        );
        Ok(())
    }

    fn cut_episodes(&mut self) {
        self.replay.cut_episodes();
    }

    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let rng = self.state.rng.clone();
        self.restore(checkpoint)?;
        (self.state.rng, self.state.metrics) = (rng, None);
        Ok(())
    }
}
