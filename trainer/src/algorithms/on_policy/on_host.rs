//! An update on the native engine, which takes each loss one sample at a time.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;

use super::batch::{Means, Plan};
use super::gae::advantages;
use super::losses::ValueLoss;
use super::settings::AdvantageNormalization;
use super::{ActorCritic, PolicyLoss, Rollout, RolloutBatch, Sample};
use crate::algorithms::gradient_steps::GradientSteps;
use crate::nn::distribution::{Distribution, mask_logits};
use crate::nn::{Module, Moments, Normalizer, Observations};

/// This many rows are inferred at a time, which bounds the memory that hidden layers take.
pub(super) const INFERENCE_BATCH: usize = 960;

/// What the critic made of a rollout before the update.
struct Estimates {
    /// V(s) for each observation.
    values: Vec<f32>,
    /// Â for each step.
    advantages: Vec<f32>,
    /// The critic's target for each step, which is V(s) + Â before any normalisation.
    returns: Vec<f32>,
}

impl Estimates {
    fn new(batch: &RolloutBatch, networks: &ActorCritic) -> Result<Self> {
        let RolloutBatch { settings, rollout, .. } = batch;
        let known = batch.known_values(networks);
        let critic = networks.critic.as_ref().unwrap_or(&networks.actor);
        let width = critic.model().outputs();
        let rest = infer(critic, &rollout.observations, known.len()..rollout.observations.len())?;
        let values: Vec<f32> =
            known.iter().chain(rest.iter().skip(width - 1).step_by(width)).copied().collect();

        let advantages_with = |lambda: f64| advantages(&batch.links(lambda), &values);
        let mut advantages = advantages_with(settings.gae_lambda);
        let mut returns = settings.value_lambda.map_or_else(|| advantages.clone(), advantages_with);
        returns.iter_mut().zip(&values).for_each(|(advantage, value)| *advantage += value);
        if settings.normalize_advantages == AdvantageNormalization::Rollout {
            let own: Vec<f32> = batch.indices().iter().map(|&index| advantages[index as usize]).collect();
            normalizer_of(&own).apply(&mut advantages);
        }
        Ok(Self { values, advantages, returns })
    }
}

/// Implements [`RolloutBatch::optimize`].
pub(super) fn optimize<const METRICS: usize>(
    batch: &RolloutBatch,
    networks: &mut ActorCritic,
    plan: &Plan,
    loss: &impl PolicyLoss<METRICS>,
) -> Result<Means<METRICS>> {
    let estimates = (plan.critic_passes > 0).then(|| Estimates::new(batch, networks)).transpose()?;
    let ActorCritic { actor, critic } = networks;
    let old_policy = plan.keeps_old_policy.then(|| policy_outputs(batch, actor)).transpose()?;
    let mut step_actor = || {
        optimize_actor(
            batch,
            actor,
            plan,
            estimates.as_ref(),
            old_policy.as_deref().unwrap_or_default(),
            loss,
        )
    };
    let (policy, value_loss) = match critic.as_mut().zip(estimates.as_ref()) {
        None => step_actor()?,
        Some((critic, estimates)) => {
            // The two share nothing, so each can have a core.
            let (actor, value_loss) =
                rayon::join(step_actor, || optimize_critic(batch, critic, plan, estimates));
            (actor?.0, value_loss?)
        }
    };
    let kl_from =
        |old: Vec<f32>| policy_outputs(batch, actor).map(|new| mean_kl(batch.distribution, &old, &new));
    Ok(Means { policy, value_loss, kl: old_policy.map(kl_from).transpose()? })
}

fn minibatches<'a>(plan: &Plan<'a>) -> impl Iterator<Item = &'a [u32]> {
    plan.epochs.iter().flat_map(|epoch| epoch.chunks(plan.minibatch_size))
}

