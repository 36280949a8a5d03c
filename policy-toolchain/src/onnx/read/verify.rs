//! Shows that a network is the graph that it was read from, which also covers every axis and shape.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::Spec;

use crate::activation::Activation;
use crate::foreign::{Ending, Network};
use crate::graph::{Forward, Head};
use crate::onnx::run::OnnxModel;

/// The magnitudes of the test inputs, in the normaliser's units if there is one. A policy's range is chosen later, and
/// may be any.
const REACHES: [f64; 6] = [2.0, 32.0, 512.0, 8192.0, 131_072.0, 2_097_152.0];
/// This many inputs are drawn for each magnitude.
const STATES: usize = 200;
/// The error allowed, as a share of the largest output. Reading changes the order of roundings, and makes GELU's
/// approximation exact.
const TOLERANCE: f32 = 5e-3;
/// This many inputs may miss the tolerance, as large terms sometimes cancel and leave little more than their rounding
/// errors.
const MAX_MISSES: usize = STATES / 50;
/// Past this, the exponential inside tract's softplus overflows.
const MAX_EXPONENT: f64 = 80.0;

/// Fails unless the network gives what tract computes from the graph, on random inputs of every size.
pub(super) fn verify(network: &Network, reference: &OnnxModel) -> Result<()> {
    let spec = Spec::new("", Duration::ZERO, network.fields(network.inputs()), network.actions(None)?);
    let policy = network.policy(spec, None)?;
    let mut rng = Pcg64::seed_from_u64(0);
    let forward = Forward::new(Cow::Borrowed(&policy))?;
    // An image's bytes cover its whole range at once.
    let reaches = if network.image.is_some() { &REACHES[..1] } else { &REACHES };
    for &reach in reaches {
        let mut comparisons = Vec::new();
        for _ in 0..STATES {
            comparisons.extend(compare(network, &forward, reference, &draw(network, reach, &mut rng))?);
        }
        // An output that happens to be near zero is judged by the size of the others.
        let floor = comparisons.iter().fold(0.0, |largest: f32, one| largest.max(one.size)).min(1.0);
        let agreed = comparisons.iter().filter(|one| one.error <= TOLERANCE * one.size.max(floor)).count();
        ensure!(
            comparisons.len() - agreed <= MAX_MISSES && (agreed > 0 || reach > REACHES[0]),
            "the graph does not compute what its layers, read as one plain run, do{}",
            if reach > REACHES[0] { format!(", once its inputs reach {reach}") } else { String::new() }
        );
    }
    Ok(())
}

fn draw(network: &Network, reach: f64, rng: &mut Pcg64) -> Vec<f32> {
    let value = |input: usize| {
        let draw: f64 = match network.image {
            Some(_) => rng.random::<u8>().into(),
            None => rng.random_range(-reach..reach),
        };
        let normalizer = network.normalizer.as_ref();
        normalizer.map_or(draw, |normalizer| normalizer.mean[input] + draw * normalizer.std_dev[input]) as f32
    };
    (0..network.inputs()).map(value).collect()
}

struct Comparison {
    /// The difference between the two actions. For a discrete one, it is how far the graph's choice is below our best
    /// logit, so that a tie is no error.
    error: f32,
    /// The largest magnitude among the values that were compared.
    size: f32,
}

/// Compares the two actions for one state. Returns `None` if the graph's own floats overflow there.
fn compare(
    network: &Network,
    forward: &Forward,
    reference: &OnnxModel,
    state: &[f32],
) -> Result<Option<Comparison>> {
    let policy = forward.policy();
    let mut overflows = false;
    let outputs =
        forward.run(forward.inputs(state, true), &mut network.probed_state.clone(), |layer, sums| {
            let is_soft =
                matches!(policy.layers[layer].activation(), Activation::Softplus | Activation::Mish);
            overflows |= is_soft && sums.iter().any(|&sum| sum > MAX_EXPONENT);
        });
    let mut expected = reference.run(state)?.concat();
    if overflows || expected.iter().any(|value| value.is_nan()) {
        return Ok(None);
    }
    if let Ending::Softmax(widths) = &network.ending {
        expected = likeliest(&expected, widths);
    }
    if expected.len() != policy.spec.actions.len() {
        return Ok(Some(Comparison { error: f32::INFINITY, size: 0.0 }));
    }
    if policy.head == Head::Argmax {
        let mut rest = &outputs[..];
        let shortfalls = policy.head_widths().zip(&expected).map(|(width, &choice)| {
            let own = rest.split_off(..width).unwrap_or_default();
            let best = own.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            own.get(choice as usize).map_or(f32::INFINITY, |chosen| (best - chosen) as f32)
        });
        let error = largest(shortfalls);
        return Ok(Some(Comparison { error, size: largest(outputs.iter().map(|&logit| logit as f32)) }));
    }
    let mut action = vec![0.0; expected.len()];
    forward.act(state, &mut network.probed_state.clone(), None, None, &mut action)?;
    let error = largest(action.iter().zip(&expected).map(|(ours, theirs)| ours - theirs));
    Ok(Some(Comparison { error, size: largest(action.into_iter()) }))
}

fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.map(f32::abs).fold(0.0, f32::max)
}

fn likeliest(mut probabilities: &[f32], widths: &[usize]) -> Vec<f32> {
    let best = |&width: &usize| {
        let own = probabilities.split_off(..width)?;
        (0..width).rev().max_by(|&a, &b| own[a].total_cmp(&own[b])).map(|index| index as f32)
    };
    widths.iter().filter_map(best).collect()
}
