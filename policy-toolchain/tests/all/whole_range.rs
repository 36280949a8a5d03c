//! A file acts as its float policy does on all that it accepts, however little of that calibration saw.

use std::time::Duration;

use policy_runtime::internal::Saturations;
use policy_toolchain::internal::{Agent, Cell, FloatAgent, HostAgent, fold_adapter};
use policy_toolchain::{
    Activation, FloatPolicy, Head, QuantizeOptions, Quantized, Verdict, Weights, inspect, quantize,
};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::{Adapter, HistoryConfig, Setup};
use simulator::{Field, Spec};

const UNBOUNDED: f32 = f32::INFINITY;

fn fields(side: &str, bounds: &[f32]) -> Vec<Field> {
    let field =
        |(index, &bound): (usize, &f32)| Field::continuous(&format!("{side}{index}"), "", -bound, bound);
    bounds.iter().enumerate().map(field).collect()
}

fn spec(inputs: &[f32], outputs: &[f32]) -> Spec {
    Spec::new("", Duration::ZERO, fields("in", inputs), fields("out", outputs))
}

fn draws(rng: &mut Pcg64, count: usize, size: f32) -> Vec<f32> {
    (0..count).map(|_| size * rng.random_range(-1.0..1.0)).collect()
}

/// Random layers of these widths. The last has no activation.
fn layers(mut policy: FloatPolicy, widths: &[usize], activation: Activation, rng: &mut Pcg64) -> FloatPolicy {
    for (index, &[inputs, outputs]) in widths.array_windows().enumerate() {
        let activation = if index + 2 == widths.len() { Activation::Identity } else { activation };
        let weights = draws(rng, inputs * outputs, (4.0 / inputs as f32).sqrt());
        policy = policy.dense(weights, draws(rng, outputs, 0.1), activation);
    }
    policy
}

fn calibrated(policy: &FloatPolicy, rows: &[Vec<f32>]) -> Quantized {
    quantize(policy, &QuantizeOptions::with_observations(rows)).unwrap()
}

/// For each row of an episode, the file's worst error as a share of the float actions' range, and what it clamped.
fn errors(policy: &FloatPolicy, quantized: &Quantized, rows: &[Vec<f32>]) -> Vec<(f32, Saturations)> {
    let (mut float, mut file) =
        (FloatAgent::new(policy), HostAgent::new(quantized.policy_file().unwrap().model()));
    let outputs = policy.interface().actions.len();
    let act = |agent: &mut dyn Agent, row: &[f32]| {
        let mut action = vec![0.0; outputs];
        agent.act(row, None, &mut action).unwrap();
        action
    };
    let expected: Vec<_> = rows.iter().map(|row| act(&mut float, row)).collect();
    let range = |index: usize| {
        let values = || expected.iter().map(|action| action[index]);
        values().fold(f32::MIN, f32::max) - values().fold(f32::MAX, f32::min)
    };
    let ranges: Vec<f32> = (0..outputs).map(range).collect();
    let compare = |(row, expected): (&Vec<f32>, &Vec<f32>)| {
        let found = act(&mut file, row);
        let errors = (0..outputs).map(|index| (found[index] - expected[index]).abs() / ranges[index]);
        (errors.fold(0.0, f32::max), file.saturations())
    };
    rows.iter().zip(&expected).map(compare).collect()
}

fn worst_error(policy: &FloatPolicy, quantized: &Quantized, rows: &[Vec<f32>]) -> f32 {
    errors(policy, quantized, rows).iter().map(|(error, _)| *error).fold(0.0, f32::max)
}

fn accepted_ranges(quantized: &Quantized) -> Vec<[f32; 2]> {
    let inspection = inspect(quantized.policy_file().unwrap()).unwrap();
    inspection.observations.iter().map(|field| [field.low, field.high]).collect()
}

/// Rows whose values lie as far along their accepted ranges as `along` says.
fn accepted(quantized: &Quantized, count: usize, mut along: impl FnMut() -> f32) -> Vec<Vec<f32>> {
    let ranges = accepted_ranges(quantized);
    let mut value = |&[low, high]: &[f32; 2]| (low + along() * (high - low)).clamp(low, high);
    (0..count).map(|_| ranges.iter().map(&mut value).collect()).collect()
}

