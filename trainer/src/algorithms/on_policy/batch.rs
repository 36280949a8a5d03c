//! A rollout with its advantages and targets, and the gradient steps that can be taken on it.

use std::iter::repeat_n;
use std::ops::Range;

use anyhow::Result;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::rollout::Rollout;
use super::settings::AdvantageNormalization;
use crate::algorithms::Metrics;
use crate::algorithms::steps::GradientSteps;
use crate::config::Config;
use crate::distribution::{Density, Distribution, mask_logits};
use crate::engine::{Network, OptimizerSettings};
use crate::moments::{Moments, Normalizer};
use crate::observations::Observations;

/// Rows that are inferred at a time, which bounds the memory that hidden layers take.
pub(super) const INFERENCE_BATCH: usize = 960;

pub(crate) struct RolloutBatch<'a> {
    pub config: &'a Config,
    pub distribution: &'a Distribution,
    /// The share of the run's steps that came before the rollout.
    pub progress: f64,
    /// Its observations are normalised.
    rollout: &'a Rollout,
    values: Vec<f32>,
    advantages: Vec<f32>,
    targets: Vec<f32>,
}

/// One step of a rollout, as the actor's loss needs it.
pub(crate) struct Sample<'a> {
    pub index: usize,
    pub action: &'a [f32],
    /// When it was drawn.
    pub log_probability: f32,
    pub advantage: f32,
}

impl<'a> RolloutBatch<'a> {
    /// The last of `critic`'s outputs is the value. It may be the actor.
    pub(super) fn new(
        config: &'a Config,
        distribution: &'a Distribution,
        rollout: &'a Rollout,
        critic: &dyn Network,
        reward_scale: f32,
        progress: f64,
    ) -> Result<Self> {
        let width = if rollout.values.is_empty() { 1 } else { distribution.width() + 1 };
        let rest =
            infer(critic, &rollout.observations, rollout.values.len()..rollout.observations.len(), width)?;
        let values: Vec<f32> =
            rollout.values.iter().chain(rest.iter().skip(width - 1).step_by(width)).copied().collect();
        let settings = &config.on_policy;
        let borrows =
            config.setup.setup().tasks.babyai.protocol.is_none_or(|protocol| !protocol.conventional);
        let estimate = |lambda: f64| {
            rollout.advantages(&values, reward_scale, [config.learning.gamma as f32, lambda as f32], borrows)
        };
        let advantages = estimate(settings.gae_lambda);
        let mut targets = settings.value_lambda.map_or_else(|| advantages.clone(), estimate);
        targets.iter_mut().zip(&values).for_each(|(target, value)| *target += value);
        let mut rollout_batch = Self { config, distribution, progress, rollout, values, advantages, targets };
        if settings.normalize_advantages == AdvantageNormalization::Rollout {
            let own: Vec<f32> = rollout_batch
                .indices()
                .iter()
                .map(|&index| rollout_batch.advantages[index as usize])
                .collect();
            normalizer_of(&own).apply(&mut rollout_batch.advantages);
        }
        Ok(rollout_batch)
    }

    /// The index of every sample that the actor played, in order.
    pub(crate) fn indices(&self) -> Vec<u32> {
        (0..).zip(&self.rollout.steps).filter_map(|(index, step)| step.and(Some(index))).collect()
    }

    /// The same in a random order, in which a recurrent network's sequences stay whole.
    pub(crate) fn shuffled(&self, rng: &mut Pcg64) -> Vec<u32> {
        let (mut indices, follows) = (self.indices(), &self.rollout.observations.follows);
        if follows.is_empty() {
            indices.shuffle(rng);
            return indices;
        }
        let mut sequences: Vec<&[u32]> = indices.chunk_by(|_, &next| follows[next as usize]).collect();
        sequences.shuffle(rng);
        sequences.concat()
    }

    pub(crate) fn entropy_bonus(&self) -> f32 {
        let settings = &self.config.on_policy;
        settings.entropy_schedule.at(settings.entropy_bonus, self.progress)
    }

    /// The distribution's row for each sample.
    pub(crate) fn rows(&self, actor: &dyn Network) -> Result<Vec<f32>> {
        let (observations, width) = (&self.rollout.observations, self.distribution.width());
        let stride = width + usize::from(!self.rollout.values.is_empty());
        let mut rows = infer(actor, observations, 0..self.advantages.len(), stride)?;
        for sample in 0..self.advantages.len() {
            rows.copy_within(sample * stride..sample * stride + width, sample * width);
            mask_logits(&mut rows[sample * width..], observations.row(sample).masks);
        }
        rows.truncate(self.advantages.len() * width);
        Ok(rows)
    }

