//! What DQN and SAC share: every step goes into a buffer, and the networks learn from draws of it.

mod frame_store;
mod replay;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use policy_toolchain::{FloatPolicy, Head};
use rand::RngExt;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::{Field, Spec, Step};

use super::{
    Algorithm, Metrics, check_finite, exported_columns, exported_outputs, normalized_inputs, training_step,
};
use crate::checkpoint::Checkpoint;
use crate::config::{Config, count, size};
use crate::distribution::mask_logits;
use crate::engine::{Engine, Network, Shape};
use crate::episodes::{EnvGroup, VecEnv};
use crate::memory::check_fits;
use crate::moments::Normalizer;
use crate::observations::{Observations, values_in};
use crate::statistics::ObservationStatistics;
use replay::Lookahead;
pub(crate) use replay::Replay;
pub(super) use replay::Transitions;

/// About this many steps count as one update in the log.
const STEPS_PER_ITERATION: u64 = 100;
const MAX_RETURN_STEPS: usize = 1000;
const MAX_UPDATES_PER_STEP: f64 = 100.0;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "DQN and SAC")]
#[group(id = "off_policy")]
pub(crate) struct Settings {
    /// How many of the latest steps are kept to learn from
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = count, hide_short_help = true)]
    buffer_size: u64,
    /// Steps with random actions, before learning starts
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count, hide_short_help = true)]
    pub warmup_steps: u64,
    /// Gradient steps for each environment step; may be a fraction
    #[arg(long, value_name = "X", default_value_t = 1.0, hide_short_help = true)]
    updates_per_step: f64,
    /// Environment steps between bursts of gradient steps
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count, hide_short_help = true)]
    train_every: u64,
    /// Steps of real reward before a target network's value is used
    #[arg(long, value_name = "N", default_value_t = 1, hide_short_help = true)]
    #[arg(value_parser = size)]
    n_step: usize,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.buffer_size > 0, "`buffer_size` must be at least 1");
        ensure!(
            (1..=MAX_RETURN_STEPS).contains(&self.n_step),
            "`n_step` must be from 1 to {MAX_RETURN_STEPS}"
        );
        ensure!(self.train_every > 0, "`train_every` must be at least 1");
        ensure!(
            self.updates_per_step > 0.0 && self.updates_per_step <= MAX_UPDATES_PER_STEP,
            "`updates_per_step` must be positive, and at most {MAX_UPDATES_PER_STEP}"
        );
        Ok(())
    }

    /// How many gradient steps are due once `steps` are done.
    fn updates(&self, steps: u64) -> u64 {
        let bursts = steps.saturating_sub(self.warmup_steps) / self.train_every;
        ((bursts * self.train_every) as f64 * self.updates_per_step) as u64
    }
}

/// An algorithm's networks. They, and the buffer, see continuous actions scaled to ±1.
pub(super) trait OffPolicyUpdate: Sized {
    const METRICS: [&'static str; 4];

    fn new(config: &Config, spec: &Spec, engine: Engine, rng: &mut Pcg64) -> Result<Self>;

    fn head(&self) -> Head;

    /// The network that acts, and its shape.
    fn actor(&self) -> (&dyn Network, &Shape);

    /// Writes the action to try for one of the actor's rows, with any mask applied, once `steps` are done.
    fn explore(&mut self, config: &Config, steps: u64, row: &[f32], noise: &mut Pcg64, action: &mut [f32]);

    /// One gradient step, once `steps` are done. Returns the figures.
    fn learn(
        &mut self,
        config: &Config,
        steps: u64,
        batch: &Transitions,
        rng: &mut Pcg64,
    ) -> Result<[f32; 4]>;

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()>;

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;
}

pub(super) struct OffPolicy<L> {
    config: Config,
    spec: Spec,
    learner: L,
    replay: Replay,
    state: State,
    buffers: Buffers,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Pcg64,
    observations: ObservationStatistics,
    /// Fixed for an iteration, so the last updates see the one that is exported.
    normalizer: Option<Normalizer>,
    /// The means over the latest iteration that had an update.
    #[serde(rename = "figures")]
    metrics: Option<[f32; 4]>,
}

#[derive(Default)]
struct Buffers {
    observations: Observations,
    seen: Vec<f32>,
    rows: Vec<f32>,
    actions: Vec<f32>,
    applied: Vec<f32>,
    steps: Vec<Step>,
    batch: Transitions,
}

impl<L: OffPolicyUpdate> OffPolicy<L> {
    pub(super) fn new(config: &Config, spec: &Spec, engine: Engine, mut rng: Pcg64) -> Result<Self> {
        let (inputs, actions, learning) = (values_in(spec), spec.actions.len(), &config.learning);
        let replay = Replay::new(inputs, actions, learning.envs, config.off_policy.buffer_size as usize)?;
        // Frames shrink when they are stored, but noise would not.
        let frames = spec.image.map_or(0, |image| image.height * image.width * image.channels) as f64
            / size_of::<f32>() as f64;
        check_fits(
            frames * config.off_policy.buffer_size as f64,
            1,
            "the replay buffer's frames",
            "`buffer_size`",
        )?;
        let network = Shape::new(spec, learning, exported_columns(spec), false)?
            .working_floats(config.minibatches.batch_size as f64);
        check_fits(4.0 * network, 1, "the networks", "`hidden` or `batch_size`")?;
        Ok(Self {
            config: config.clone(),
            spec: spec.clone(),
            learner: L::new(config, spec, engine, &mut rng)?,
            replay,
            state: State {
                rng,
                observations: ObservationStatistics::new(spec, inputs),
                normalizer: None,
                metrics: None,
            },
            buffers: Buffers::default(),
        })
    }