#[test]
fn random_networks_with_narrow_calibration_hold_over_their_whole_range() {
    for seed in 0..40 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let (inputs, outputs) = (*[1, 2, 4, 9, 24].choose(rng).unwrap(), rng.random_range(1..=3));
        let size = *[1e-4, 1.0, 1.0, 1e5].choose(rng).unwrap();
        let (head, bound) =
            *[(Head::Tanh, 2.0), (Head::Clip, 1.0), (Head::Clip, UNBOUNDED)].choose(rng).unwrap();
        let space = *[size, size, UNBOUNDED].choose(rng).unwrap();
        let mut policy = FloatPolicy::new(spec(&vec![space; inputs], &vec![bound; outputs]), head);
        let clip = *[10.0, UNBOUNDED].choose(rng).unwrap();
        policy = policy.normalize(draws(rng, inputs, 0.01 * size), vec![0.2 * size; inputs], clip);
        let hidden: Vec<usize> = (0..rng.random_range(1..=3)).map(|_| rng.random_range(8..=32)).collect();
        let activations =
            [Activation::Relu, Activation::Relu, Activation::Tanh, Activation::Elu(1.0), Activation::Swish];
        let activation = *activations.choose(rng).unwrap();
        let policy = layers(policy, &[&[inputs], &hidden[..], &[outputs]].concat(), activation, rng);

        // The visited states lie near one line, through a small part of the space.
        let (spread, line) = (size * rng.random_range(0.03..0.2), draws(rng, inputs, 1.0));
        let mut visit = |_| {
            let (along, noise) = (rng.random_range(-spread..spread), draws(rng, inputs, 0.5 * spread));
            line.iter().zip(noise).map(|(slope, noise)| along * slope + noise).collect()
        };
        let visited: Vec<Vec<f32>> = (0..400).map(&mut visit).collect();
        let quantized = calibrated(&policy, &visited);
        assert_eq!(quantized.verdict(), Verdict::Passed, "seed {seed}\n{quantized}");

        let inside = accepted(&quantized, 1000, || rng.random());
        let corners = accepted(&quantized, 200, || rng.random::<bool>().into());
        for errors in errors(&policy, &quantized, &[inside, corners].concat()).chunks(1000) {
            let off = errors.iter().filter(|(error, _)| *error > 0.05).count();
            assert!(100 * off <= errors.len(), "seed {seed}: {off} rows are off\n{quantized}");
            assert!(errors.iter().all(|(_, clamped)| *clamped == Saturations::default()), "seed {seed}");
        }
    }
}

/// The sum of all inputs, through a ReLU.
fn sum_of(inputs: usize) -> (FloatPolicy, Quantized) {
    let policy = FloatPolicy::new(spec(&vec![1.0; inputs], &[UNBOUNDED]), Head::Clip)
        .dense(vec![1.0; inputs], vec![0.0], Activation::Relu)
        .dense(vec![1.0], vec![0.0], Activation::Identity);
    let rng = &mut Pcg64::seed_from_u64(0);
    let quantized = calibrated(&policy, &Vec::from_iter((0..400).map(|_| draws(rng, inputs, 0.5))));
    (policy, quantized)
}

#[test]
fn the_corner_that_drives_a_hidden_value_furthest_is_held() {
    let (policy, quantized) = sum_of(60);
    let errors = errors(&policy, &quantized, &[vec![1.0; 60], vec![-1.0; 60]]);
    assert!(errors[0].0 < 0.01 && errors[0].1 == Saturations::default(), "{errors:?}");
}

#[test]
fn a_hidden_value_that_no_probe_foresaw_is_counted() {
    // The unit fires only if every other input is high and the rest are low, and then it is huge.
    let signs: Vec<f32> = (0..40).map(|index| if index % 2 == 0 { 1.0 } else { -1.0 }).collect();
    let weights = signs.iter().copied().chain((0..40).map(|index| f32::from(index == 0))).collect();
    let policy = FloatPolicy::new(spec(&[1.0; 40], &[UNBOUNDED]), Head::Clip)
        .dense(weights, vec![-30.0, 2.0], Activation::Relu)
        .dense(vec![50.0, 1.0], vec![0.0], Activation::Identity);
    let rng = &mut Pcg64::seed_from_u64(0);
    let quantized = calibrated(&policy, &Vec::from_iter((0..400).map(|_| draws(rng, 40, 0.5))));
    let errors = errors(&policy, &quantized, &[signs, vec![0.0; 40]]);
    assert!(errors[0].0 > 0.05, "the test needs a row that goes wrong: {errors:?}");
    assert!(errors[0].1.layers > 0 && errors[1].1 == Saturations::default(), "{errors:?}");
}

