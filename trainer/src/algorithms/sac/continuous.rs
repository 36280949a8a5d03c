//! SAC's update for continuous actions. A critic reads an observation and an action, and gives one value.

use anyhow::Result;
use rand::Rng;

use super::{Critic, Sac, Update, mean, on_both};
use crate::algorithms::off_policy::Transitions;
use crate::config::Config;
use crate::engine::OptimizerSettings;
use crate::observations::Rows;

impl Sac {
    pub(super) fn update_continuous(
        &mut self,
        config: &Config,
        batch: &Transitions,
        (temperature, optimizer): (f32, OptimizerSettings),
        rng: &mut impl Rng,
    ) -> Result<Update> {
        let value_loss = self.update_critics(batch, temperature, optimizer, config.sac.tau as f32, rng)?;
        let policy_loss = self.update_actor(&batch.observations, temperature, optimizer, rng)?;
        let entropy = -mean(self.draws.log_probabilities.iter().copied());
        let target_entropy = config.sac.target_entropy as f32 * (self.actor_shape.outputs() / 2) as f32;
        Ok(Update { policy_loss, value_loss, entropy, target_entropy })
    }

    /// Each critic's loss is half its squared distance from the soft Bellman target.
    fn update_critics(
        &mut self,
        batch: &Transitions,
        temperature: f32,
        optimizer: OptimizerSettings,
        tau: f32,
        rng: &mut impl Rng,
    ) -> Result<f32> {
        let samples = batch.rewards.len();
        self.rows.resize(samples * self.actor_shape.outputs(), 0.0);
        self.actor.infer(batch.after(), &mut self.rows)?;
        self.draw(&batch.next_observations, rng);
        on_both(&mut self.critics, |critic| {
            critic.values.resize(samples, 0.0);
            critic.target.infer(Rows::of(&self.pairs), &mut critic.values)
        })?;
        self.targets.clear();
        self.targets.extend(least_values(&self.critics).enumerate().map(|(sample, value)| {
            let soft_value = value - temperature * self.draws.log_probabilities[sample];
            batch.rewards[sample] + batch.discounts[sample] * soft_value
        }));

        pair(&batch.observations, &batch.actions, samples, &mut self.pairs);
        let losses = on_both(&mut self.critics, |critic| {
            let errors = critic
                .network
                .forward(Rows::of(&self.pairs))?
                .iter()
                .zip(&self.targets)
                .map(|(value, target)| value - target);
            let loss = 0.5 * mean(errors.clone().map(|error| error * error));
            critic.grads.clear();
            critic.grads.extend(errors.map(|error| error / samples as f32));
            critic.learn(optimizer, tau).map(|()| loss)
        })?;
        Ok(mean(losses.into_iter()))
    }

    /// The loss is the temperature times a fresh action's log-probability, less its lower value.
    fn update_actor(
        &mut self,
        observations: &[f32],
        temperature: f32,
        optimizer: OptimizerSettings,
        rng: &mut impl Rng,
    ) -> Result<f32> {
        self.rows.copy_from_slice(self.actor.forward(Rows::of(observations))?);
        self.draw(observations, rng);
        on_both(&mut self.critics, |critic| {
            critic.values.copy_from_slice(critic.network.forward(Rows::of(&self.pairs))?);
            Ok(())
        })?;
        let terms = least_values(&self.critics).zip(&self.draws.log_probabilities);
        let loss = mean(terms.map(|(value, log_probability)| temperature * log_probability - value));

        let share = 1.0 / self.draws.log_probabilities.len() as f32;
        let [first, second] = &mut self.critics;
        for sample in 0..first.values.len() {
            let is_first_lower = first.values[sample] <= second.values[sample];
            (first.grads[sample], second.grads[sample]) =
                if is_first_lower { (-share, 0.0) } else { (0.0, -share) };
        }
        let samples = self.draws.log_probabilities.len();
        let actions = observations.len() / samples..self.pairs.len() / samples;
        let [first, second] = on_both(&mut self.critics, |critic| {
            critic.network.input_gradient(&critic.grads, actions.clone())
        })?;
        self.action_grads.clear();
        self.action_grads.extend(first.iter().zip(second).map(|(first, second)| first + second));
        self.draws.differentiate(&mut self.rows, &self.action_grads, temperature * share);
        self.actor.optimizer_step(&self.rows, optimizer).map(|_| loss)
    }

    /// Draws an action from each of `rows`, and pairs it with its observation for the critics.
    fn draw(&mut self, observations: &[f32], rng: &mut impl Rng) {
        self.draws.clear();
        self.rows.chunks_exact(self.actor_shape.outputs()).for_each(|row| self.draws.push(row, rng));
        pair(observations, &self.draws.actions, self.draws.log_probabilities.len(), &mut self.pairs);
    }
}

fn least_values([first, second]: &[Critic; 2]) -> impl ExactSizeIterator<Item = f32> {
    first.values.iter().zip(&second.values).map(|(first, second)| first.min(*second))
}

/// Puts each observation and its action side by side.
fn pair(observations: &[f32], actions: &[f32], samples: usize, pairs: &mut Vec<f32>) {
    pairs.clear();
    let [observations, actions] = [observations, actions].map(|rows| rows.chunks_exact(rows.len() / samples));
    observations
        .zip(actions)
        .for_each(|(observation, action)| pairs.extend(observation.iter().chain(action)));
}
