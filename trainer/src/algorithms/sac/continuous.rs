//! SAC's update for continuous actions. A critic reads an observation and an action, and gives one value.

use anyhow::Result;
use rand::Rng;

use super::squashed::fill_with_normals;
use super::{ActorUpdate, Sac};
use crate::algorithms::off_policy::{Transitions, concatenate, mean};
use crate::nn::OptimizerSettings;
use crate::nn::Rows;

impl Sac {
    /// Each critic's loss is half its squared distance from the soft Bellman target.
    pub(super) fn update_critics(
        &mut self,
        batch: &Transitions,
        temperature: f32,
        optimizer: OptimizerSettings,
        rng: &mut impl Rng,
    ) -> Result<f32> {
        let samples = batch.rewards.len();
        self.rows.resize(samples * self.actor.model().outputs(), 0.0);
        self.actor.infer(batch.after(), &mut self.rows)?;
        self.draw(&batch.next_observations, rng);
        self.critics.infer_targets(Rows::of(&self.pairs), samples)?;
        self.targets.clear();
        self.targets.extend(self.critics.min_values().enumerate().map(|(sample, value)| {
            let soft_value = value - temperature * self.draws.log_probabilities[sample];
            batch.rewards[sample] + batch.discounts[sample] * soft_value
        }));

        concatenate(&batch.observations, &batch.actions, samples, &mut self.pairs);
        let losses = self.critics.on_both(|critic| {
            let loss = critic.regress(Rows::of(&self.pairs), &self.targets, optimizer)?;
            critic.update_target(self.tau).map(|()| loss)
        })?;
        Ok(mean(losses.into_iter()))
    }

    /// The loss is the temperature times a fresh action's log-probability, less its lower value.
    pub(super) fn update_actor(
        &mut self,
        observations: &[f32],
        temperature: f32,
        optimizer: OptimizerSettings,
        rng: &mut impl Rng,
    ) -> Result<ActorUpdate> {
        self.rows.copy_from_slice(self.actor.forward(Rows::of(observations))?);
        self.draw(observations, rng);
        self.critics.on_both(|critic| {
            critic.values.copy_from_slice(critic.online.forward(Rows::of(&self.pairs))?);
            Ok(())
        })?;
        let terms = self.critics.min_values().zip(&self.draws.log_probabilities);
        let policy_loss = mean(terms.map(|(value, log_probability)| temperature * log_probability - value));

        let share = 1.0 / self.draws.log_probabilities.len() as f32;
        let [first, second] = &mut self.critics.0;
        for sample in 0..first.values.len() {
            let is_first_lower = first.values[sample] <= second.values[sample];
            (first.grads[sample], second.grads[sample]) =
                if is_first_lower { (-share, 0.0) } else { (0.0, -share) };
        }
        let samples = self.draws.log_probabilities.len();
        let actions = observations.len() / samples..self.pairs.len() / samples;
        let [first, second] =
            self.critics.on_both(|critic| critic.online.input_gradient(&critic.grads, actions.clone()))?;
        self.action_grads.clear();
        self.action_grads.extend(first.iter().zip(second).map(|(first, second)| first + second));
        self.draws.differentiate(&mut self.rows, &self.action_grads, temperature * share);
        self.actor.optimizer_step(&self.rows, optimizer)?;
        let entropy = -mean(self.draws.log_probabilities.iter().copied());
        let target_entropy = self.settings.target_entropy as f32 * actions.len() as f32;
        Ok(ActorUpdate { policy_loss, entropy, target_entropy })
    }

    /// Draws an action from each of `rows`, and pairs it with its observation for the critics.
    fn draw(&mut self, observations: &[f32], rng: &mut impl Rng) {
        self.draws
            .draw(&self.rows, self.actor.model().outputs() / 2, |scores| fill_with_normals(scores, rng));
        concatenate(observations, &self.draws.actions, self.draws.log_probabilities.len(), &mut self.pairs);
    }
}
