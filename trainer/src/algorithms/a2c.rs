//! Advantage actor-critic (Mnih and others, 2016): one step of each network on each short rollout.

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::Metrics;
use super::on_policy::{OnPolicyUpdate, RolloutBatch};
use crate::config::Config;
use crate::engine::Network;

#[derive(Serialize, Deserialize)]
pub(super) struct A2c;

impl OnPolicyUpdate for A2c {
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
        rollout_batch.one_policy_step(actor, critic, 1)
    }
}
