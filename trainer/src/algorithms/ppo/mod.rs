//! Proximal policy optimisation (Schulman and others, 2017), with each of the paper's objectives.
//!
//! The numbers of equations and sections are the paper's.

mod settings;
#[cfg(test)]
mod tests;

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::on_policy::{self, ActorCritic, OnPolicy, OnPolicySettings, OnPolicyUpdate, RolloutBatch, Sample};
use super::{AlgorithmEntry, CriticRate, Metrics, Minibatches};
use crate::nn::distribution::{Density, Distribution};
use crate::settings::{Group, name_of};
use settings::{PpoSettings, Surrogate};

/// β stays as it is while the divergence is within this factor of its target.
const KL_TOLERANCE: f64 = 1.5;
/// β is kept within these bounds, as halving and doubling could not bring it back from zero or infinity.
const BETA_BOUNDS: [f64; 2] = [1.0 / (1u64 << 30) as f64, (1u64 << 30) as f64];

/// The learning rate changes by this factor after an update whose divergence is outside the tolerance.
const RATE_FACTOR: f32 = 1.25;
const MAX_RATE_CUTS: i32 = 20;

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "ppo",
    presets: include_str!("../../../presets/ppo.toml"),
    settings: &[
        Group::of::<Minibatches>(),
        Group::of::<OnPolicySettings>(),
        Group::of::<CriticRate>(),
        Group::of::<PpoSettings>(),
    ],
    build: |context| {
        let settings = context.config.settings::<PpoSettings>().clone();
        let minibatch_size = context.config.settings::<Minibatches>().batch_size;
        OnPolicy::start(Ppo { settings, minibatch_size }, context)
    },
    find_idle: |config, spec, idle| {
        config.settings::<PpoSettings>().find_idle(idle);
        on_policy::find_idle(config, spec, Ppo::CAN_SHARE_NETWORK, idle);
    },
    curve_label: |config| Some(name_of(&config.settings::<PpoSettings>().surrogate_objective)),
    counts_for_run: settings::counts_for_run,
    ..on_policy::FAMILY
};

struct Ppo {
    settings: PpoSettings,
    minibatch_size: usize,
}

/// What PPO adapts to the KL divergence from one update to the next.
#[derive(Serialize, Deserialize)]
struct Adaptive {
    /// The coefficient of the KL penalty.
    #[serde(rename = "kl_coefficient")]
    beta: f64,
    /// The actor's learning rate has been divided by [`RATE_FACTOR`] this many times.
    #[serde(default)]
    rate_cuts: i32,
}

impl OnPolicyUpdate for Ppo {
    type State = Adaptive;

    /// Algorithm 1, after the rollout has been collected with π_old.
    fn update(
        &self,
        adaptive: &mut Adaptive,
        batch: &RolloutBatch,
        networks: &mut ActorCritic,
        rng: &mut Pcg64,
    ) -> Result<Metrics> {
        let settings = &self.settings;

        // Compute the advantage estimates Â and the critic's targets (equations 11 and 12).
        let estimates = batch.estimate_advantages(networks)?;

        // Fix the objective for this update. Only the KL penalty needs the whole of π_old.
        let old_policy = settings.has_kl_penalty().then(|| batch.policy_outputs(networks)).transpose()?;
        let objective = Objective {
            distribution: batch.distribution,
            epsilon: match settings.surrogate_objective {
                Surrogate::Clipping => settings.clip_schedule.at(settings.clip_range, batch.progress()),
                _ => f32::INFINITY,
            },
            beta: adaptive.beta as f32,
            old_policy: old_policy.as_deref(),
            entropy_coefficient: batch.entropy_coefficient(),
        };

        // Optimise it, and the value loss c₁ (V(s) − R)², for K epochs of minibatches (equation 9).
        let epochs: Vec<_> = (0..settings.epochs).map(|_| batch.shuffled(rng)).collect();
        let minibatches = || epochs.iter().flat_map(|epoch| epoch.chunks(self.minibatch_size));
        let for_actor_and_critic = [minibatches(), minibatches()];
        let batch = &batch.with_actor_rate(RATE_FACTOR.powi(-adaptive.rate_cuts));
        let ([policy_loss, entropy, approx_kl, clip_fraction], value_loss) =
            batch.optimize(networks, &estimates, for_actor_and_critic, |sample, outputs, gradient| {
                objective.policy_loss(sample, outputs, gradient)
            })?;
        let mut metrics = vec![
            ("policy_loss", policy_loss),
            ("value_loss", value_loss),
            ("entropy", entropy),
            ("approx_kl", approx_kl),
            ("clip_fraction", clip_fraction),
        ];

        if let Some(target) = settings.learning_rate_kl {
            metrics.push(("learning_rate", batch.actor_optimizer().learning_rate));
            adaptive.adapt_rate(approx_kl.into(), target);
        }

        // Measure how far the policy has moved, and adapt β to that (section 4).
        if let Some(old_policy) = old_policy {
            let kl = mean_kl(batch.distribution, &old_policy, &batch.policy_outputs(networks)?);
            metrics.extend([("kl", kl), ("kl_coefficient", adaptive.beta as f32)]);
            if settings.surrogate_objective == Surrogate::KlPenalty {
                adaptive.adapt_beta(kl.into(), settings.kl_target);
            }
        }
        Ok(metrics)
    }

