//! The gate's verdicts, on policies whose fate is known.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use policy_toolchain::{
    Activation, ErrorKind, FloatPolicy, Head, QuantizeOptions, Quantized, Verdict, Weights, quantize,
};
use serde_json::Value;
use simulator::{Env, Error};

fn cart_pole() -> Result<Box<dyn Env>, Error> {
    simulator::make("CartPole-v1")
}

/// A good controller, computed as the difference of two sums that also hold `noise` times the
/// cart's position. Floats cancel that, and coarse integers cannot.
fn balancer(noise: f32) -> FloatPolicy {
    let hidden = vec![noise + 0.1, 0.5, 10.0, 2.0, noise, 0.0, 0.0, 0.0];
    FloatPolicy::new(cart_pole().unwrap().spec(), Head::Argmax)
        .dense(hidden, vec![0.0; 2], Activation::Identity)
        .dense(vec![0.0, 0.0, 1.0, -1.0], vec![0.0; 2], Activation::Identity)
}

fn gate(policy: &FloatPolicy, change: impl FnOnce(&mut QuantizeOptions)) -> Quantized {
    let mut options = QuantizeOptions::with_env(&cart_pole);
    change(&mut options);
    quantize(policy, &options).unwrap()
}

fn last_attempt(quantized: &Quantized) -> Value {
    let report: Value = serde_json::from_str(&quantized.report_json()).unwrap();
    report["attempts"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn a_sound_policy_passes_with_the_smallest_weights() {
    let quantized = gate(&balancer(0.0), |_| {});
    assert_eq!(quantized.verdict(), Verdict::Passed);
    assert_eq!(last_attempt(&quantized)["weights"], serde_json::json!(["int8", "int8"]));
}

#[test]
fn a_policy_that_quantization_breaks_is_refused_unless_forced() {
    let broken = balancer(1e6);
    let quantized = gate(&broken, |_| {});
    assert_eq!(quantized.verdict(), Verdict::Refused, "{quantized}");
    assert!(quantized.file().unwrap_err().to_string().contains("loses return"));
    let closed_loop = &last_attempt(&quantized)["closed_loop"];
    assert!(closed_loop["float_mean_return"].as_f64().unwrap() > 490.0, "{quantized}");
    assert!(closed_loop["mean_return"].as_f64().unwrap() < 250.0, "{quantized}");

    let forced = gate(&broken, |options| options.force = true);
    assert!(forced.verdict() == Verdict::Refused && forced.file().is_ok());
}

#[test]
fn different_actions_that_keep_the_return_are_a_warning() {
    let quantized = gate(&balancer(3000.0), |_| {});
    assert_eq!(quantized.verdict(), Verdict::ActionsDiffer, "{quantized}");
    assert!(quantized.file().is_ok());
}

#[test]
fn different_actions_are_refused_unless_the_return_is_shown_to_be_kept() {
    let quantized = gate(&balancer(3000.0), |options| options.steps = Some(4000));
    assert_eq!(last_attempt(&quantized)["closed_loop"]["outcome"], "too_few_episodes");
    assert_eq!(quantized.verdict(), Verdict::Refused, "{quantized}");
}

#[test]
fn actions_that_are_far_off_are_refused_whatever_the_return() {
    let make = || simulator::make("MountainCarContinuous-v0");
    let mut spec = make().unwrap().spec();
    // It pushes the way that the car rolls, in steps of a quarter of the range.
    spec.actions[0] = spec.actions[0].clone().with_fraction_bits(1);
    let policy = FloatPolicy::new(spec, Head::Tanh).dense(vec![0.0, 300.0], vec![0.0], Activation::Identity);
    let mut options = QuantizeOptions::with_env(&make);
    options.max_loss = Some(1000.0);
    let quantized = quantize(&policy, &options).unwrap();
    assert_eq!(last_attempt(&quantized)["closed_loop"]["outcome"], "kept", "{quantized}");
    assert!(quantized.file().unwrap_err().to_string().contains("by more than 10%"), "{quantized}");
}

/// Asks to stop once it has been asked `allowed` times.
struct Impatient {
    calls: AtomicUsize,
    allowed: AtomicUsize,
}

impl policy_toolchain::Observer for Impatient {
    fn should_stop(&self) -> bool {
        self.calls.fetch_add(1, Relaxed) >= self.allowed.load(Relaxed)
    }
}

#[test]
fn the_gate_can_be_stopped_at_any_point_of_its_work() {
    let observer = Impatient { calls: AtomicUsize::new(0), allowed: AtomicUsize::new(usize::MAX) };
    let Impatient { calls, allowed } = &observer;
    let states = vec![vec![0.1, 0.2, 0.0, -0.1]; 400];
    let mut options = QuantizeOptions::with_observations(&states);
    options.observer = &observer;
    quantize(&balancer(0.0), &options).unwrap();
    let total = calls.load(Relaxed);
    assert!(total > 10_000, "it asks at each state, and asked {total} times");
    for tenth in 0..10 {
        calls.store(0, Relaxed);
        allowed.store(total * tenth / 10, Relaxed);
        assert_eq!(quantize(&balancer(0.0), &options).unwrap_err().kind(), ErrorKind::Interrupted);
        assert!(calls.load(Relaxed) < total * tenth / 10 + 100);
    }
}

#[test]
fn different_actions_with_no_environment_are_refused() {
    let states: Vec<Vec<f32>> = (0..400)
        .map(|i| {
            [2.0, 1.0, 0.1, 1.0].iter().zip(1..).map(|(size, k)| size * ((i * k) as f32).sin()).collect()
        })
        .collect();
    let verdict =
        |noise| quantize(&balancer(noise), &QuantizeOptions::with_observations(&states)).unwrap().verdict();
    assert_eq!((verdict(0.0), verdict(1e6)), (Verdict::Passed, Verdict::Refused));
}

#[test]
fn a_policy_no_better_than_random_never_passes() {
    let always_right = FloatPolicy::new(cart_pole().unwrap().spec(), Head::Argmax).dense(
        vec![0.0; 8],
        vec![0.0, 1.0],
        Activation::Identity,
    );
    for max_loss in [None, Some(100.0)] {
        let quantized = gate(&always_right, |options| options.max_loss = max_loss);
        assert!(quantized.verdict() == Verdict::Inconclusive && quantized.file().is_ok(), "{quantized}");
        assert_eq!(last_attempt(&quantized)["weights"], serde_json::json!(["int8"]));
    }
}

#[test]
fn wider_weights_are_taken_only_where_they_are_needed() {
    // The two inputs nearly cancel, so the sum turns on a weight's ninth bit.
    let states: Vec<Vec<f32>> = (0..2000)
        .map(|i| vec![(i as f32).sin(), (i as f32).sin() + 0.01 * (0.37 * i as f32).sin()])
        .collect();
    let unbounded = |name| simulator::Field::continuous(name, "", f32::NEG_INFINITY, f32::INFINITY);
    let spec = simulator::Spec::new(
        "",
        Default::default(),
        vec![unbounded("a"), unbounded("b")],
        vec![unbounded("out")],
    );
    let policy = FloatPolicy::new(spec, Head::Clip)
        .dense(vec![1.0, -0.996, 0.996, -1.0], vec![0.0; 2], Activation::Identity)
        .dense(vec![3.0, -1.0], vec![0.0], Activation::Identity);

    let mut options = QuantizeOptions::with_observations(&states);
    assert_eq!(
        last_attempt(&quantize(&policy, &options).unwrap())["weights"],
        serde_json::json!(["int16", "int8"])
    );
    options.weights = Weights::Int8;
    assert_eq!(quantize(&policy, &options).unwrap().verdict(), Verdict::Refused);
}

#[test]
fn narrow_weights_are_kept_where_wider_ones_do_not_reduce_the_error() {
    // The fixed-point inputs cannot tell these states apart, whatever the weights.
    let states: Vec<Vec<f32>> =
        (0..2000).map(|i| vec![(i as f32).sin(), 3e-5 * (0.37 * i as f32).sin()]).collect();
    let field = |name| simulator::Field::continuous(name, "", -1.0, 1.0).with_fraction_bits(16);
    let spec = simulator::Spec::new("", Default::default(), vec![field("a"), field("b")], vec![field("out")]);
    let policy = FloatPolicy::new(spec, Head::Clip)
        .dense(vec![0.0, 30000.0, 0.1, 0.0], vec![0.0; 2], Activation::Identity)
        .dense(vec![1.0, 1.0], vec![0.0], Activation::Identity);
    let quantized = quantize(&policy, &QuantizeOptions::with_observations(&states)).unwrap();
    assert_eq!(quantized.verdict(), Verdict::Refused);
    assert_eq!(
        last_attempt(&quantized)["weights"],
        serde_json::json!(["int8", "int8"]),
        "{}",
        quantized.report_json()
    );
}

#[test]
fn parts_that_do_not_fit_are_named() {
    let empty = FloatPolicy::new(cart_pole().unwrap().spec(), Head::Argmax);
    let layer = |weight, count, outputs| {
        empty.clone().dense(vec![weight; count], vec![0.0; outputs], Activation::Relu)
    };
    let lander = FloatPolicy::new(simulator::make("LunarLander-v2").unwrap().spec(), Head::Argmax);
    let cases = [
        (empty.clone(), "at least one layer"),
        (layer(1.0, 7, 2), "7 weights, but 4 inputs"),
        (layer(1.0, 12, 3), "3 outputs, but the actions need 2"),
        (layer(f32::NAN, 8, 2), "layer 0 holds a NaN"),
        (lander.dense(vec![0.0; 32], vec![0.0; 4], Activation::Identity), "has 8 values"),
    ];
    for (policy, cause) in cases {
        let error = quantize(&policy, &QuantizeOptions::with_env(&cart_pole)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
