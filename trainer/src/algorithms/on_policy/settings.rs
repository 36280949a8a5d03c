//! The settings of rollouts, advantages and critics.

use anyhow::Result;
use clap::ArgAction::Set;
use serde::{Deserialize, Serialize};

use crate::settings::{DefinesNetwork, Schedule, Settings, ensure_setting, size};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "On-policy algorithms, such as PPO")]
pub(crate) struct OnPolicySettings {
    /// Steps of each environment between updates
    #[arg(long, visible_alias = "horizon", value_name = "N", default_value_t = 256, hide_short_help = true)]
    #[arg(alias = "n-steps", value_parser = size)]
    pub rollout_steps: usize,
    /// With --memory, the length of the sequences for backpropagation through time
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = size, hide_short_help = true)]
    pub sequence_steps: usize,
    /// GAE's lambda: 0 relies on the critic alone, and 1 on the rewards alone
    #[arg(long, visible_alias = "lambd", value_name = "X", default_value_t = 0.95, hide_short_help = true)]
    pub gae_lambda: f64,
    /// Which advantages are normalised together
    #[arg(long, default_value = "rollout", hide_short_help = true)]
    pub normalize_advantages: AdvantageNormalization,
    /// Scale rewards by the running standard deviation of the discounted return
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = true, hide_short_help = true)]
    pub normalize_rewards: bool,
    /// The coefficient of the entropy bonus. Entropy is summed over the actions
    #[arg(long, visible_alias = "ent-coef", value_name = "X", default_value_t = 0.0, hide_short_help = true)]
    pub entropy_bonus: f64,
    /// How the entropy bonus changes over the run
    #[arg(long, default_value = "none", hide_short_help = true)]
    pub entropy_schedule: Schedule,
    /// The standard deviation that continuous actions start with; with gSDE, that of each noise weight
    #[arg(long, value_name = "X", default_value_t = 1.0, hide_short_help = true)]
    pub initial_deviation: f64,
    /// Use generalised state-dependent exploration (gSDE) for continuous actions
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = false, hide_short_help = true)]
    #[arg(add = DefinesNetwork)]
    pub gsde: bool,
    /// Give the critic convolutions of its own, as VPG's always has
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = false, hide_short_help = true)]
    #[arg(add = DefinesNetwork)]
    pub separate_critic: bool,
    /// The coefficient of the value loss
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub value_coefficient: f64,
    /// Clip the value loss, as PPO clips its objective, at this distance from the old value [default: no clipping]
    #[arg(long, value_name = "X", hide_short_help = true)]
    pub value_clip: Option<f64>,
    /// The lambda of the critic's targets; 1 makes them discounted returns [default: --gae-lambda]
    #[arg(long, value_name = "X", hide_short_help = true)]
    pub value_lambda: Option<f64>,
}

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AdvantageNormalization {
    None,
    Rollout,
    Minibatch,
}

impl Settings for OnPolicySettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.sequence_steps > 0, "sequence_steps", "must be at least 1");
        ensure_setting!(self.entropy_bonus.is_finite(), "entropy_bonus", "must be finite");
        for (key, lambda) in [("gae_lambda", Some(self.gae_lambda)), ("value_lambda", self.value_lambda)] {
            ensure_setting!(
                lambda.is_none_or(|lambda| (0.0..=1.0).contains(&lambda)),
                key,
                "must be from 0 to 1"
            );
        }
        for (key, value) in [
            ("initial_deviation", Some(self.initial_deviation)),
            ("value_coefficient", Some(self.value_coefficient)),
            ("value_clip", self.value_clip),
        ] {
            ensure_setting!(
                value.is_none_or(|value| value > 0.0 && value.is_finite()),
                key,
                "must be positive and finite"
            );
        }
        Ok(())
    }
}
