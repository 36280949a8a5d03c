//! A rollout as an update sees it: its advantages, its minibatches, and the gradient steps that can be taken on them.

use std::ops::Range;

use anyhow::Result;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::settings::AdvantageNormalization;
use super::{ActorCritic, Gae, OnPolicySettings, Rollout};
use crate::algorithms::{AlgorithmConfig, GradientSteps};
use crate::nn::distribution::{Distribution, mask_logits};
use crate::nn::{Moments, Network, Normalizer, Observations, OptimizerSettings};

/// This many rows are inferred at a time, which bounds the memory that hidden layers take.
pub(super) const INFERENCE_BATCH: usize = 960;

/// A rollout whose observations have been normalised.
pub(crate) struct RolloutBatch<'a> {
    pub(super) config: &'a AlgorithmConfig,
    pub(super) settings: &'a OnPolicySettings,
    pub distribution: &'a Distribution,
    pub(super) rollout: &'a Rollout,
    pub(super) reward_scale: f32,
    /// The run's steps that came before the rollout.
    pub(super) steps_before: u64,
    /// The actor's learning rate is multiplied by this.
    pub(super) actor_rate: f32,
}

/// What the critic made of a rollout before the update.
pub(crate) struct Estimates {
    /// V(s) for each observation.
    values: Vec<f32>,
    /// Â for each step.
    advantages: Vec<f32>,
    /// The critic's target for each step, which is V(s) + Â before any normalisation.
    returns: Vec<f32>,
}

/// One step of a rollout, as the policy's loss needs it.
pub(crate) struct Sample<'a> {
    pub index: usize,
    pub action: &'a [f32],
    /// The action's log-probability under the policy that drew it.
    pub old_log_probability: f32,
    pub advantage: f32,
}

