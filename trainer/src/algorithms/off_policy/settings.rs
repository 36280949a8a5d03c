//! The settings of the replay buffer and of target networks.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::settings::{Settings, count, ensure_setting, size};

const HEADING: &str = "Off-policy algorithms, such as DQN and SAC";
const MAX_RETURN_STEPS: usize = 1000;
const MAX_UPDATES_PER_STEP: f64 = 100.0;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = HEADING)]
pub(crate) struct OffPolicySettings {
    /// The steps that the replay buffer holds
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = count, hide_short_help = true)]
    pub buffer_size: u64,
    /// Steps with random actions, before learning starts
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count, hide_short_help = true)]
    pub warmup_steps: u64,
    /// Gradient steps for each environment step; may be a fraction
    #[arg(long, value_name = "X", default_value_t = 1.0, hide_short_help = true)]
    pub updates_per_step: f64,
    /// Environment steps between bursts of gradient steps
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count, hide_short_help = true)]
    pub train_every: u64,
    /// The length of n-step returns: the steps of real reward before a target network's value is used
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = size, hide_short_help = true)]
    pub n_step: usize,
}

impl OffPolicySettings {
    /// Returns how many gradient steps are due once `steps` are done.
    pub(super) fn updates(&self, steps: u64) -> u64 {
        let bursts = steps.saturating_sub(self.warmup_steps) / self.train_every;
        ((bursts * self.train_every) as f64 * self.updates_per_step) as u64
    }
}

impl Settings for OffPolicySettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.buffer_size > 0, "buffer_size", "must be at least 1");
        ensure_setting!(
            (1..=MAX_RETURN_STEPS).contains(&self.n_step),
            "n_step",
            "must be from 1 to {MAX_RETURN_STEPS}"
        );
        ensure_setting!(self.train_every > 0, "train_every", "must be at least 1");
        ensure_setting!(
            self.updates_per_step > 0.0 && self.updates_per_step <= MAX_UPDATES_PER_STEP,
            "updates_per_step",
            "must be positive, and at most {MAX_UPDATES_PER_STEP}"
        );
        Ok(())
    }
}

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = HEADING)]
pub(crate) struct SoftUpdates {
    /// The rate of soft updates: the share of the way to its online network that a target network moves each time
    #[arg(long, value_name = "X", default_value_t = 0.005, hide_short_help = true)]
    pub tau: f64,
}

impl Settings for SoftUpdates {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.tau > 0.0 && self.tau <= 1.0, "tau", "must be positive, and at most 1");
        Ok(())
    }
}

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = HEADING)]
pub(crate) struct PolicyDelay {
    /// The critics' updates for each update of the actor. TD3's default is 2, and its target networks wait too
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count, hide_short_help = true)]
    pub policy_delay: u64,
}

impl Settings for PolicyDelay {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.policy_delay > 0, "policy_delay", "must be at least 1");
        Ok(())
    }
}
