//! Proximal policy optimisation (Schulman and others, 2017), with each of the paper's objectives.

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::Metrics;
use super::on_policy::{OnPolicyUpdate, RolloutBatch, Sample};
use crate::config::{Config, Schedule};
use crate::distribution::{Density, Distribution};
use crate::engine::Network;

const MAX_EPOCHS: usize = 100;
/// The adaptive penalty stays as it is while the divergence is within this factor of its target.
const KL_TOLERANCE: f64 = 1.5;
/// It could not come back from zero or from infinity.
const KL_COEFFICIENTS: [f64; 2] = [1.0 / (1u64 << 30) as f64, (1u64 << 30) as f64];

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "PPO")]
#[group(id = "ppo")]
pub(crate) struct Settings {
    /// Passes over each rollout
    #[arg(long, visible_alias = "num-epochs", value_name = "N", default_value_t = 8, hide_short_help = true)]
    epochs: usize,
    /// What keeps the new policy near the old one
    #[arg(long, value_name = "NAME", default_value = "clipping", hide_short_help = true)]
    pub surrogate_objective: Surrogate,
    /// How far an action's probability ratio may leave 1
    #[arg(long, visible_alias = "eps", value_name = "X", default_value_t = 0.2, hide_short_help = true)]
    clip_range: f64,
    /// How that range changes over the run
    #[arg(long, default_value = "none", hide_short_help = true)]
    clip_schedule: Schedule,
    /// The divergence in one update that kl-penalty steers to
    #[arg(long, value_name = "X", default_value_t = 0.01, hide_short_help = true)]
    kl_target: f64,
    /// The weight of the divergence in fixed-kl, and its first weight in kl-penalty
    #[arg(long, value_name = "X", default_value_t = 1.0, hide_short_help = true)]
    kl_coefficient: f64,
}

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Surrogate {
    NoClippingPenalty,
    Clipping,
    KlPenalty,
    FixedKl,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!((1..=MAX_EPOCHS).contains(&self.epochs), "`epochs` must be from 1 to {MAX_EPOCHS}");
        ensure!(self.clip_range > 0.0, "`clip_range` must be positive");
        ensure!(self.kl_target > 0.0, "`kl_target` must be positive");
        ensure!(
            self.kl_coefficient > 0.0 && self.kl_coefficient.is_finite(),
            "`kl_coefficient` must be positive and finite"
        );
        Ok(())
    }

    fn is_penalized(&self) -> bool {
        matches!(self.surrogate_objective, Surrogate::KlPenalty | Surrogate::FixedKl)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ppo {
    kl_coefficient: f64,
}

impl Ppo {
    fn adapt(&mut self, divergence: f64, target: f64) {
        if divergence < target / KL_TOLERANCE {
            self.kl_coefficient = (self.kl_coefficient / 2.0).max(KL_COEFFICIENTS[0]);
        } else if divergence > target * KL_TOLERANCE {
            self.kl_coefficient = (self.kl_coefficient * 2.0).min(KL_COEFFICIENTS[1]);
        }
    }
}

impl OnPolicyUpdate for Ppo {
    fn new(config: &Config) -> Self {
        Self { kl_coefficient: config.ppo.kl_coefficient }
    }

    fn footprint(config: &Config, samples: usize, row: usize) -> (usize, usize) {
        let rows = if config.ppo.is_penalized() { 2 * row } else { 0 };
        (config.minibatches.batch_size.min(samples), config.ppo.epochs + rows)
    }

    fn update(
        &mut self,
        rollout_batch: &RolloutBatch,
        actor: &mut dyn Network,
        critic: Option<&mut dyn Network>,
        rng: &mut Pcg64,
    ) -> Result<Metrics> {
        let settings = &rollout_batch.config.ppo;
        let epochs: Vec<_> = (0..settings.epochs).map(|_| rollout_batch.shuffled(rng)).collect();
        let batches =
            || epochs.iter().flat_map(|epoch| epoch.chunks(rollout_batch.config.minibatches.batch_size));
        let old_rows = settings.is_penalized().then(|| rollout_batch.rows(actor)).transpose()?;
        let objective = Objective {
            distribution: rollout_batch.distribution,
            clip_range: match settings.surrogate_objective {
                Surrogate::Clipping => settings.clip_schedule.at(settings.clip_range, rollout_batch.progress),
                _ => f32::INFINITY,
            },
            penalty: old_rows.as_deref().map(|rows| (self.kl_coefficient as f32, rows)),
            entropy_bonus: rollout_batch.entropy_bonus(),
        };
        let ([policy_loss, entropy, approx_kl, clip_fraction], value_loss) =
            rollout_batch.train((actor, batches()), (critic, batches()), |sample, row, gradient| {
                objective.loss(sample, row, gradient)
            })?;
        let mut metrics = vec![
            ("policy_loss", policy_loss),
            ("value_loss", value_loss),
            ("entropy", entropy),
            ("approx_kl", approx_kl),
            ("clip_fraction", clip_fraction),
        ];
        if let Some(old_rows) = old_rows {
            let divergence =
                mean_divergence(rollout_batch.distribution, &old_rows, &rollout_batch.rows(actor)?);
            metrics.extend([("kl", divergence), ("kl_coefficient", self.kl_coefficient as f32)]);
            if settings.surrogate_objective == Surrogate::KlPenalty {
                self.adapt(divergence.into(), settings.kl_target);
            }
        }
        Ok(metrics)
    }
}

fn mean_divergence(distribution: &Distribution, old_rows: &[f32], rows: &[f32]) -> f32 {
    let (width, mut unused) = (distribution.width(), vec![0.0; distribution.width()]);
    let pairs = old_rows.chunks(width).zip(rows.chunks(width));
    let total: f64 =
        pairs.map(|(old, row)| f64::from(distribution.divergence(old, row, 0.0, &mut unused))).sum();
    (total / (rows.len() / width) as f64) as f32
}

/// The loss is -min(ρA, clip(ρ)A) + β KL(old ‖ new), less the entropy bonus.
struct Objective<'a> {
    distribution: &'a Distribution,
    clip_range: f32,
    /// β, and each sample's row before the update.
    penalty: Option<(f32, &'a [f32])>,
    entropy_bonus: f32,
}

impl Objective<'_> {
    /// Writes one sample's gradient. Returns its loss without the bonus, the entropy, an estimate of the
    /// divergence, and whether it was clipped.
    fn loss(&self, sample: Sample, row: &[f32], gradient: &mut [f32]) -> [f32; 4] {
        let (mut metrics, advantage) = ([0.0; 4], sample.advantage);
        self.distribution.differentiate(
            row,
            sample.action,
            gradient,
            |Density { log_probability, entropy }| {
                let log_ratio = log_probability - sample.log_probability;
                let ratio = log_ratio.exp();
                let clipped = ratio.clamp(1.0 - self.clip_range, 1.0 + self.clip_range);
                let surrogate = (ratio * advantage).min(clipped * advantage);
                metrics = [-surrogate, entropy, ratio - 1.0 - log_ratio, f32::from(clipped != ratio)];
                let grad = if surrogate < ratio * advantage { 0.0 } else { -ratio * advantage };
                Density { log_probability: grad, entropy: -self.entropy_bonus }
            },
        );
        if let Some((weight, old_rows)) = self.penalty {
            let old = &old_rows[sample.index * row.len()..][..row.len()];
            metrics[0] += weight * self.distribution.divergence(old, row, weight, gradient);
        }
        metrics
    }
}