impl RolloutBatch<'_> {
    /// Values every observation, and estimates each step's advantage and return by [`Gae`].
    pub(crate) fn estimate_advantages(&self, networks: &ActorCritic) -> Result<Estimates> {
        let values = self.values(networks)?;
        let advantages_with = |lambda: f64| {
            let gamma = self.config.learning.gamma as f32;
            let gae = Gae { gamma, lambda: lambda as f32, reward_scale: self.reward_scale };
            match &self.config.hooks {
                Some(hooks) => hooks.advantages(gae, self.rollout, &values),
                None => gae.advantages(self.rollout, &values),
            }
        };
        let mut advantages = advantages_with(self.settings.gae_lambda);
        let mut returns = self.settings.value_lambda.map_or_else(|| advantages.clone(), advantages_with);
        returns.iter_mut().zip(&values).for_each(|(advantage, value)| *advantage += value);
        if self.settings.normalize_advantages == AdvantageNormalization::Rollout {
            let own: Vec<f32> = self.indices().iter().map(|&index| advantages[index as usize]).collect();
            normalizer_of(&own).apply(&mut advantages);
        }
        Ok(Estimates { values, advantages, returns })
    }

    /// A shared network has already valued the observations that it acted on.
    fn values(&self, networks: &ActorCritic) -> Result<Vec<f32>> {
        let Rollout { observations, values: known, .. } = self.rollout;
        let known = if networks.critic.is_some() { &[] } else { &known[..] };
        let critic = networks.critic.as_ref().unwrap_or(&networks.actor);
        let width = critic.model().outputs();
        let rest = infer(&**critic, observations, known.len()..observations.len(), width)?;
        Ok(known.iter().chain(rest.iter().skip(width - 1).step_by(width)).copied().collect())
    }

    /// Returns the index of every sample that the actor played, in order.
    pub(crate) fn indices(&self) -> Vec<u32> {
        (0..).zip(&self.rollout.steps).filter_map(|(index, step)| step.and(Some(index))).collect()
    }

    /// Returns those indices in a random order, in which a recurrent network's sequences stay whole.
    pub(crate) fn shuffled(&self, rng: &mut Pcg64) -> Vec<u32> {
        let mut indices = self.indices();
        let follows = &self.rollout.observations.follows;
        if follows.is_empty() {
            indices.shuffle(rng);
            return indices;
        }
        let mut sequences: Vec<&[u32]> = indices.chunk_by(|_, &next| follows[next as usize]).collect();
        sequences.shuffle(rng);
        sequences.concat()
    }

    /// Returns the share of the run that came before the rollout, which schedules go by.
    pub(crate) fn progress(&self) -> f64 {
        self.config.progress(self.steps_before)
    }

    /// Returns the same rollout, on which the actor learns at this share of its scheduled rate.
    pub(crate) fn with_actor_rate(&self, actor_rate: f32) -> Self {
        Self { actor_rate, ..*self }
    }

    pub(crate) fn actor_optimizer(&self) -> OptimizerSettings {
        let scheduled = self.config.optimizer(self.steps_before);
        OptimizerSettings { learning_rate: self.actor_rate * scheduled.learning_rate, ..scheduled }
    }

    /// Returns the coefficient of the entropy bonus, with its schedule applied.
    pub(crate) fn entropy_coefficient(&self) -> f32 {
        self.settings.entropy_schedule.at(self.settings.entropy_bonus, self.progress())
    }

    /// Returns the parameters of the policy's distribution for each step, with any mask applied.
    pub(crate) fn policy_outputs(&self, networks: &ActorCritic) -> Result<Vec<f32>> {
        let Rollout { observations, steps, .. } = self.rollout;
        let width = self.distribution.width();
        let stride = networks.actor.model().outputs();
        let mut rows = infer(&*networks.actor, observations, 0..steps.len(), stride)?;
        for sample in 0..steps.len() {
            rows.copy_within(sample * stride..sample * stride + width, sample * width);
            mask_logits(&mut rows[sample * width..], observations.row(sample).masks);
        }
        rows.truncate(steps.len() * width);
        Ok(rows)
    }

    /// Steps the actor on `policy_loss` and the critic on [`Self::value_loss`], once for each of their minibatches.
    ///
    /// `policy_loss` is given a sample and the actor's outputs for it, writes its gradient at those, and returns
    /// metrics. A critic that is a part of the actor steps with it. Returns the means of those metrics and of the
    /// value loss.
    pub(crate) fn optimize<'b, const METRICS: usize>(
        &self,
        networks: &mut ActorCritic,
        estimates: &Estimates,
        [actor_batches, critic_batches]: [impl Iterator<Item = &'b [u32]> + Send; 2],
        policy_loss: impl Fn(Sample, &[f32], &mut [f32]) -> [f32; METRICS] + Send,
    ) -> Result<([f32; METRICS], f32)> {
        let ActorCritic { actor, critic } = networks;
        let optimize_actor =
            || self.optimize_actor(&mut **actor, Some(estimates), actor_batches, policy_loss);
        let Some(critic) = critic else { return optimize_actor() };
        // The two share nothing, so each can have a core.
        let (actor, value_loss) =
            rayon::join(optimize_actor, || self.optimize_critic(&mut **critic, estimates, critic_batches));
        Ok((actor?.0, value_loss?))
    }

    /// Steps the actor alone. Without `estimates`, every advantage is zero and no value is learned.
    pub(crate) fn optimize_actor<'b, const METRICS: usize>(
        &self,
        actor: &mut dyn Network,
        estimates: Option<&Estimates>,
        minibatches: impl Iterator<Item = &'b [u32]> + Send,
        policy_loss: impl Fn(Sample, &[f32], &mut [f32]) -> [f32; METRICS] + Send,
    ) -> Result<([f32; METRICS], f32)> {
        let Rollout { observations, actions, log_probabilities, .. } = self.rollout;
        let action_width = actions.len() / log_probabilities.len();
        let width = self.distribution.width();
        let mut steps = GradientSteps::new(observations, actor, self.actor_optimizer());
        let mut advantages = Vec::new();
        let mut masked = Vec::new();
        let mut total_value_loss = 0.0;
        for minibatch in minibatches {
            advantages.clear();
            let advantage_of = |&index: &u32| estimates.map_or(0.0, |known| known.advantages[index as usize]);
            advantages.extend(minibatch.iter().map(advantage_of));
            if self.settings.normalize_advantages == AdvantageNormalization::Minibatch {
                normalizer_of(&advantages).apply(&mut advantages);
            }
            steps.take(minibatch, |place, outputs, gradient| {
                let index = minibatch[place] as usize;
                if let (Some(&value), Some(estimates)) = (outputs.get(width), estimates) {
                    total_value_loss +=
                        f64::from(self.value_loss(estimates, index, value, &mut gradient[width]));
                }
                let outputs = match observations.row(index).masks {
                    [] => outputs,
                    mask => {
                        outputs.clone_into(&mut masked);
                        mask_logits(&mut masked, mask);
                        &masked
                    }
                };
                let sample = Sample {
                    index,
                    action: &actions[index * action_width..][..action_width],
                    old_log_probability: log_probabilities[index],
                    advantage: advantages[place],
                };
                policy_loss(sample, &outputs[..width], &mut gradient[..width])
            })?;
        }
        Ok((steps.means(), steps.mean(total_value_loss)))
    }

    /// Steps a separate critic, and returns its mean loss.
    pub(super) fn optimize_critic<'b>(
        &self,
        critic: &mut dyn Network,
        estimates: &Estimates,
        minibatches: impl Iterator<Item = &'b [u32]> + Send,
    ) -> Result<f32> {
        let learning = &self.config.learning;
        let rate = self.config.value_learning_rate().unwrap_or(learning.learning_rate);
        let learning_rate = learning.learning_rate_schedule.at(rate, self.progress());
        let optimizer = OptimizerSettings { learning_rate, ..self.config.optimizer(self.steps_before) };
        let mut steps = GradientSteps::new(&self.rollout.observations, critic, optimizer);
        for minibatch in minibatches {
            steps.take(minibatch, |place, outputs, gradient| {
                [self.value_loss(estimates, minibatch[place] as usize, outputs[0], &mut gradient[0])]
            })?;
        }
        Ok(steps.means()[0])
    }

    /// Returns c₁ (V(s) − R)² for one sample, and writes its gradient at V(s).
    ///
    /// With `value_clip`, the loss is the larger of that and the same for a value that is held near its old one.
    #[inline]
    fn value_loss(&self, estimates: &Estimates, index: usize, value: f32, gradient: &mut f32) -> f32 {
        let coefficient = self.settings.value_coefficient as f32;
        let old_value = estimates.values[index];
        let target = estimates.returns[index];
        let clipped_value = match self.settings.value_clip {
            Some(clip) => value.max(old_value - clip as f32).min(old_value + clip as f32),
            None => value,
        };
        let [unclipped, clipped] = [value, clipped_value].map(|value| (value - target) * (value - target));
        *gradient = if clipped > unclipped { 0.0 } else { 2.0 * coefficient * (value - target) };
        coefficient * unclipped.max(clipped)
    }
}

fn normalizer_of(values: &[f32]) -> Normalizer {
    let mut moments = Moments::new(1);
    moments.add(values);
    moments.normalizer()
}

/// Returns a row of `width` outputs for each of these samples.
fn infer(
    network: &dyn Network,
    observations: &Observations,
    samples: Range<usize>,
    width: usize,
) -> Result<Vec<f32>> {
    let mut rows = vec![0.0; samples.len() * width];
    rows.par_chunks_mut(INFERENCE_BATCH * width).enumerate().try_for_each(|(batch, rows)| {
        let first = samples.start + batch * INFERENCE_BATCH;
        network.infer(observations.rows(first..first + rows.len() / width), rows)
    })?;
    Ok(rows)
}
