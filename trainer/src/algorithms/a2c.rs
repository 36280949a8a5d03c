//! Advantage actor-critic (Mnih and others, 2016): one step of each network on each short rollout.

use anyhow::Result;
use rand_pcg::Pcg64;

use super::on_policy::{
    self, ActorCritic, OnPolicy, OnPolicySettings, OnPolicyUpdate, RolloutBatch, policy_gradient_update,
};
use super::{AlgorithmEntry, CriticRate, Metrics};
use crate::settings::Group;

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "a2c",
    presets: include_str!("../../presets/a2c.toml"),
    settings: &[Group::of::<OnPolicySettings>(), Group::of::<CriticRate>()],
    build: |context| OnPolicy::start(A2c, context),
    find_idle: |config, spec, idle| {
        on_policy::find_idle(config, spec, A2c::CAN_SHARE_NETWORK, idle);
        if !config.models.settings.is_recurrent() {
            idle.add(&["value_clip"], "in a2c, which takes one step on each rollout: leave it out");
        }
    },
    ..on_policy::FAMILY
};

pub(super) struct A2c;

impl OnPolicyUpdate for A2c {
    type State = ();

    fn initial_state(&self) {}

    fn update(
        &self,
        (): &mut (),
        batch: &RolloutBatch,
        networks: &mut ActorCritic,
        _: &mut Pcg64,
    ) -> Result<Metrics> {
        policy_gradient_update(batch, networks, 1)
    }
}
