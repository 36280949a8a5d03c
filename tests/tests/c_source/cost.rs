//! Holds exported source to its budgets of instructions, flash and RAM.

use end_to_end::chip::{self, WIDTHS};
use end_to_end::cost::{float_loop_instructions, load};
use end_to_end::repository;
use end_to_end::source::{Footprint, Platform, instructions};
use policy_toolchain::internal::CHIPS;
use policy_toolchain::{Activation, PolicyFile};

/// ESP-IDF and most releases build with the first, and Arduino and Zephyr with the second.
const OPTIMISATIONS: [&str; 2] = ["-O2", "-Os"];

#[test]
fn a_whole_act_is_within_its_budget_on_each_core_at_both_widths() {
    let widths = chip::NETWORKS[0];
    let files = WIDTHS.map(|weights| load(&chip::network(widths, Activation::Relu, weights)));
    for core in CHIPS.iter().map(|chip| chip.name).chain(["esp32"]) {
        let platform = Platform::named(core);
        let counts =
            OPTIMISATIONS.map(|flag| files.each_ref().map(|file| instructions(&platform, file, flag)));
        let budget = match core {
            "esp32" => 20_000,
            "cortex-m4" => 10_500.min(float_loop_instructions(&platform, &widths) * 6 / 10),
            _ => float_loop_instructions(&platform, &widths) * 6 / 10,
        };
        // No core does more than eight of the 4,864 products in one instruction.
        assert!(
            counts.as_flattened().iter().all(|count| (608..budget).contains(count)),
            "{core}: {counts:?} of {budget}"
        );
    }
}

#[test]
fn the_lander_adds_little_to_a_program() {
    let lander = PolicyFile::read(repository("models/LunarLander-v2.policy")).unwrap();
    for flag in OPTIMISATIONS {
        let footprint = Footprint::of(&lander, flag);
        assert!(footprint.code <= 2048 && footprint.ram <= 400, "{flag}: {footprint:?}");
    }
}
