//! Every activation and head, through the quantizer, the runtime, tract and the ONNX export.

use policy_runtime::{ActOptions, Policy, Sampler, TractPolicy};
use policy_toolchain::Activation::*;
use policy_toolchain::export_onnx;
use policy_toolchain::internal::{Agent, FloatAgent, OnnxModel};
use policy_toolchain::{Activation, FloatPolicy, Head, QuantizeOptions, Verdict, quantize};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::{Field, Spec};

/// Sensors of very different sizes, one of them far from zero.
const MEANS: [f32; 5] = [0.0, 1000.0, -3.0, 0.0, 0.5];
const SPREADS: [f32; 5] = [1.0, 40.0, 0.1, 300.0, 0.5];
const ACTION_RANGES: [f32; 2] = [4.0, 2.0];

fn observations(rng: &mut Pcg64, count: usize) -> Vec<Vec<f32>> {
    (0..count)
        .map(|_| {
            MEANS
                .iter()
                .zip(SPREADS)
                .map(|(mean, spread)| mean + spread * rng.random_range(-2.0..2.0))
                .collect()
        })
        .collect()
}

fn network(rng: &mut Pcg64, activation: Activation, head: Head) -> FloatPolicy {
    let sensors = (0..5)
        .map(|index| Field::continuous(&format!("sensor {index}"), "", f32::NEG_INFINITY, f32::INFINITY));
    let (actions, outputs) = match head {
        Head::Argmax => (vec![Field::discrete("a", 3), Field::discrete("b", 2)], 5),
        _ => (vec![Field::continuous("a", "", -2.0, 2.0), Field::continuous("b", "", -0.5, 1.5)], 2),
    };
    let spec = Spec::new("", Default::default(), sensors.collect(), actions);
    let mut policy = FloatPolicy::new(spec, head).normalize(MEANS.into(), SPREADS.into(), 1.8);
    for (inputs, outputs, activation) in [(5, 19, activation), (19, 10, activation), (10, outputs, Identity)]
    {
        let limit = (4.0 / inputs as f32).sqrt();
        let mut draws = |count| (0..count).map(|_| rng.random_range(-limit..limit)).collect();
        policy = policy.dense(draws(inputs * outputs), draws(outputs), activation);
    }
    policy
}

fn float_action(policy: &FloatPolicy, observation: &[f32]) -> [f32; 2] {
    let mut action = [0.0; 2];
    FloatAgent::new(policy).act(observation, None, &mut action).unwrap();
    action
}

#[test]
fn every_activation_and_head_acts_alike_in_every_engine() {
    let mut rng = Pcg64::seed_from_u64(1);
    for activation in [Identity, Relu, LeakyRelu(0.1), Tanh, Sigmoid, Elu(1.0), Swish, Softplus, Mish, Gelu] {
        for head in [Head::Argmax, Head::Clip, Head::Tanh] {
            let policy = network(&mut rng, activation, head);
            let quantized =
                quantize(&policy, &QuantizeOptions::with_observations(&observations(&mut rng, 4000)))
                    .unwrap();
            assert_eq!(quantized.verdict(), Verdict::Passed, "{activation:?} {head:?}\n{quantized}");
            let mut integer = Policy::<5, 2, 64>::load(quantized.file().unwrap()).unwrap();
            let mut tract = TractPolicy::<5, 2>::load(quantized.file().unwrap()).unwrap();
            let onnx = OnnxModel::load(&export_onnx(&policy).unwrap(), 5).unwrap();
            integer.self_test().unwrap();

            let mut misses = [0; 3];
            for observation in observations(&mut rng, 500) {
                let observation: [f32; 5] = observation.try_into().unwrap();
                let (float, fixed) =
                    (float_action(&policy, &observation), integer.act(&observation).unwrap());
                let differs = |a: &[f32], b: &[f32], share: f32| {
                    (0..2).any(|i| (a[i] - b[i]).abs() > share * ACTION_RANGES[i])
                };
                misses[0] += usize::from(differs(&fixed, &float, 0.005));
                misses[1] += usize::from(differs(&fixed, &tract.act(&observation).unwrap(), 0.005));
                misses[2] += usize::from(differs(&float, &onnx.run(&observation).unwrap()[0], 1e-5));
            }
            assert!(
                misses[0] <= 10 && misses[1] <= 5 && misses[2] == 0,
                "{activation:?} {head:?}: {misses:?}"
            );
        }
    }
}

#[test]
fn sampling_keeps_the_deviation_in_the_actions_units() {
    let mut rng = Pcg64::seed_from_u64(2);
    let policy = network(&mut rng, Sigmoid, Head::Clip)
        .dense(vec![0.01; 4], vec![0.0, 0.5], Identity)
        .noise(vec![0.3, 0.05]);
    let quantized =
        quantize(&policy, &QuantizeOptions::with_observations(&observations(&mut rng, 1000))).unwrap();
    let (mut integer, mut sampler) =
        (Policy::<5, 2, 64>::load(quantized.file().unwrap()).unwrap(), Sampler::new(0));
    let (mean, mut variances) = (float_action(&policy, &MEANS), [0.0; 2]);
    for _ in 0..10_000 {
        let drawn = integer.act_with(&MEANS, ActOptions::new().sample(&mut sampler)).unwrap();
        variances = [0, 1].map(|i| variances[i] + (drawn[i] - mean[i]).powi(2) / 10_000.0);
    }
    assert!(
        variances
            .iter()
            .zip([0.3, 0.05])
            .all(|(variance, expected)| (variance.sqrt() / expected - 1.0).abs() < 0.03),
        "{variances:?}"
    );
}

#[test]
fn a_value_beyond_its_fixed_point_scale_asks_for_another_scale() {
    let states: Vec<Vec<f32>> = (0..100).map(|step| vec![100_000.0 + 20.0 * step as f32]).collect();
    let attempt = |fraction_bits| {
        let pressure =
            Field::continuous("pressure", "Pa", 0.0, f32::INFINITY).with_fraction_bits(fraction_bits);
        let spec = Spec::new(
            "",
            Default::default(),
            vec![pressure],
            vec![Field::continuous("valve", "", -1.0, 1.0)],
        );
        let policy = FloatPolicy::new(spec, Head::Clip).dense(vec![1e-3], vec![-101.0], Identity);
        quantize(&policy, &QuantizeOptions::with_observations(&states)).map(|quantized| quantized.verdict())
    };
    assert!(attempt(16).unwrap_err().to_string().contains("`pressure` reaches"));
    assert_eq!(attempt(8).unwrap(), Verdict::Passed);
}