    fn initial_state(&self) -> Adaptive {
        Adaptive { beta: self.settings.kl_coefficient, rate_cuts: 0 }
    }

    fn minibatch_size(&self) -> Option<usize> {
        Some(self.minibatch_size)
    }

    fn floats_per_sample(&self, policy_outputs: usize) -> usize {
        self.settings.epochs + if self.settings.has_kl_penalty() { 2 * policy_outputs } else { 0 }
    }
}

/// The policy's loss is −min(r Â, clip(r, 1 − ε, 1 + ε) Â) + β KL(π_old ‖ π) − c₂ S[π].
struct Objective<'a> {
    distribution: &'a Distribution,
    /// An objective that does not clip has an infinite ε.
    epsilon: f32,
    beta: f32,
    /// The outputs of π_old for every sample, if the objective has a KL penalty.
    old_policy: Option<&'a [f32]>,
    entropy_coefficient: f32,
}

impl Objective<'_> {
    /// Writes one sample's gradient at the actor's outputs.
    ///
    /// Returns the loss without the entropy bonus, the entropy, an estimate of the divergence, and whether r was clipped.
    fn policy_loss(&self, sample: Sample, outputs: &[f32], gradient: &mut [f32]) -> [f32; 4] {
        let advantage = sample.advantage;
        let mut metrics = [0.0; 4];
        self.distribution.differentiate(outputs, sample.action, gradient, |density| {
            // The probability ratio is r = π(a|s) / π_old(a|s).
            let log_ratio = density.log_probability - sample.old_log_probability;
            let ratio = log_ratio.exp();

            // The clipped surrogate objective is the lower of two terms (equation 7).
            let clipped_ratio = ratio.clamp(1.0 - self.epsilon, 1.0 + self.epsilon);
            let unclipped = ratio * advantage;
            let surrogate = unclipped.min(clipped_ratio * advantage);
            metrics =
                [-surrogate, density.entropy, ratio - 1.0 - log_ratio, f32::from(clipped_ratio != ratio)];

            // The derivative of r Â by log π is r Â itself, and that of the clipped term is zero.
            let by_log_probability = if surrogate < unclipped { 0.0 } else { -unclipped };
            Density { log_probability: by_log_probability, entropy: -self.entropy_coefficient }
        });

        // The KL penalty adds its own loss and gradient (equation 8).
        if let Some(old_policy) = self.old_policy {
            let old_outputs = &old_policy[sample.index * outputs.len()..][..outputs.len()];
            metrics[0] += self.beta * self.distribution.divergence(old_outputs, outputs, self.beta, gradient);
        }
        metrics
    }
}

impl Adaptive {
    /// The rate never rises above its schedule, so it still falls to zero at the end of a run.
    fn adapt_rate(&mut self, kl: f64, target: f64) {
        let change = i32::from(kl > target * KL_TOLERANCE) - i32::from(kl < target / KL_TOLERANCE);
        self.rate_cuts = self.rate_cuts.saturating_add(change).clamp(0, MAX_RATE_CUTS);
    }

    fn adapt_beta(&mut self, kl: f64, target: f64) {
        if kl < target / KL_TOLERANCE {
            self.beta = (self.beta / 2.0).max(BETA_BOUNDS[0]);
        } else if kl > target * KL_TOLERANCE {
            self.beta = (self.beta * 2.0).min(BETA_BOUNDS[1]);
        }
    }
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