#[test]
fn frames_that_clip_at_different_values_are_each_clipped_at_their_own() {
    let frames = HistoryConfig { observations: 2, actions: 0, pads_with_zeros: false };
    let adapter = Adapter::new(spec(&[UNBOUNDED], &[UNBOUNDED])).with_history(frames).unwrap();
    // The older frame clips at ±2, and the newer at ±1.
    let network = FloatPolicy::new(adapter.spec(), Head::Clip)
        .normalize(vec![0.0; 2], vec![0.2, 0.1], 10.0)
        .dense(vec![1.0, 0.5], vec![0.0], Activation::Identity);
    let policy = fold_adapter(network, &adapter, &Setup::default());
    let rng = &mut Pcg64::seed_from_u64(0);
    for (visited, range) in [(0.5, 1.0), (3.0, 2.0)] {
        let quantized = calibrated(&policy, &Vec::from_iter((0..400).map(|_| draws(rng, 1, visited))));
        assert_eq!(accepted_ranges(&quantized), [[-range, range]]);
        let rows = accepted(&quantized, 500, || rng.random());
        assert!(worst_error(&policy, &quantized, &rows) < 0.01, "{quantized}");
    }
}

#[test]
fn each_field_gets_a_scale_that_holds_it_and_the_report_names_it() {
    let sizes = [1.0, 7e-5, 1e5, 1e-6];
    let policy = FloatPolicy::new(spec(&[1.0, UNBOUNDED, UNBOUNDED, 1e-6], &[4e-6, 1.0]), Head::Tanh)
        .normalize(vec![0.0; 4], sizes.into(), UNBOUNDED);
    let rng = &mut Pcg64::seed_from_u64(0);
    let policy = layers(policy, &[4, 16, 2], Activation::Relu, rng);
    let rows: Vec<Vec<f32>> = (0..400).map(|_| sizes.map(|size| draws(rng, 1, size)[0]).into()).collect();
    let quantized = calibrated(&policy, &rows);
    let spec = quantized.policy_file().unwrap().spec();
    let bits: Vec<u8> =
        spec.observations.iter().chain(&spec.actions).map(|field| field.fraction_bits).collect();
    assert_eq!(bits, [16, 24, 8, 31, 31, 16]);
    assert!(quantized.to_string().contains("Q8.24 for in1"), "{quantized}");
    assert!(worst_error(&policy, &quantized, &rows) < 0.01);
}

#[test]
fn a_steep_policy_gets_finer_scales_and_a_gentle_one_keeps_the_usual_ones() {
    let rng = &mut Pcg64::seed_from_u64(0);
    for (gain, bits) in [(4000.0, 24), (200.0, 16)] {
        // A controller keeps its two inputs close to each other, while both move far.
        let row = |_| {
            let wanted = rng.random_range(-0.008..0.008);
            vec![wanted + rng.random_range(-0.8..0.8) / gain, wanted]
        };
        let rows: Vec<Vec<f32>> = (0..400).map(row).collect();
        let policy = FloatPolicy::new(spec(&[0.0125; 2], &[1.0]), Head::Clip).dense(
            vec![gain, -gain],
            vec![0.0],
            Activation::Identity,
        );
        let quantized = calibrated(&policy, &rows);
        assert_eq!(quantized.policy_file().unwrap().spec().observations[0].fraction_bits, bits);
        assert!(worst_error(&policy, &quantized, &rows) < 0.01, "{quantized}");
    }
}

#[test]
fn an_action_with_no_fraction_bits_is_the_nearest_whole_number() {
    for head in [Head::Clip, Head::Tanh] {
        let mut spec = spec(&[6.0], &[]);
        spec.actions = vec![Field::continuous("gear", "", -2.0, 5.0).with_fraction_bits(0)];
        let policy = FloatPolicy::new(spec, head).dense(vec![1.0], vec![0.0], Activation::Identity);
        let rows: Vec<Vec<f32>> = (-300..300).map(|index| vec![index as f32 / 50.0]).collect();
        let quantized = calibrated(&policy, &rows);
        assert_eq!(quantized.verdict(), Verdict::Passed, "{quantized}");
        // Half a step is a fourteenth of the range.
        assert!(worst_error(&policy, &quantized, &rows) < 0.51 / 7.0, "{head:?}");
    }
}

