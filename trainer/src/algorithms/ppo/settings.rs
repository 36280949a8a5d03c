//! PPO's own settings.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::algorithms::RunSize;
use crate::algorithms::entry::Counts;
use crate::settings::{IdleSettings, PerObjective, Schedule, Settings, ensure_setting, name_of};

const MAX_EPOCHS: usize = 100;
/// A rollout has the default's samples in a run that is long enough for this many updates, and is halved in a shorter one.
const UPDATES: u64 = 240;
const SAMPLES: [u64; 2] = [2048, 8192];
const MIN_ROLLOUT_STEPS: u64 = 128;
const EVALUATIONS: u64 = 20;
const MIN_STEPS_BETWEEN_EVALUATIONS: u64 = 50_000;
const MINIBATCHES: u64 = 8;
const BATCH_SIZES: [u64; 2] = [256, 1024];

/// Keeps the default's number of updates and of minibatches, as far as it can, when the steps or the copies are fewer.
pub(super) fn counts_for_run(RunSize { steps, envs, rollout_steps }: RunSize) -> Counts {
    let samples = 1 << (steps / UPDATES).clamp(SAMPLES[0], SAMPLES[1]).ilog2();
    let envs = envs.unwrap_or(samples / MIN_ROLLOUT_STEPS).max(1);
    let rollout_steps = rollout_steps.unwrap_or((samples / envs).max(MIN_ROLLOUT_STEPS));
    let batch_size = (envs.saturating_mul(rollout_steps) / MINIBATCHES).clamp(BATCH_SIZES[0], BATCH_SIZES[1]);
    vec![
        ("envs", envs),
        ("rollout_steps", rollout_steps),
        ("batch_size", batch_size),
        ("evaluate_every", (steps / EVALUATIONS).max(MIN_STEPS_BETWEEN_EVALUATIONS)),
    ]
}

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "PPO")]
pub(super) struct PpoSettings {
    /// Passes over each rollout
    #[arg(long, visible_alias = "num-epochs", value_name = "N", default_value_t = 8, hide_short_help = true)]
    pub epochs: usize,
    /// Lower the actor's learning rate while an update moves the policy by more than this KL divergence [default: never]
    #[arg(long, value_name = "X", hide_short_help = true)]
    pub learning_rate_kl: Option<f64>,
    /// The objective that keeps the new policy near the old one
    #[arg(long, value_name = "NAME", default_value = "clipping", hide_short_help = true)]
    pub surrogate_objective: Surrogate,
    /// The clipping objective's epsilon: how far an action's probability ratio may leave 1
    #[arg(long, visible_alias = "eps", value_name = "X", default_value_t = 0.2, hide_short_help = true)]
    #[arg(add = PerObjective)]
    pub clip_range: f64,
    /// How the clip range changes over the run
    #[arg(long, default_value = "none", hide_short_help = true, add = PerObjective)]
    pub clip_schedule: Schedule,
    /// The KL divergence in one update that kl-penalty adapts its coefficient to reach
    #[arg(long, value_name = "X", default_value_t = 0.01, hide_short_help = true, add = PerObjective)]
    pub kl_target: f64,
    /// The coefficient of the KL penalty in fixed-kl, and its first value in kl-penalty
    #[arg(long, value_name = "X", default_value_t = 1.0, hide_short_help = true, add = PerObjective)]
    pub kl_coefficient: f64,
}

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Surrogate {
    NoClippingPenalty,
    Clipping,
    KlPenalty,
    FixedKl,
}

impl Settings for PpoSettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!((1..=MAX_EPOCHS).contains(&self.epochs), "epochs", "must be from 1 to {MAX_EPOCHS}");
        ensure_setting!(self.clip_range > 0.0, "clip_range", "must be positive");
        ensure_setting!(
            self.learning_rate_kl.is_none_or(|kl| kl > 0.0),
            "learning_rate_kl",
            "must be positive"
        );
        ensure_setting!(self.kl_target > 0.0, "kl_target", "must be positive");
        ensure_setting!(
            self.kl_coefficient > 0.0 && self.kl_coefficient.is_finite(),
            "kl_coefficient",
            "must be positive and finite"
        );
        Ok(())
    }
}

impl PpoSettings {
    pub(super) fn has_kl_penalty(&self) -> bool {
        matches!(self.surrogate_objective, Surrogate::KlPenalty | Surrogate::FixedKl)
    }

    /// Records the settings that belong to the other objectives.
    pub(super) fn find_idle(&self, idle: &mut IdleSettings) {
        let objective = self.surrogate_objective;
        let reason = |wanted: &str| {
            format!("under {}: leave it out, or add --surrogate-objective {wanted}", name_of(&objective))
        };
        if objective != Surrogate::Clipping {
            idle.add(&["clip_range", "clip_schedule"], &reason("clipping"));
        }
        if objective != Surrogate::KlPenalty {
            idle.add(&["kl_target"], &reason("kl-penalty"));
        }
        if !self.has_kl_penalty() {
            idle.add(&["kl_coefficient"], &reason("kl-penalty or fixed-kl"));
        }
    }
}
