//! SAC's update for continuous actions. A critic reads an observation and an action, and gives one value.

use anyhow::Result;
use rand::Rng;
#[cfg(feature = "torch")]
use {rand_pcg::Pcg64, tch::Tensor};

#[cfg(feature = "torch")]
use super::squashed::draw_on_device;
use super::squashed::fill_with_normals;
use super::{ActorUpdate, Sac};
#[cfg(feature = "torch")]
use crate::algorithms::off_policy::{DeviceTransitions, paired, upload_normals};
use crate::algorithms::off_policy::{Transitions, concatenate, mean};
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, Loss};
use crate::nn::{OptimizerSettings, Rows};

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

/// These are the tensor forms of the two updates.
#[cfg(feature = "torch")]
impl Sac {
    pub(super) fn update_critics_on_device(
        &mut self,
        batch: &DeviceTransitions,
        temperature: &Tensor,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Computed {
        let rows = self.actor.torch().infer(&batch.after)?;
        let [actions, log_probabilities] = draw_on_device(&rows, &upload_normals(&batch.actions, rng)?)?;
        let next_values = self.critics.min_targets_on_device(&paired(&batch.after, &actions)?)?;
        let soft_values = next_values.f_sub(&temperature.f_mul(&log_probabilities)?)?;
        let targets = batch.rewards.f_addcmul(&batch.discounts, &soft_values)?;
        let pairs = paired(&batch.before, &batch.actions)?;
        self.critics
            .regress_on_device(&pairs, [&batch.actions, &targets], optimizer, |values, _| values.f_view([-1]))
    }

    /// Returns the fields of an [`ActorUpdate`].
    pub(super) fn update_actor_on_device(
        &mut self,
        batch: &DeviceTransitions,
        temperatures: &Tensor,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Computed {
        let [first, second] = self.critics.0.each_ref().map(|critic| critic.online.torch());
        let target_entropy = self.settings.target_entropy * batch.actions.size()[1] as f64;
        let columns = [&upload_normals(&batch.actions, rng)?, temperatures];
        let stepped = self.actor.torch_mut().step(
            &batch.before,
            columns,
            optimizer,
            |rows, observations, [scores, temperatures]| {
                let [actions, log_probabilities] = draw_on_device(rows, &scores)?;
                let pairs = paired(observations, &actions)?;
                let values = first.forward(&pairs)?.f_minimum(&second.forward(&pairs)?)?.f_view([-1])?;
                let loss = temperatures.f_mul(&log_probabilities)?.f_sub(&values)?;
                let metrics =
                    vec![loss.shallow_clone(), log_probabilities.f_neg()?, loss.f_full_like(target_entropy)?];
                Ok(Loss { loss, metrics })
            },
        )?;
        Ok(stepped.metrics)
    }
}