#[test]
fn a_clip_far_beyond_the_actions_hides_no_error() {
    let rng = &mut Pcg64::seed_from_u64(0);
    let mut rows: Vec<_> = (0..2000).map(|_| draws(rng, 1, 1.0)).collect();
    let policy = |gain, clip| {
        FloatPolicy::new(spec(&[UNBOUNDED], &[clip]), Head::Clip).dense(
            vec![gain],
            vec![0.0],
            Activation::Identity,
        )
    };
    let tiny = policy(3e-5, 1.0);
    assert!(worst_error(&tiny, &calibrated(&tiny, &rows), &rows) < 0.01);
    rows.extend(vec![vec![9999.0]; 8]);
    assert_eq!(calibrated(&policy(1.0, 100.0), &rows).verdict(), Verdict::Refused);
}

#[test]
fn the_zeros_that_pad_a_history_are_never_clamped() {
    let frames = HistoryConfig { observations: 2, actions: 0, pads_with_zeros: true };
    let mut spec = spec(&[], &[UNBOUNDED]);
    spec.observations = vec![Field::continuous("volts", "", 9.0, 13.0)];
    let adapter = Adapter::new(spec).with_history(frames).unwrap();
    let network =
        FloatPolicy::new(adapter.spec(), Head::Clip).dense(vec![0.1, 1.0], vec![0.0], Activation::Identity);
    let policy = fold_adapter(network, &adapter, &Setup::default());
    let rows: Vec<Vec<f32>> = (0..400).map(|index| vec![11.0 + (index as f32).sin()]).collect();
    for count in [20, 200, 300, 400] {
        assert!(worst_error(&policy, &calibrated(&policy, &rows[..count]), &rows[..20]) < 0.05, "{count}");
    }
    let mut options = QuantizeOptions::with_observations(&rows);
    options.input_ranges = &[Some([9.0, 13.0])];
    let error = quantize(&policy, &options).unwrap_err().to_string();
    assert!(error.contains("`volts` must hold 0"), "{error}");
}

#[test]
fn a_field_that_its_scale_cannot_hold_is_named() {
    for (size, declared) in [(1e-4, Some(16)), (1e-9, None)] {
        let mut spec = spec(&[size], &[1.0]);
        if let Some(bits) = declared {
            spec.observations[0] = spec.observations[0].clone().with_fraction_bits(bits);
        }
        let policy =
            FloatPolicy::new(spec, Head::Clip).dense(vec![1.0 / size], vec![0.0], Activation::Identity);
        let rng = &mut Pcg64::seed_from_u64(0);
        let refusal =
            calibrated(&policy, &Vec::from_iter((0..400).map(|_| draws(rng, 1, size)))).file().map(drop);
        assert!(refusal.unwrap_err().to_string().contains("scale of `in0` is too coarse"));
    }
}

#[test]
fn the_visited_states_come_first_where_16_bits_cannot_hold_both() {
    // The normaliser clips a thousand times further out than the input ever goes.
    let policy = FloatPolicy::new(spec(&[UNBOUNDED], &[UNBOUNDED]), Head::Clip).normalize(
        vec![0.0],
        vec![100.0],
        10.0,
    );
    let policy = policy.dense(vec![100.0], vec![0.0], Activation::Identity);
    let rng = &mut Pcg64::seed_from_u64(0);
    let rows: Vec<_> = (0..400).map(|_| draws(rng, 1, 1.0)).collect();
    let quantized = calibrated(&policy, &rows);
    assert!(
        worst_error(&policy, &quantized, &rows) < 0.001
            && quantized.to_string().contains("2 times what calibration saw")
    );
    assert!(accepted_ranges(&quantized)[0][1] < 2.1);
}