    /// A step of each network on each of its batches. A critic that is a part of the actor steps with it.
    ///
    /// `loss` is the actor's. It is given a sample and its row, writes the gradient there, and returns
    /// figures. Their means come back, with that of the critic's loss.
    pub(crate) fn train<'b, const METRICS: usize>(
        &self,
        (actor, actor_batches): (&mut dyn Network, impl Iterator<Item = &'b [u32]> + Send),
        (critic, critic_batches): (Option<&mut dyn Network>, impl Iterator<Item = &'b [u32]> + Send),
        loss: impl Fn(Sample, &[f32], &mut [f32]) -> [f32; METRICS] + Send,
    ) -> Result<([f32; METRICS], f32)> {
        let Some(critic) = critic else { return self.train_actor(actor, actor_batches, loss) };
        // The two share nothing, so each can have a core.
        let (actor, value_loss) = rayon::join(
            || self.train_actor(actor, actor_batches, loss),
            || self.train_critic(critic, critic_batches),
        );
        Ok((actor?.0, value_loss?))
    }

    fn train_actor<'b, const METRICS: usize>(
        &self,
        actor: &mut dyn Network,
        batches: impl Iterator<Item = &'b [u32]>,
        loss: impl Fn(Sample, &[f32], &mut [f32]) -> [f32; METRICS],
    ) -> Result<([f32; METRICS], f32)> {
        let (actions, width) =
            (self.rollout.actions.len() / self.advantages.len(), self.distribution.width());
        let mut steps =
            GradientSteps::new(&self.rollout.observations, actor, self.config.optimizer(self.progress));
        let (mut advantages, mut masked, mut value_loss) = (Vec::new(), Vec::new(), 0.0);
        for batch in batches {
            advantages.clear();
            advantages.extend(batch.iter().map(|&index| self.advantages[index as usize]));
            if self.config.on_policy.normalize_advantages == AdvantageNormalization::Minibatch {
                normalizer_of(&advantages).apply(&mut advantages);
            }
            steps.take(batch, |place, row, gradient| {
                let index = batch[place] as usize;
                if let (Some(&value), Some(grad)) = (row.get(width), gradient.get_mut(width)) {
                    value_loss += f64::from(self.value_loss(index, value, grad));
                }
                let row = match self.rollout.observations.row(index).masks {
                    [] => row,
                    mask => {
                        row.clone_into(&mut masked);
                        mask_logits(&mut masked, mask);
                        &masked
                    }
                };
                let (action, log_probability) = (
                    &self.rollout.actions[index * actions..][..actions],
                    self.rollout.log_probabilities[index],
                );
                let sample = Sample { index, action, log_probability, advantage: advantages[place] };
                loss(sample, &row[..width], &mut gradient[..width])
            })?;
        }
        Ok((steps.means(), steps.mean(value_loss)))
    }

    /// One step of the actor up the mean of A log π with the entropy bonus, and `value_steps` of the
    /// critic. Each is on the whole rollout.
    pub(crate) fn one_policy_step(
        &self,
        actor: &mut dyn Network,
        critic: Option<&mut dyn Network>,
        value_steps: usize,
    ) -> Result<Metrics> {
        let (entropy_bonus, whole) = (self.entropy_bonus(), self.indices());
        let loss = |sample: Sample, row: &[f32], gradient: &mut [f32]| {
            let mut metrics = [0.0; 2];
            self.distribution.differentiate(row, sample.action, gradient, |density| {
                metrics = [-sample.advantage * density.log_probability, density.entropy];
                Density { log_probability: -sample.advantage, entropy: -entropy_bonus }
            });
            metrics
        };
        let ([policy_loss, entropy], value_loss) =
            self.train((actor, repeat_n(&whole[..], 1)), (critic, repeat_n(&whole[..], value_steps)), loss)?;
        Ok(vec![("policy_loss", policy_loss), ("value_loss", value_loss), ("entropy", entropy)])
    }

    /// A step on each batch. Returns the mean loss.
    pub(super) fn train_critic<'b>(
        &self,
        critic: &mut dyn Network,
        batches: impl Iterator<Item = &'b [u32]>,
    ) -> Result<f32> {
        let (settings, learning) = (&self.config.on_policy, &self.config.learning);
        let rate = settings.value_learning_rate.unwrap_or(learning.learning_rate);
        let learning_rate = learning.learning_rate_schedule.at(rate, self.progress);
        let optimizer = OptimizerSettings { learning_rate, ..self.config.optimizer(self.progress) };
        let mut steps = GradientSteps::new(&self.rollout.observations, critic, optimizer);
        for batch in batches {
            steps.take(batch, |place, row, gradient| {
                [self.value_loss(batch[place] as usize, row[0], &mut gradient[0])]
            })?;
        }
        Ok(steps.means()[0])
    }

    /// Of one sample. Also writes its slope.
    #[inline]
    fn value_loss(&self, index: usize, value: f32, grad: &mut f32) -> f32 {
        let settings = &self.config.on_policy;
        let (weight, clip) = (settings.value_coefficient as f32, settings.value_clip.map(|clip| clip as f32));
        let (old, target) = (self.values[index], self.targets[index]);
        let clipped = clip.map_or(value, |clip| value.max(old - clip).min(old + clip));
        let [plain, limited] = [value, clipped].map(|value| (value - target) * (value - target));
        *grad = if limited > plain { 0.0 } else { 2.0 * weight * (value - target) };
        weight * plain.max(limited)
    }
}

fn normalizer_of(values: &[f32]) -> Normalizer {
    let mut moments = Moments::new(1);
    moments.add(values);
    moments.normalizer()
}

/// A row of `width` for each of these samples.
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
