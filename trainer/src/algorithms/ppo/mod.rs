//! Proximal policy optimisation (Schulman and others, 2017), with each of the paper's objectives.
//!
//! The numbers of equations and sections are the paper's.

mod settings;
#[cfg(test)]
mod tests;

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
#[cfg(feature = "torch")]
use tch::Tensor;

use super::on_policy::{
    self, ActorCritic, Means, OnPolicy, OnPolicySettings, OnPolicyUpdate, Plan, PolicyLoss, RolloutBatch,
    Sample,
};
use super::{AlgorithmEntry, CriticRate, Metrics, Minibatches};
use crate::nn::distribution::{Density, Distribution};
#[cfg(feature = "torch")]
use crate::nn::torch::Computed;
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

        // Fix the objective for this update.
        let objective = Objective {
            distribution: batch.distribution,
            epsilon: match settings.surrogate_objective {
                Surrogate::Clipping => settings.clip_schedule.at(settings.clip_range, batch.progress()),
                _ => f32::INFINITY,
            },
            beta: settings.has_kl_penalty().then_some(adaptive.beta as f32),
            entropy_coefficient: batch.entropy_coefficient(),
        };

        // Compute the advantage estimates Â (equations 11 and 12). Then optimise the objective, and the value loss
        // c₁ (V(s) − R)², for K epochs of minibatches (equation 9). Only the KL penalty needs the whole of π_old.
        let epochs: Vec<_> = (0..settings.epochs).map(|_| batch.shuffled(rng)).collect();
        let plan = Plan {
            epochs: &epochs,
            minibatch_size: self.minibatch_size,
            critic_passes: 1,
            keeps_old_policy: settings.has_kl_penalty(),
        };
        let batch = &batch.with_actor_rate(RATE_FACTOR.powi(-adaptive.rate_cuts));
        let Means { policy: [policy_loss, entropy, approx_kl, clip_fraction], value_loss, kl } =
            batch.optimize(networks, &plan, &objective)?;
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

        // Adapt β to how far the policy has moved (section 4).
        if let Some(kl) = kl {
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
    /// The coefficient of the KL penalty, if the objective has one.
    beta: Option<f32>,
    entropy_coefficient: f32,
}

/// The metrics are the loss without the entropy bonus, the entropy, an estimate of the divergence, and whether r was clipped.
impl PolicyLoss<4> for Objective<'_> {
    fn per_sample(&self, sample: Sample, outputs: &[f32], gradient: &mut [f32]) -> [f32; 4] {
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
        if let Some(beta) = self.beta {
            metrics[0] += beta * self.distribution.divergence(sample.old_outputs, outputs, beta, gradient);
        }
        metrics
    }

    #[cfg(feature = "torch")]
    fn on_tensors(&self, samples: &on_policy::Samples, outputs: &Tensor) -> Computed<(Tensor, [Tensor; 4])> {
        let Density { log_probability, entropy } = self.distribution.densities(outputs, &samples.actions)?;
        let log_ratio = log_probability.f_sub(&samples.old_log_probabilities)?;
        let ratio = log_ratio.f_exp()?;
        let clipped_ratio = ratio.f_clamp(f64::from(1.0 - self.epsilon), f64::from(1.0 + self.epsilon))?;
        let surrogate =
            ratio.f_mul(&samples.advantages)?.f_minimum(&clipped_ratio.f_mul(&samples.advantages)?)?;
        let mut policy_loss = surrogate.f_neg()?;
        if let Some(beta) = self.beta {
            let kl = self.distribution.divergences(&samples.old_outputs, outputs)?;
            policy_loss = policy_loss.f_add(&kl.f_mul_scalar(f64::from(beta))?)?;
        }
        let loss = policy_loss.f_sub(&entropy.f_mul_scalar(f64::from(self.entropy_coefficient))?)?;
        let approx_kl = ratio.f_sub_scalar(1.0)?.f_sub(&log_ratio)?;
        let is_clipped = clipped_ratio.f_ne_tensor(&ratio)?.f_to_kind(tch::Kind::Float)?;
        Ok((loss, [policy_loss, entropy, approx_kl, is_clipped]))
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
