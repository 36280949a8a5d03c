//! SAC's update for discrete actions (Christodoulou, 2019). A critic values every choice, so nothing is drawn.
//!
//! With several actions, a step's value is the sum of those of its choices.

use anyhow::Result;
#[cfg(feature = "torch")]
use tch::{Kind, Tensor};

use super::{ActorUpdate, Sac};
#[cfg(feature = "torch")]
use crate::algorithms::off_policy::DeviceTransitions;
use crate::algorithms::off_policy::{Critic, Transitions, mean};
use crate::nn::OptimizerSettings;
use crate::nn::distribution::{Categorical, mask_logits, softmax};
#[cfg(feature = "torch")]
use crate::nn::distribution::{entropies, masked};
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, Loss, row_sums};

/// What the policy makes of one observation.
#[derive(Default)]
struct StateValue {
    /// The expected value under the policy, by the lower critic.
    value: f32,
    entropy: f32,
    greatest_entropy: f32,
}

impl Sac {
    pub(super) fn update_discrete_critics(
        &mut self,
        batch: &Transitions,
        temperature: f32,
        optimizer: OptimizerSettings,
    ) -> Result<f32> {
        let samples = batch.rewards.len();
        let width = self.actor.model().outputs();
        [&mut self.rows, &mut self.action_grads]
            .into_iter()
            .for_each(|rows| rows.resize(samples * width, 0.0));
        self.actor.infer(batch.after(), &mut self.rows)?;
        mask_logits(&mut self.rows, &batch.next_masks);
        self.critics.infer_targets(batch.after(), samples * width)?;
        self.targets.clone_from(&batch.rewards);
        // The mask after a last step may allow nothing.
        for sample in (0..samples).filter(|&sample| batch.discounts[sample] > 0.0) {
            let StateValue { value, entropy, .. } = self.evaluate_state(sample, temperature);
            self.targets[sample] += batch.discounts[sample] * (value + temperature * entropy);
        }
        let losses = self.critics.on_both(|critic| {
            let loss = regress(critic, &self.choices, batch, &self.targets)?;
            critic.optimizer_step(optimizer)?;
            critic.update_target(self.tau).map(|()| loss)
        })?;
        Ok(mean(losses.into_iter()))
    }

    pub(super) fn update_discrete_actor(
        &mut self,
        batch: &Transitions,
        temperature: f32,
        optimizer: OptimizerSettings,
    ) -> Result<ActorUpdate> {
        let samples = batch.rewards.len();
        self.critics.on_both(|critic| critic.online.infer(batch.before(), &mut critic.values))?;

        self.rows.copy_from_slice(self.actor.forward(batch.before())?);
        mask_logits(&mut self.rows, &batch.masks);
        let mut update = ActorUpdate::default();
        let share = 1.0 / samples as f32;
        for sample in 0..samples {
            let StateValue { value, entropy, greatest_entropy } = self.evaluate_state(sample, temperature);
            update.policy_loss -= share * (value + temperature * entropy);
            update.entropy += share * entropy;
            update.target_entropy += share * self.settings.entropy_share as f32 * greatest_entropy;
        }
        self.action_grads.iter_mut().for_each(|grad| *grad *= share);
        self.actor.optimizer_step(&self.action_grads, optimizer).map(|_| update)
    }

    /// Works from a sample's logits and its critics' values. Also writes the gradient of the actor's loss, which is the
    /// mean over its choices of the temperature times the log-probability, less the lower value.
    fn evaluate_state(&mut self, sample: usize, temperature: f32) -> StateValue {
        let row = sample * self.actor.model().outputs()..(sample + 1) * self.actor.model().outputs();
        let logits = &mut self.rows[row.clone()];
        let shares = &mut self.action_grads[row.clone()];
        let values = self.critics.0.each_ref().map(|critic| &critic.values[row.clone()]);
        for span in self.choices.spans() {
            let log_total = softmax(&logits[span.clone()], &mut shares[span.clone()]);
            logits[span].iter_mut().for_each(|logit| *logit -= log_total);
        }
        let expected =
            |shares: &[f32], values: &[f32]| shares.iter().zip(values).map(|(a, b)| a * b).sum::<f32>();
        let totals = values.map(|values| expected(shares, values));
        let mut state_value = StateValue::default();
        for span in self.choices.spans() {
            // This is what the other actions add to the value, without which two critics cannot be compared.
            let rest = [0, 1].map(|critic| {
                totals[critic] - expected(&shares[span.clone()], &values[critic][span.clone()])
            });
            let lower = |choice: usize| (values[0][choice] + rest[0]).min(values[1][choice] + rest[1]);
            let allowed = || span.clone().filter(|&choice| logits[choice].is_finite());
            let value: f32 = allowed().map(|choice| shares[choice] * lower(choice)).sum();
            let entropy: f32 = allowed().map(|choice| -shares[choice] * logits[choice]).sum();
            for choice in allowed() {
                shares[choice] *= temperature * (logits[choice] + entropy) - (lower(choice) - value);
            }
            state_value.value += value / self.choices.choices.len() as f32;
            state_value.entropy += entropy;
            state_value.greatest_entropy += (allowed().count() as f32).ln();
        }
        state_value
    }
}