/// Steps the actor, and returns the means of its metrics and of any value loss of its own.
fn optimize_actor<const METRICS: usize>(
    batch: &RolloutBatch,
    actor: &mut Module,
    plan: &Plan,
    estimates: Option<&Estimates>,
    old_policy: &[f32],
    loss: &impl PolicyLoss<METRICS>,
) -> Result<([f32; METRICS], f32)> {
    let Rollout { observations, actions, log_probabilities, .. } = batch.rollout;
    let [action_width, old_width] =
        [actions.len(), old_policy.len()].map(|length| length / log_probabilities.len());
    let width = batch.distribution.width();
    let value_loss = ValueLoss::new(batch.settings);
    let mut steps = GradientSteps::new(observations, actor, batch.actor_optimizer());
    let mut advantages = Vec::new();
    let mut masked = Vec::new();
    let mut total_value_loss = 0.0;
    for minibatch in minibatches(plan) {
        advantages.clear();
        let advantage_of = |&index: &u32| estimates.map_or(0.0, |known| known.advantages[index as usize]);
        advantages.extend(minibatch.iter().map(advantage_of));
        if batch.settings.normalize_advantages == AdvantageNormalization::Minibatch {
            normalizer_of(&advantages).apply(&mut advantages);
        }
        steps.take(minibatch, |place, outputs, gradient| {
            let index = minibatch[place] as usize;
            if let (Some(&value), Some(Estimates { values, returns, .. })) = (outputs.get(width), estimates) {
                total_value_loss += f64::from(value_loss.per_sample(
                    value,
                    values[index],
                    returns[index],
                    &mut gradient[width],
                ));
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
                action: &actions[index * action_width..][..action_width],
                old_log_probability: log_probabilities[index],
                advantage: advantages[place],
                old_outputs: &old_policy[index * old_width..][..old_width],
            };
            loss.per_sample(sample, &outputs[..width], &mut gradient[..width])
        })?;
    }
    Ok((steps.means(), steps.mean(total_value_loss)))
}

/// Steps a separate critic, and returns its mean loss.
fn optimize_critic(
    batch: &RolloutBatch,
    critic: &mut Module,
    plan: &Plan,
    estimates: &Estimates,
) -> Result<f32> {
    let Estimates { values, returns, .. } = estimates;
    let value_loss = ValueLoss::new(batch.settings);
    let mut steps = GradientSteps::new(&batch.rollout.observations, critic, batch.critic_optimizer());
    for minibatch in (0..plan.critic_passes).flat_map(|_| minibatches(plan)) {
        steps.take(minibatch, |place, outputs, gradient| {
            let index = minibatch[place] as usize;
            [value_loss.per_sample(outputs[0], values[index], returns[index], &mut gradient[0])]
        })?;
    }
    Ok(steps.means()[0])
}

/// Returns the parameters of the policy's distribution for each step, with any mask applied.
fn policy_outputs(batch: &RolloutBatch, actor: &Module) -> Result<Vec<f32>> {
    let Rollout { observations, steps, .. } = batch.rollout;
    let width = batch.distribution.width();
    let stride = actor.model().outputs();
    let mut rows = infer(actor, observations, 0..steps.len())?;
    for sample in 0..steps.len() {
        rows.copy_within(sample * stride..sample * stride + width, sample * width);
        mask_logits(&mut rows[sample * width..], observations.row(sample).masks);
    }
    rows.truncate(steps.len() * width);
    Ok(rows)
}

/// Returns the mean of KL(π_old ‖ π) over the samples.
fn mean_kl(distribution: &Distribution, old_policy: &[f32], policy: &[f32]) -> f32 {
    let width = distribution.width();
    let mut unused_gradient = vec![0.0; width];
    let pairs = old_policy.chunks(width).zip(policy.chunks(width));
    let total: f64 =
        pairs.map(|(old, new)| f64::from(distribution.divergence(old, new, 0.0, &mut unused_gradient))).sum();
    (total / (policy.len() / width) as f64) as f32
}

fn normalizer_of(values: &[f32]) -> Normalizer {
    let mut moments = Moments::new(1);
    moments.add(values);
    moments.normalizer()
}

/// Returns a row of outputs for each of these samples.
fn infer(network: &Module, observations: &Observations, samples: Range<usize>) -> Result<Vec<f32>> {
    let width = network.model().outputs();
    let mut rows = vec![0.0; samples.len() * width];
    rows.par_chunks_mut(INFERENCE_BATCH * width).enumerate().try_for_each(|(batch, rows)| {
        let first = samples.start + batch * INFERENCE_BATCH;
        network.infer(observations.rows(first..first + rows.len() / width), rows)
    })?;
    Ok(rows)
}
