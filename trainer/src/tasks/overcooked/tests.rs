//! Overcooked's settings and its network.

use simulator::internal::{Setup, Task};
use simulator::tasks::overcooked::{IDS, View};
use simulator::{Image, Spec};

use super::*;
use crate::config::testing::{assert_are_valid_presets, assert_is_idle_only_in, spec_of};
use crate::nn::conv_tests::Case;
use crate::tasks::REGISTRY;

fn kitchen(view: View) -> Spec {
    let mut setup = Setup::default();
    setup.tasks.overcooked.encoding = Some(view);
    Task::native(IDS[0], setup).unwrap().spec().clone()
}

#[test]
fn every_preset_is_a_valid_config() {
    assert_are_valid_presets(
        &REGISTRY.schema,
        Overcooked.presets(),
        &[View::Features, View::Grid].map(kitchen),
    );
}

#[test]
fn a_setting_is_idle_exactly_where_it_cannot_apply() {
    let kitchen = &kitchen(View::Features);
    let pole = &spec_of("CartPole-v1");
    for (setting, idle, applies) in [
        ("envs=4", (kitchen, "algo=bc"), (kitchen, "")),
        ("shaping_horizon=0.2", (pole, ""), (kitchen, "")),
        ("partner_ramp=0.5", (kitchen, ""), (kitchen, "partner=random")),
    ] {
        assert_is_idle_only_in(&REGISTRY.schema, setting, idle, applies);
    }
}

#[test]
fn the_grids_network_agrees_with_autograd_and_with_its_export() {
    let case =
        Case::new(&ARCHITECTURES[0], "activation=leaky-relu", Image::new(5, 4, 6).with_brightest(3), 1, 6);
    case.check_against_autograd();
    case.check_export();
}
