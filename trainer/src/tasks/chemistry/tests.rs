//! Chemistry's settings.

use super::*;
use crate::config::testing::{assert_are_valid_presets, assert_is_idle_only_in, spec_of};
use crate::tasks::REGISTRY;

#[test]
fn every_preset_is_a_valid_config() {
    assert_are_valid_presets(&REGISTRY.schema, Chemistry.presets(), &[spec_of(ID)]);
}

#[test]
fn a_setting_is_idle_exactly_where_it_cannot_apply() {
    let world = &spec_of(ID);
    let pole = &spec_of("CartPole-v1");
    for (setting, idle, applies) in [
        ("clip_rewards=true", (world, ""), (pole, "")),
        ("evaluate_every=100", (world, ""), (world, "algo=ppo")),
        ("significance=0.1", (world, "grader_model=full"), (world, "")),
        ("node_network=gru", (world, "grader_model=mlp"), (world, "grader_model=oracle")),
        ("observation_noise=0.1", (world, "algo=ppo"), (pole, "")),
    ] {
        assert_is_idle_only_in(&REGISTRY.schema, setting, idle, applies);
    }
}