    /// One step of each copy, into the replay buffer.
    fn explore(&mut self, group: &mut EnvGroup, done: u64) -> Result<()> {
        let Buffers { observations, seen, rows, actions, applied, steps, .. } = &mut self.buffers;
        let (fields, copies) = (&self.spec.actions, group.copies());
        observations.clear_for(group.observations());
        observations.push(group.observations().all());
        (0..copies).for_each(|copy| self.state.observations.add(observations.row(copy).values));
        actions.resize(copies * fields.len(), 0.0);
        let choices =
            actions.chunks_mut(fields.len()).zip(group.noise(self.config.learning.noise_steps.unwrap_or(1)));
        if done < self.config.off_policy.warmup_steps {
            for (copy, (action, noise)) in choices.enumerate() {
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
            let (actor, shape) = self.learner.actor();
            let width = shape.outputs();
            rows.resize(copies * width, 0.0);
            actor.infer(normalized_inputs(observations.all(), self.state.normalizer.as_ref(), seen), rows)?;
            check_finite(rows, "the policy's outputs")?;
            mask_logits(rows, observations.all().masks);
            for (row, (action, noise)) in rows.chunks(width).zip(choices) {
                self.learner.explore(&self.config, done, row, noise, action);
            }
        }

        applied.clear();
        applied.extend(
            actions.iter().zip(fields.iter().cycle()).map(|(&action, field)| rescaled(action, field)),
        );
        steps.resize(copies, Step::default());
        group.step(applied, steps, |copy, step, next| {
            let action = &actions[copy * fields.len()..][..fields.len()];
            self.replay.add(observations.row(copy), action, training_step(step, &self.config.learning), next);
        })
    }

    fn learn(&mut self, done: u64) -> Result<[f32; 4]> {
        let (config, batch) = (&self.config, &mut self.buffers.batch);
        let lookahead = Lookahead { steps: config.off_policy.n_step, gamma: config.learning.gamma as f32 };
        self.replay.draw(config.minibatches.batch_size, lookahead, &mut self.state.rng, batch)?;
        if let Some(normalizer) = &self.state.normalizer {
            normalizer.apply(&mut batch.observations);
            normalizer.apply(&mut batch.next_observations);
        }
        let metrics = self.learner.learn(config, done, batch, &mut self.state.rng)?;
        check_finite(&metrics, "a loss").map(|()| metrics)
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

/// One of those that are allowed.
pub(super) fn random_choice(choices: usize, is_allowed: impl Fn(usize) -> bool, rng: &mut Pcg64) -> usize {
    let allowed = || (0..choices).filter(|&choice| is_allowed(choice));
    allowed().nth(rng.random_range(0..allowed().count().max(1))).unwrap_or_default()
}

/// The action in the environment's units.
fn rescaled(action: f32, field: &Field) -> f32 {
    let (low, high) = field.domain.bounds();
    if field.domain.choices().is_some() { action } else { low.midpoint(high) + 0.5 * (high - low) * action }
}

impl<L: OffPolicyUpdate> Algorithm for OffPolicy<L> {
    fn iterate(&mut self, episodes: &mut VecEnv) -> Result<Metrics> {
        let (envs, first) = (self.config.learning.envs as u64, episodes.steps());
        if self.config.learning.normalize_observations {
            self.state.normalizer = Some(self.state.observations.normalizer());
        }
        let (mut totals, mut updates) = ([0.0; 4], 0);
        let counts_episodes = self.config.trials.protocol().is_some();
        episodes.play(|groups| {
            for done in (first..self.config.steps.min(first + STEPS_PER_ITERATION)).step_by(envs as usize) {
                groups.iter_mut().try_for_each(|group| self.explore(group, done))?;
                for _ in self.config.off_policy.updates(done)..self.config.off_policy.updates(done + envs) {
                    totals.iter_mut().zip(self.learn(done)?).for_each(|(total, figure)| *total += figure);
                    updates += 1;
                }
                if counts_episodes && self.buffers.steps.iter().any(Step::is_last) {
                    break;
                }
            }
            Ok(())
        })?;
        if updates > 0 {
            self.state.metrics = Some(totals.map(|total| total / updates as f32));
        }
        Ok(L::METRICS.into_iter().zip(self.state.metrics.unwrap_or([f32::NAN; 4])).collect())
    }

    fn policy(&self) -> Result<FloatPolicy> {
        let policy = FloatPolicy::new(self.spec.clone(), self.learner.head());
        let (actor, shape) = self.learner.actor();
        let parameters = actor.state()?.parameters;
        let add_layers = |policy| shape.extend(policy, &parameters, exported_columns(&self.spec));
        Ok(self.state.observations.export(policy, self.state.normalizer.clone(), add_layers))
    }

    fn quiet_columns(&self) -> Vec<(usize, f32)> {
        self.state.observations.quiet_columns(&self.spec)
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        exported_outputs(
            self.learner.actor(),
            self.state.normalizer.as_ref(),
            observations,
            exported_columns(&self.spec),
        )
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.learner.save(checkpoint)?;
        checkpoint.put("off_policy", &self.state)
    }

    fn replay(&mut self) -> Option<&mut Replay> {
        Some(&mut self.replay)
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

    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let rng = self.state.rng.clone();
        self.restore(checkpoint)?;
        (self.state.rng, self.state.metrics) = (rng, None);
        Ok(())
    }
}
