//! Tests what one `act` costs on each core, and how well that cost is predicted.

use end_to_end::chip::{self, WIDTHS};
use end_to_end::cost::{
    AnomalyDetector, counted_instructions, dense_widths, float_loop_instructions, layered_probe, load, probe,
    rp2040js_cycles, shipped, traced_cycles, traces,
};
use end_to_end::source::Platform;
use end_to_end::{Workshop, networks, pictures};
use policy_toolchain::internal::{CHIPS, Chip, DEFAULT_CHIP};
use policy_toolchain::{Activation, Cost, FloatPolicy, Head, PolicyFile, Weights};
use simulator::Field;

const STALE: &str = "if the runtime has changed, run `cargo xtask prices`";

fn random(count: u64) -> impl Iterator<Item = (String, PolicyFile)> {
    let graphs = (0..count).filter(|seed| seed % 10 >= 8).map(|seed| (format!("graph {seed}"), probe(seed)));
    (0..count).map(|seed| (format!("seed {seed}"), layered_probe(seed))).chain(graphs)
}

fn network(index: usize, activation: Activation, weights: Weights) -> PolicyFile {
    load(&chip::network(chip::NETWORKS[index], activation, weights))
}

fn is_within(share: f64, predicted: Option<u64>, measured: f64) -> bool {
    (predicted.unwrap() as f64 / measured - 1.0).abs() <= share
}

#[test]
fn each_core_is_within_its_budget_at_both_widths() {
    // Each pair is for the small network and the large one. The int8 pair comes first, and then the int16 one.
    let budgets = [
        ("cortex-m0", [[22_767, 286_024], [45_000, 560_000]]),
        ("cortex-m3", [[13_096, 171_187], [16_000, 200_000]]),
        ("cortex-m4", [[7_495, 88_898], [8_000, 95_000]]),
        ("cortex-m7", [[7_495, 88_898], [8_000, 95_000]]),
        ("cortex-m33", [[7_495, 88_898], [8_000, 95_000]]),
        ("cortex-m55", [[5_500, 45_000], [5_500, 45_000]]),
        ("riscv32", [[17_842, 238_244], [32_000, 420_000]]),
    ];
    let files = WIDTHS.map(|weights| [0, 1].map(|index| network(index, Activation::Relu, weights)));
    for chip in CHIPS {
        let (_, budgets) = budgets.iter().find(|(name, _)| *name == chip.name).unwrap();
        let cases = files.as_flattened().iter().zip(budgets.as_flattened());
        for ((file, &budget), products) in cases.zip([4_864, 72_704].repeat(2)) {
            // One instruction does at most 8 multiplications on the Cortex-M55, and 2 on the other cores.
            let least = products / if chip.name == "cortex-m55" { 8 } else { 2 };
            let count = counted_instructions(chip, file) as u32;
            assert!((least..=budget).contains(&count), "{count} on {}, with {budget} allowed", chip.name);
        }
    }
}

#[test]
fn a_smooth_activation_costs_at_most_a_fifth_more_than_relu() {
    for weights in WIDTHS {
        let count = |activation| counted_instructions(DEFAULT_CHIP, &network(0, activation, weights));
        for activation in [Activation::Tanh, Activation::Elu(1.0)] {
            let ratio = count(activation) / count(Activation::Relu);
            assert!((1.0..=1.2).contains(&ratio), "{ratio} for {activation:?} and {weights:?}");
        }
    }
}

#[test]
fn layer_norm_costs_at_most_a_fifth_more() {
    let build = |is_normalized: bool| {
        let actions = (0..12).map(|index| Field::continuous(&format!("joint_{index}"), "", -1.0, 1.0));
        let mut policy = FloatPolicy::new(networks::spec(48, actions.collect()), Head::Clip);
        for (seed, [inputs, outputs]) in (0..).zip([[48, 256], [256, 256], [256, 12]]) {
            let weights = networks::observations(outputs, inputs, seed)
                .concat()
                .iter()
                .map(|weight| weight / 8.0)
                .collect();
            let biases = vec![0.1; outputs];
            policy = match (outputs, is_normalized) {
                (12, _) => policy.dense(weights, biases, Activation::Identity),
                (_, false) => policy.dense(weights, biases, Activation::Relu),
                (_, true) => policy.dense(weights, biases.clone(), Activation::Identity).layer_norm(
                    vec![0.9; outputs],
                    biases,
                    1e-5,
                    Activation::Relu,
                ),
            };
        }
        policy
    };
    for weights in WIDTHS {
        let [plain, normalized] = [false, true].map(|is_normalized| {
            counted_instructions(DEFAULT_CHIP, &load(&networks::file(&build(is_normalized), weights)))
        });
        println!("{weights:?}: {normalized} instructions with LayerNorm, and {plain} without");
        assert!(normalized > plain && normalized <= 1.2 * plain, "{weights:?}: {normalized} against {plain}");
    }
}

