//! Deep Q-learning (Mnih and others, 2015), with double Q (van Hasselt and others, 2016) as an option.

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use policy_toolchain::Head;
use rand::RngExt;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::Spec;

use super::off_policy::{OffPolicyUpdate, Transitions, random_choice};
use crate::checkpoint::Checkpoint;
use crate::config::{Config, count};
use crate::distribution::{argmax, mask_logits};
use crate::engine::{Engine, Network, NetworkState, Shape};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "DQN")]
#[group(id = "dqn")]
pub(crate) struct Settings {
    /// Environment steps between copies to the target network
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count, hide_short_help = true)]
    target_every: u64,
    /// The share of the steps after the warm-up in which the chance of a random action falls from 1
    #[arg(long, value_name = "X", default_value_t = 0.2, hide_short_help = true)]
    exploration_fraction: f64,
    /// The chance that it falls to
    #[arg(long, value_name = "X", default_value_t = 0.05, hide_short_help = true)]
    final_epsilon: f64,
    /// Let the learning network choose the next action, and the target network value it
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true, hide_short_help = true)]
    double_q: bool,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.target_every > 0, "`target_every` must be at least 1");
        ensure!(
            (0.0..=1.0).contains(&self.exploration_fraction),
            "`exploration_fraction` must be from 0 to 1"
        );
        ensure!((0.0..=1.0).contains(&self.final_epsilon), "`final_epsilon` must be from 0 to 1");
        Ok(())
    }
}

/// The chance of a random action, once `steps` are done.
fn epsilon(config: &Config, steps: u64) -> f64 {
    let [done, all] =
        [steps, config.steps].map(|steps| steps.saturating_sub(config.off_policy.warmup_steps) as f64);
    let fallen = (done / (config.dqn.exploration_fraction * all)).min(1.0);
    1.0 + fallen * (config.dqn.final_epsilon - 1.0)
}

pub(super) struct Dqn {
    engine: Engine,
    shape: Shape,
    network: Box<dyn Network>,
    /// An old copy, which values the next step.
    target: Box<dyn Network>,
    /// The steps that were done when it was made.
    copied_at: u64,
    // Buffers that each update reuses.
    next_values: Vec<f32>,
    rows: Vec<f32>,
    targets: Vec<f32>,
}

impl Dqn {
    /// The reward, and the discounted value of the best next action.
    fn compute_targets(&mut self, batch: &Transitions, is_double: bool) -> Result<()> {
        let width = self.shape.outputs();
        [&mut self.next_values, &mut self.rows]
            .into_iter()
            .for_each(|rows| rows.resize(batch.rewards.len() * width, 0.0));
        let value = || self.target.infer(batch.after(), &mut self.next_values);
        let choose = || if is_double { self.network.infer(batch.after(), &mut self.rows) } else { Ok(()) };
        let (valued, chosen) = rayon::join(value, choose);
        valued.and(chosen)?;
        mask_logits(if is_double { &mut self.rows } else { &mut self.next_values }, &batch.next_masks);
        let choosers = if is_double { &self.rows } else { &self.next_values };
        let next = self.next_values.chunks(width).zip(choosers.chunks(width));
        self.targets.clear();
        self.targets.extend(next.enumerate().map(|(sample, (values, chooser))| {
            batch.rewards[sample] + batch.discounts[sample] * values[argmax(chooser)]
        }));
        Ok(())
    }
}

impl OffPolicyUpdate for Dqn {
    const METRICS: [&'static str; 4] = ["value_loss", "mean_value", "gradient_norm", "epsilon"];

    fn new(config: &Config, spec: &Spec, engine: Engine, rng: &mut Pcg64) -> Result<Self> {
        let choices = spec.actions[0].domain.choices().unwrap_or_default() as usize;
        let shape = Shape::new(spec, &config.learning, choices, false)?;
        let state = shape.untrained(1.0, 0.0, rng);
        let (network, target) = (shape.network(engine, &state)?, shape.network(engine, &state)?);
        let [next_values, rows, targets] = Default::default();
        Ok(Self { engine, shape, network, target, copied_at: 0, next_values, rows, targets })
    }

    fn head(&self) -> Head {
        Head::Argmax
    }

    fn actor(&self) -> (&dyn Network, &Shape) {
        (self.network.as_ref(), &self.shape)
    }

    fn explore(&mut self, config: &Config, steps: u64, row: &[f32], noise: &mut Pcg64, action: &mut [f32]) {
        let is_random = noise.random::<f64>() < epsilon(config, steps);
        let random = random_choice(row.len(), |choice| row[choice].is_finite(), noise);
        action[0] = if is_random { random } else { argmax(row) } as f32;
    }

    /// The loss is Huber's: half the squared error up to 1, and linear beyond.
    fn learn(&mut self, config: &Config, steps: u64, batch: &Transitions, _: &mut Pcg64) -> Result<[f32; 4]> {
        // In a run that is fine-tuned, the last copy may date from a later step.
        if steps / config.dqn.target_every != self.copied_at / config.dqn.target_every {
            self.target.soft_update(self.network.as_ref(), 1.0)?;
            self.copied_at = steps;
        }
        self.compute_targets(batch, config.dqn.double_q)?;

        let (values, share) = (self.network.forward(batch.before())?, 1.0 / self.targets.len() as f32);
        let (gradient, mut loss, mut mean_value) = (&mut self.rows, 0.0, 0.0);
        gradient.fill(0.0);
        for (sample, (&action, target)) in batch.actions.iter().zip(&self.targets).enumerate() {
            let taken = sample * self.shape.outputs() + action as usize;
            let error = values[taken] - target;
            let grad = error.clamp(-1.0, 1.0);
            gradient[taken] = share * grad;
            loss += share * grad * (error - 0.5 * grad);
            mean_value += share * values[taken];
        }
        let norm = self.network.optimizer_step(gradient, config.optimizer(config.progress(steps)))?;
        Ok([loss, mean_value, norm, epsilon(config, steps) as f32])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_network("actor", self.network.state()?)?;
        checkpoint.put_tensor("actor.target", self.target.state()?.parameters)?;
        checkpoint.put("actor.copied_at", &self.copied_at)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let target = NetworkState::untrained(checkpoint.tensor("actor.target", self.shape.parameters())?);
        self.network =
            self.shape.network(self.engine, &checkpoint.network("actor", self.shape.parameters())?)?;
        self.target = self.shape.network(self.engine, &target)?;
        self.copied_at = checkpoint.get("actor.copied_at")?;
        Ok(())
    }
}
