//! The vanilla policy gradient: one step of the actor on each long rollout, and many of the critic.

use anyhow::{Result, ensure};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::Metrics;
use super::on_policy::{OnPolicyUpdate, RolloutBatch};
use crate::config::Config;
use crate::engine::Network;

const MAX_VALUE_STEPS: usize = 1000;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "VPG")]
#[group(id = "vpg")]
pub(crate) struct Settings {
    /// The critic's steps on each rollout
    #[arg(long, value_name = "N", default_value_t = 20, hide_short_help = true)]
    value_steps: usize,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            (1..=MAX_VALUE_STEPS).contains(&self.value_steps),
            "`value_steps` must be from 1 to {MAX_VALUE_STEPS}"
        );
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Vpg;

impl OnPolicyUpdate for Vpg {
    const CAN_SHARE: bool = false;

    fn new(_: &Config) -> Self {
        Self
    }

    fn update(
        &mut self,
        rollout_batch: &RolloutBatch,
        actor: &mut dyn Network,
        critic: Option<&mut dyn Network>,
        _: &mut Pcg64,
    ) -> Result<Metrics> {
        rollout_batch.one_policy_step(actor, critic, rollout_batch.config.vpg.value_steps)
    }
}
