use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "SAC")]
#[group(id = "sac")]
pub(crate) struct Settings {
    /// The share of the way to its critic that a target network moves in each update
    #[arg(long, value_name = "X", default_value_t = 0.005, hide_short_help = true)]
    pub tau: f64,
    /// The weight that entropy starts with
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub initial_temperature: f64,
    /// Whether that weight is steered to keep the entropy at its target
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true, hide_short_help = true)]
    pub learn_temperature: bool,
    /// The target for discrete actions, as a share of a uniform choice's entropy
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub entropy_share: f64,
    /// The target for each continuous action, scaled to ±1
    #[arg(long, value_name = "X", default_value_t = -1.0, allow_negative_numbers = true, hide_short_help = true)]
    pub target_entropy: f64,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.tau > 0.0 && self.tau <= 1.0, "`tau` must be positive, and at most 1");
        ensure!(
            (self.initial_temperature as f32).ln().is_finite(),
            "`initial_temperature` must be positive and finite"
        );
        ensure!(
            self.target_entropy.is_finite() && self.target_entropy < std::f64::consts::LN_2,
            "`target_entropy` must be finite, and below the 0.693 of a uniform draw"
        );
        ensure!((0.0..1.0).contains(&self.entropy_share), "`entropy_share` must be at least 0, and below 1");
        Ok(())
    }
}
