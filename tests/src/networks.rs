//! Makes seeded float networks, for what the shipped lander does not cover.

use std::time::Duration;

use policy_toolchain::{Activation, FloatPolicy, Head, QuantizeOptions, Weights, quantize};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::{Field, Spec};

/// Returns a spec with numbered observations from -1 to 1, and the given actions.
pub fn spec(inputs: usize, actions: Vec<Field>) -> Spec {
    let field = |index| Field::continuous(&format!("observation_{index}"), "", -1.0, 1.0);
    Spec::new("", Duration::ZERO, (0..inputs).map(field).collect(), actions)
}

/// Returns a dense network with random weights, scaled so that each layer's values have about the same spread.
pub fn network(spec: Spec, hidden: &[usize], activation: Activation, head: Head) -> FloatPolicy {
    let outputs = spec.actions.iter().map(|field| field.domain.choices().unwrap_or(1) as usize).sum();
    let (mut rng, mut inputs) = (Pcg64::seed_from_u64(0), spec.observations.len());
    let mut policy = FloatPolicy::new(spec, head);
    for (width, activation) in
        hidden.iter().map(|&width| (width, activation)).chain([(outputs, Activation::Identity)])
    {
        let mut draw = |count, limit: f32| (0..count).map(|_| rng.random_range(-limit..limit)).collect();
        policy =
            policy.dense(draw(width * inputs, (6.0 / inputs as f32).sqrt()), draw(width, 0.1), activation);
        inputs = width;
    }
    policy
}

/// Returns rows of random values from -1 to 1.
pub fn observations(rows: usize, inputs: usize, seed: u64) -> Vec<Vec<f32>> {
    let mut rng = Pcg64::seed_from_u64(seed);
    (0..rows).map(|_| (0..inputs).map(|_| rng.random_range(-1.0..1.0)).collect()).collect()
}

/// Formats rows as CSV with no header.
pub fn csv(rows: &[Vec<f32>]) -> String {
    rows.iter().map(|row| row.iter().map(f32::to_string).collect::<Vec<_>>().join(",") + "\n").collect()
}

/// Returns the policy file of a ReLU network with an argmax head, even if it fails the gate.
pub fn relu_policy(spec: Spec, hidden: &[usize], weights: Weights) -> Vec<u8> {
    file(&network(spec, hidden, Activation::Relu, Head::Argmax), weights)
}

/// Quantizes a policy on observations from -1 to 1, and returns its file even if it fails the gate.
pub fn file(policy: &FloatPolicy, weights: Weights) -> Vec<u8> {
    let states = observations(2000, policy.interface().observations.len(), 1);
    let mut options = QuantizeOptions::with_observations(&states);
    (options.weights, options.force) = (weights, true);
    quantize(policy, &options).unwrap().file().unwrap().to_vec()
}