#[test]
fn an_lstm_that_drifts_long_after_its_episodes_does_not_pass() {
    const UNITS: usize = 8;
    let (mut caught, mut passed) = (0, 0);
    for (seed, weights) in (0..3).flat_map(|seed| [(seed, Weights::Int8), (seed, Weights::Int16)]) {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let bias: Vec<f32> = (0..4 * UNITS).map(|row| if row / UNITS == 1 { 5.0 } else { 0.0 }).collect();
        let policy = FloatPolicy::new(spec(&[1.0; 3], &[UNBOUNDED]), Head::Clip)
            .dense(draws(rng, 12 * UNITS, 0.35), bias, Activation::Identity)
            .recurrent(Cell::Lstm, draws(rng, 4 * UNITS * UNITS, 0.35), vec![0.0; 4 * UNITS], None)
            .dense(draws(rng, UNITS, 0.35), vec![0.0], Activation::Identity);
        let rows: Vec<Vec<f32>> = (0..100_000).map(|_| draws(rng, 3, 1.0)).collect();
        let mut options = QuantizeOptions::with_observations(&rows[..2000]);
        options.weights = weights;
        let quantized = quantize(&policy, &options).unwrap();
        if quantized.verdict() == Verdict::Passed {
            let off = errors(&policy, &quantized, &rows).iter().filter(|(error, _)| *error > 0.05).count();
            assert!(off <= 1000, "seed {seed}: {off} steps are off\n{quantized}");
            passed += 1;
        }
        caught += usize::from(quantized.to_string().contains("over a long run"));
    }
    assert!(caught > 0 && passed > 0, "{caught} were caught, and {passed} passed");
}

#[test]
fn huge_sums_of_some_gates_neither_coarsen_the_others_nor_count_as_saturation() {
    const UNITS: usize = 8;
    for cell in [Cell::Gru, Cell::Lstm] {
        let (rng, sums) = (&mut Pcg64::seed_from_u64(0), cell.gates() * UNITS);
        let mut weights = draws(rng, 2 * sums, 1.0);
        // The last input is a switch that throws the first unit's gates far past where they are flat.
        weights
            .chunks_mut(2)
            .enumerate()
            .for_each(|(row, own)| own[1] = if row % UNITS == 0 { 2000.0 } else { 0.0 });
        let policy = FloatPolicy::new(spec(&[1.0; 2], &[UNBOUNDED]), Head::Clip)
            .dense(weights, vec![0.0; sums], Activation::Identity)
            .recurrent(cell, draws(rng, sums * UNITS, 0.35), vec![0.0; sums], None)
            .dense(draws(rng, UNITS, 0.35), vec![0.0], Activation::Identity);
        let mut row = |_| vec![rng.random_range(-1.0..1.0), *[-1.0, 1.0].choose(rng).unwrap()];
        let rows = Vec::from_iter((0..2000).map(&mut row));
        let mut options = QuantizeOptions::with_observations(&rows[..1000]);
        (options.weights, options.force) = (Weights::Int16, true);
        for (error, clamped) in errors(&policy, &quantize(&policy, &options).unwrap(), &rows[1000..]) {
            assert!(error < 0.005 && clamped == Saturations::default(), "{cell:?}: {error}, {clamped:?}");
        }
    }
}

#[test]
fn a_wide_input_leaves_16_bit_weights_their_precision_on_the_narrow_ones() {
    // The first input may be thousands of times as large as the rest, though it never is.
    let rng = &mut Pcg64::seed_from_u64(0);
    let weights = [vec![1.0], draws(rng, 60, 1.0)].concat();
    let policy = FloatPolicy::new(spec(&[UNBOUNDED; 61], &[UNBOUNDED]), Head::Clip)
        .dense(weights, vec![-5.0], Activation::Identity)
        .activation(Activation::Tanh)
        .dense(vec![1.0], vec![0.0], Activation::Identity);
    let rows = Vec::from_iter((0..1000).map(|_| [vec![5.0], draws(rng, 60, 0.1)].concat()));
    let ranges = [vec![Some([-200.0, 200.0])], vec![Some([-0.1, 0.1]); 60]].concat();
    let mut options = QuantizeOptions::with_observations(&rows[..500]);
    (options.weights, options.input_ranges, options.force) = (Weights::Int16, &ranges, true);
    let error = worst_error(&policy, &quantize(&policy, &options).unwrap(), &rows[500..]);
    assert!(error < 0.006, "{error}");
}