/// Returns half the mean squared error of the values of the actions that were taken, and writes its gradient.
fn regress(critic: &mut Critic, choices: &Categorical, batch: &Transitions, targets: &[f32]) -> Result<f32> {
    let values = critic.online.forward(batch.before())?;
    let samples = targets.len();
    let mut loss = 0.0;
    critic.grads.clear();
    critic.grads.resize(values.len(), 0.0);
    for (sample, action) in batch.actions.chunks(choices.choices.len()).enumerate() {
        let first = sample * (values.len() / samples);
        let taken =
            || choices.spans().zip(action).map(|(span, &choice)| first + span.start + choice as usize);
        let error = taken().map(|place| values[place]).sum::<f32>() - targets[sample];
        taken().for_each(|place| critic.grads[place] = error / samples as f32);
        loss += 0.5 * error * error / samples as f32;
    }
    Ok(loss)
}

/// These are the tensor forms of the two updates.
#[cfg(feature = "torch")]
impl Sac {
    pub(super) fn update_discrete_critics_on_device(
        &mut self,
        batch: &DeviceTransitions,
        temperature: &Tensor,
        optimizer: OptimizerSettings,
    ) -> Computed {
        let choices = &self.choices;
        let logs = choices
            .log_softmax(&masked(&self.actor.torch().infer(&batch.after)?, batch.after.masks.as_ref())?)?;
        let values = self.critics.infer_on_device(|critic| &critic.target, &batch.after)?;
        let next_values =
            summed_values(choices, &logs, &values)?.f_div_scalar(choices.choices.len() as f64)?;
        let targets = batch
            .rewards
            .f_addcmul(&batch.discounts, &next_values.f_addcmul(temperature, &entropies(&logs)?)?)?;
        self.critics.regress_on_device(
            &batch.before,
            [&batch.actions, &targets],
            optimizer,
            |values, actions| choices.sum_of_chosen(values, actions),
        )
    }

    /// Returns the fields of an [`ActorUpdate`].
    pub(super) fn update_discrete_actor_on_device(
        &mut self,
        batch: &DeviceTransitions,
        temperatures: &Tensor,
        optimizer: OptimizerSettings,
    ) -> Computed {
        let choices = &self.choices;
        let entropy_share = self.settings.entropy_share;
        let [first, second] = self.critics.infer_on_device(|critic| &critic.online, &batch.before)?;
        let columns = [&first, &second, temperatures];
        let stepped = self.actor.torch_mut().step(
            &batch.before,
            columns,
            optimizer,
            |logits, inputs, [first, second, temperatures]| {
                let logs_of = |logits: &Tensor| choices.log_softmax(&masked(logits, inputs.masks.as_ref())?);
                let logs = logs_of(logits)?;
                let entropy = entropies(&logs)?;
                let values = summed_values(choices, &logs, &[first, second])?;
                let loss_with = |values: &Tensor| values.f_addcmul(&temperatures, &entropy)?.f_neg();
                let policy_loss = loss_with(&values.f_div_scalar(choices.choices.len() as f64)?)?;
                let target_entropy =
                    entropies(&logs_of(&logits.f_zeros_like()?)?)?.f_mul_scalar(entropy_share)?;
                Ok(Loss { loss: loss_with(&values)?, metrics: vec![policy_loss, entropy, target_entropy] })
            },
        )?;
        Ok(stepped.metrics)
    }
}

/// Returns the expected value by the lower critic, as each action sees it, summed over the actions. Its gradient
/// reaches each action's probabilities through that action's term alone.
#[cfg(feature = "torch")]
fn summed_values(choices: &Categorical, logs: &Tensor, [first, second]: &[Tensor; 2]) -> Computed {
    let shares = logs.f_exp()?;
    let with_other_actions = |values: &Tensor| {
        if choices.choices.len() == 1 {
            return Ok(values.shallow_clone());
        }
        let terms = shares.f_detach()?.f_mul(values)?;
        let own = choices.for_each_action(&terms, |terms| {
            terms.f_sum_dim_intlist(2, true, Kind::Float)?.f_expand_as(terms)
        })?;
        values.f_add(&row_sums(&terms)?.f_unsqueeze(1)?.f_sub(&own)?)
    };
    row_sums(&shares.f_mul(&with_other_actions(first)?.f_minimum(&with_other_actions(second)?)?)?)
}