#[test]
fn a_small_convolutional_policy_takes_about_two_instructions_for_each_product_at_both_widths() {
    for (name, sketch) in chip::small_convolutional_networks() {
        let (products, policy) = (sketch.products as f64, sketch.policy());
        let [narrow, wide] = WIDTHS
            .map(|weights| counted_instructions(DEFAULT_CHIP, &load(&pictures::file(&policy, weights))));
        // With 8 filters of 3x3 on one channel, a window has few products to pay for gathering it.
        let most = if name.starts_with("16x16x1") { 2.1 } else { 2.0 };
        assert!(
            (0.5..=most).contains(&(narrow / products)) && wide <= 1.25 * narrow,
            "{name}: {narrow}, {wide}"
        );
    }
}

#[test]
fn each_shipped_dense_policy_takes_under_half_of_a_float_loop() {
    let dense: Vec<_> =
        shipped().into_iter().filter_map(|(name, file)| Some((dense_widths(&file)?, name, file))).collect();
    assert!(dense.len() >= 13);
    for (widths, name, file) in dense {
        let (ours, floats) = (
            counted_instructions(DEFAULT_CHIP, &file),
            float_loop_instructions(&Platform::named(DEFAULT_CHIP.name), &widths),
        );
        assert!(2.0 * ours < floats.into(), "{name}: {ours} against {floats}");
    }
}

#[test]
fn the_anomaly_detector_takes_few_cycles_for_each_product() {
    let [narrow, wide] = WIDTHS.map(AnomalyDetector::new);
    assert_eq!(AnomalyDetector::products(), 264_192.0);
    assert!(wide.whole(DEFAULT_CHIP) <= 1.6, "{}", wide.whole(DEFAULT_CHIP));
    // Unpacking and loading 8-bit weights takes 1.5 by itself, and scaling 1,280 values another 0.1.
    assert!(narrow.dense_layers(DEFAULT_CHIP) <= 1.6);
    // Each fit of the prices moves the third decimal.
    assert!((100.0 * narrow.whole(DEFAULT_CHIP)).round() <= 171.0);
}

#[test]
fn the_predicted_instructions_are_within_3_percent_on_every_core() {
    for (name, file) in random(40).chain(shipped()) {
        let predicted = Cost::of(&file).instructions;
        for chip in CHIPS {
            let (predicted, counted) = (predicted.on(chip), counted_instructions(chip, &file));
            assert!(
                is_within(0.03, predicted, counted),
                "{name}, {}: {predicted:?}, {counted}; {STALE}",
                chip.name
            );
        }
    }
}

#[test]
fn the_modelled_cycles_are_within_3_percent_of_timing_each_instruction() {
    for (name, file) in random(16) {
        for chip in Chip::timed() {
            let (modelled, traced) = (Cost::of(&file).cycles.on(chip), traced_cycles(chip, &file));
            assert!(
                is_within(0.03, modelled, traced),
                "{name}, {}: {modelled:?}, {traced}; {STALE}",
                chip.name
            );
        }
    }
}

#[test]
fn a_trace_holds_the_instructions_that_qemu_counts() {
    let file = network(0, Activation::Tanh, Weights::Int16);
    for chip in Chip::timed() {
        let traced = traces(chip, &file).iter().map(|trace| trace.instructions() as f64).sum::<f64>() / 8.0;
        // The count also includes the call itself, which the trace leaves out.
        let more = counted_instructions(chip, &file) - traced;
        assert!((0.0..16.0).contains(&more), "{more} on {}", chip.name);
    }
}

#[test]
#[ignore = "needs rp2040js, which `cargo xtask test --full` installs"]
fn the_modelled_cycles_are_within_5_percent_of_rp2040js() {
    let dense = WIDTHS.into_iter().flat_map(|weights| {
        [(0, Activation::Relu), (0, Activation::Tanh), (1, Activation::Relu)].map(|(index, activation)| {
            (format!("{index} {activation:?} {weights:?}"), network(index, activation, weights))
        })
    });
    for (name, file) in dense.chain(random(100)).chain(shipped()) {
        let modelled = Cost::of(&file).cycles.on(Chip::named("cortex-m0").unwrap());
        let counted = rp2040js_cycles(&file);
        assert!(is_within(0.05, modelled, counted), "{name}: {modelled:?}, {counted}");
    }
}

#[test]
#[ignore = "trains for a minute"]
fn a_default_pendulum_takes_at_most_10000_instructions() {
    let workshop = Workshop::default();
    workshop.run("trainer --env Pendulum-v1 --algo sac --out run");
    let cost = workshop.json("policy bench run --on qemu:cortex-m4");
    assert!(cost["max_instructions"].as_u64().unwrap() <= 10_000, "{cost}");
    assert_eq!(workshop.json("policy eval run --on qemu:cortex-m4"), workshop.json("policy eval run"));
}
