//! SAC's own settings.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use simulator::Spec;

use crate::algorithms::AlgorithmConfig;
use crate::algorithms::entry::has_discrete_actions;
use crate::settings::{IdleSettings, Settings, ensure_setting};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "SAC")]
pub(super) struct SacSettings {
    /// The first value of the temperature, which is the coefficient of the entropy
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub initial_temperature: f64,
    /// Whether the temperature is learned, to keep the entropy at its target
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true, hide_short_help = true)]
    pub learn_temperature: bool,
    /// The target entropy for discrete actions, as a share of a uniform choice's entropy
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub entropy_share: f64,
    /// The target entropy for each continuous action, with the action scaled to ±1
    #[arg(long, value_name = "X", default_value_t = -1.0, allow_negative_numbers = true, hide_short_help = true)]
    pub target_entropy: f64,
}

impl Settings for SacSettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            (self.initial_temperature as f32).ln().is_finite(),
            "initial_temperature",
            "must be positive and finite"
        );
        ensure_setting!(
            self.target_entropy.is_finite() && self.target_entropy < std::f64::consts::LN_2,
            "target_entropy",
            "must be finite, and below the 0.693 of a uniform draw"
        );
        ensure_setting!(
            (0.0..1.0).contains(&self.entropy_share),
            "entropy_share",
            "must be at least 0, and below 1"
        );
        Ok(())
    }
}

pub(super) fn find_idle(config: &AlgorithmConfig, spec: &Spec, idle: &mut IdleSettings) {
    let id = &spec.id;
    if has_discrete_actions(spec) {
        idle.add(
            &["target_entropy"],
            &format!("for the discrete actions of {id}: leave it out, or set `entropy_share`"),
        );
    } else {
        idle.add(
            &["entropy_share"],
            &format!("for the continuous actions of {id}: leave it out, or set `target_entropy`"),
        );
        idle.add(&["sample_actions"], "for a continuous policy of sac, which stores no noise: leave it out");
    }
    if config.is_fine_tuning {
        idle.add(
            &["initial_temperature"],
            "with `init_from`, which brings the value that it has learned: leave it out",
        );
    }
    if !config.settings::<SacSettings>().learn_temperature {
        let reason = "while `learn_temperature` is false: leave it out, or set that to true";
        idle.add(&["target_entropy", "entropy_share"], reason);
    }
}