#[test]
fn a_steep_controller_is_close_in_the_narrow_band_where_it_responds() {
    // Pairs of ReLUs add up to a multiple of the two inputs' difference, which 8-bit weights leave unbalanced.
    let rng = &mut Pcg64::seed_from_u64(0);
    let mut rows: Vec<Vec<f32>> = (0..3).map(|_| draws(rng, 2, 2.0)).collect();
    let rest = |input: usize, gain: f32| gain - rows.iter().map(|row| row[input]).sum::<f32>();
    rows.push(vec![rest(0, 6.0), rest(1, -6.0)]);
    let weights = rows.iter().flat_map(|row| [row[0], row[1], -row[0], -row[1]]).collect();
    let policy = FloatPolicy::new(spec(&[40.0; 2], &[1.0]), Head::Tanh)
        .dense(weights, vec![0.0; 8], Activation::Relu)
        .dense([1.0, -1.0].repeat(4), vec![0.0], Activation::Identity);
    let visited = Vec::from_iter((0..400).map(|_| draws(rng, 2, 0.7)));
    let band = Vec::from_iter(
        (-390..390).map(|step| step as f32 / 10.0).map(|x| vec![x, x + rng.random_range(-0.5..0.5)]),
    );

    let mut options = QuantizeOptions::with_observations(&visited);
    options.weights = Weights::Int8;
    let (narrow, chosen) = (quantize(&policy, &options).unwrap(), calibrated(&policy, &visited));
    assert_eq!([narrow.verdict(), chosen.verdict()], [Verdict::Passed; 2], "{narrow}\n{chosen}");
    assert!(worst_error(&policy, &narrow, &band) > 0.1, "{narrow}");
    assert!(worst_error(&policy, &chosen, &band) < 0.05, "{chosen}");
}

#[test]
fn the_range_holds_a_disturbed_row_wherever_it_stands_in_the_recording() {
    let rng = &mut Pcg64::seed_from_u64(0);
    let policy = layers(
        FloatPolicy::new(spec(&[UNBOUNDED; 2], &[UNBOUNDED]), Head::Clip),
        &[2, 8, 1],
        Activation::Relu,
        rng,
    );
    let usual = Vec::from_iter((0..16).map(|_| draws(rng, 2, 1.0)));
    for place in 0..usual.len() {
        let mut rows = usual.clone();
        rows.insert(place, vec![9.0, 0.0]);
        let quantized = calibrated(&policy, &rows);
        assert_eq!(quantized.verdict(), Verdict::Passed, "row {place}\n{quantized}");
        assert!(accepted_ranges(&quantized)[0][1] > 9.0, "row {place}");
    }
}

#[test]
fn a_constant_in_a_tiny_unit_gets_a_range_that_suits_its_weights() {
    for constant in [0.0, 2e-6] {
        let rng = &mut Pcg64::seed_from_u64(0);
        let policy = FloatPolicy::new(spec(&[UNBOUNDED; 3], &[1.0]), Head::Tanh).normalize(
            vec![0.0; 3],
            vec![2e-6, 1.0, 1.0],
            UNBOUNDED,
        );
        let policy = layers(policy, &[3, 16, 1], Activation::Relu, rng);
        let rows = Vec::from_iter((0..400).map(|_| [vec![constant], draws(rng, 2, 1.0)].concat()));
        let quantized = calibrated(&policy, &rows);
        assert_eq!(quantized.verdict(), Verdict::Passed, "{quantized}");
        let [low, high] = accepted_ranges(&quantized)[0];
        assert!((1e-6..1e-5).contains(&(high - low)) && low < constant && constant < high, "{low} to {high}");
    }
}

#[test]
fn a_wild_row_hides_no_error_in_an_unbounded_action() {
    let policy = FloatPolicy::new(spec(&[UNBOUNDED], &[UNBOUNDED]), Head::Clip).dense(
        vec![1.0],
        vec![0.0],
        Activation::Identity,
    );
    let usual = Vec::from_iter((0..16).map(|row| vec![row as f32 / 15.0]));
    for place in 0..usual.len() {
        let mut rows = usual.clone();
        rows.insert(place, vec![1e4]);
        let quantized = calibrated(&policy, &rows);
        assert_eq!(quantized.verdict(), Verdict::Refused, "row {place}\n{quantized}");
    }
}
