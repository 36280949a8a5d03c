//! The vanilla policy gradient: one step of the actor on each long rollout, and many of the critic.

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::on_policy::{
    self, ActorCritic, OnPolicy, OnPolicySettings, OnPolicyUpdate, RolloutBatch, policy_gradient_update,
};
use super::{AlgorithmEntry, CriticRate, Metrics};
use crate::settings::{Group, Settings, ensure_setting};

const MAX_VALUE_STEPS: usize = 1000;

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "vpg",
    presets: include_str!("../../presets/vpg.toml"),
    settings: &[Group::of::<OnPolicySettings>(), Group::of::<CriticRate>(), Group::of::<Vpg>()],
    build: |context| OnPolicy::start(context.config.settings::<Vpg>().clone(), context),
    find_idle: |config, spec, idle| on_policy::find_idle(config, spec, Vpg::CAN_SHARE_NETWORK, idle),
    supports_memory: false,
    supports_hooks: false,
    ..on_policy::FAMILY
};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "VPG")]
struct Vpg {
    /// The critic's gradient steps on each rollout
    #[arg(long, value_name = "N", default_value_t = 20, hide_short_help = true)]
    value_steps: usize,
}

impl Settings for Vpg {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            (1..=MAX_VALUE_STEPS).contains(&self.value_steps),
            "value_steps",
            "must be from 1 to {MAX_VALUE_STEPS}"
        );
        Ok(())
    }
}

impl OnPolicyUpdate for Vpg {
    const CAN_SHARE_NETWORK: bool = false;

    type State = ();

    fn initial_state(&self) {}

    fn update(
        &self,
        (): &mut (),
        batch: &RolloutBatch,
        networks: &mut ActorCritic,
        _: &mut Pcg64,
    ) -> Result<Metrics> {
        policy_gradient_update(batch, networks, self.value_steps)
    }
}
