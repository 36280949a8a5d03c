//! Shows that a network is the graph that it was read from, which also covers every axis and shape.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::Spec;

use super::network::Reading;
use super::subgraph::Subgraph;
use crate::activation::Activation;
use crate::foreign::{ActionKind, Ending, Network};
use crate::graph::Forward;
use crate::onnx::run::OnnxModel;
use crate::operators::Multiply;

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
/// Past this, the square of a float overflows.
const MAX_VALUE: f64 = 1e18;

/// A network with a state is checked on episodes of this many steps.
const EPISODE_STEPS: usize = 20;
/// Values that differ by this share show where the graph's own rounding decides its output, as in the sine of a large number.
const NUDGE: f32 = 2e-6;

/// Fails unless the network gives what tract computes from the graph, on random inputs of every size.
pub(super) fn verify(reading: &Reading, subgraph: &Subgraph, reference: &OnnxModel) -> Result<()> {
    let network = &reading.network;
    let spec = Spec::new("", Duration::ZERO, network.fields(network.inputs()), network.actions(None)?);
    let policy = network.policy(spec, None)?;
    let mut rng = Pcg64::seed_from_u64(0);
    let forward = Forward::new(Cow::Borrowed(&policy))?;
    let steps = if subgraph.states.is_empty() { 1 } else { EPISODE_STEPS };
    // An image's bytes cover its whole range at once, and any convolution takes long. A product of two large values
    // magnifies the error of tract's own sigmoid.
    let multiplies = policy.graph.nodes().iter().any(|node| node.downcast::<Multiply>().is_some());
    let reaches = &REACHES[..if policy.image().is_some() {
        1
    } else if policy.has_windows() || multiplies {
        3
    } else {
        REACHES.len()
    }];
    for &reach in reaches {
        let mut comparisons = Vec::new();
        for _ in 0..STATES / steps {
            let episode: Vec<Vec<f32>> = (0..steps).map(|_| draw(network, reach, &mut rng)).collect();
            let expected = play(reading, subgraph, reference, &episode)?;
            let mut own = compare(network, &forward, &episode, &expected)?;
            if own.iter().any(|one| one.error > TOLERANCE * one.size) {
                own.truncate(stable_steps(&forward, &episode, &mut rng));
            }
            comparisons.extend(own);
        }
        // An output that happens to be near zero is judged by the size of the others.
        let floor = comparisons.iter().fold(0.0, |largest: f32, one| largest.max(one.size)).min(1.0);
        let agreed = comparisons.iter().filter(|one| one.error <= TOLERANCE * one.size.max(floor)).count();
        ensure!(
            comparisons.len() - agreed <= MAX_MISSES && (agreed > 0 || reach > REACHES[0]),
            "the graph does not compute what the layers that were read from it do{}",
            if reach > REACHES[0] { format!(", once its inputs reach {reach}") } else { String::new() }
        );
    }
    Ok(())
}

fn draw(network: &Network, reach: f64, rng: &mut Pcg64) -> Vec<f32> {
    let value = |input: usize| {
        let draw: f64 = match network.graph.image() {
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

/// Returns the graph's actions over an episode, in which it is given its states back.
fn play(
    reading: &Reading,
    subgraph: &Subgraph,
    reference: &OnnxModel,
    episode: &[Vec<f32>],
) -> Result<Vec<Vec<f32>>> {
    // A graph that resets its state must do that itself.
    let mut states =
        if reading.resets.is_empty() { reading.initial.clone() } else { vec![0.0; reading.initial.len()] };
    let step = |(step, observation): (usize, &Vec<f32>)| {
        let (mut inputs, mut rest) = (Vec::new(), &observation[..]);
        for (index, input) in subgraph.inputs.iter().enumerate() {
            match reading.resets.iter().find(|reset| reset.index == index) {
                Some(reset) => inputs.push(if step == 0 { 1.0 - reset.keeps } else { reset.keeps }),
                None => inputs.extend(rest.split_off(..input.size()).unwrap_or_default()),
            }
        }
        inputs.append(&mut states);
        let outputs = reference.run(&inputs)?;
        states = outputs[subgraph.actions..].concat();
        Ok(outputs[..subgraph.actions].concat())
    };
    episode.iter().enumerate().map(step).collect()
}

/// Returns for how many steps the outputs hardly change when the inputs and the hidden values are nudged.
fn stable_steps(forward: &Forward, episode: &[Vec<f32>], rng: &mut Pcg64) -> usize {
    let mut outputs = |nudge: f32| -> Vec<Vec<f32>> {
        let mut hidden_state = vec![0.0; forward.policy().hidden_state_len()];
        let mut nudged = |values: &mut [f64]| {
            values
                .iter_mut()
                .for_each(|value| *value *= 1.0 + f64::from(if rng.random() { nudge } else { -nudge }))
        };
        let step = |row: &Vec<f32>| {
            let mut inputs: Vec<f64> = row.iter().map(|&value| value.into()).collect();
            nudged(&mut inputs);
            let inputs: Vec<f32> = inputs.into_iter().map(|value| value as f32).collect();
            forward
                .run(forward.inputs(&inputs, true), &mut hidden_state, |_, values| nudged(values))
                .into_iter()
                .map(|value| value as f32)
                .collect()
        };
        episode.iter().map(step).collect()
    };
    let (exact, others) = (outputs(0.0), [outputs(NUDGE), outputs(2.0 * NUDGE)]);
    let is_stable = |step: &usize| {
        let size = largest(exact[*step].iter().copied());
        others.iter().all(|other| {
            largest(exact[*step].iter().zip(&other[*step]).map(|(a, b)| a - b)) <= TOLERANCE * size
        })
    };
    (0..episode.len()).take_while(is_stable).count()
}

/// Compares the two policies' actions over an episode, until the graph's own floats overflow.
fn compare(
    network: &Network,
    forward: &Forward,
    episode: &[Vec<f32>],
    expected: &[Vec<f32>],
) -> Result<Vec<Comparison>> {
    let policy = forward.policy();
    let mut hidden_state = vec![0.0; policy.hidden_state_len()];
    let mut comparisons = Vec::new();
    for (state, expected) in episode.iter().zip(expected) {
        let mut overflows = false;
        let outputs = forward.run(forward.inputs(state, true), &mut hidden_state.clone(), |node, sums| {
            let is_soft = matches!(
                policy.graph.nodes()[node].activation,
                Activation::Softplus | Activation::Mish | Activation::Exp
            );
            let limit = if is_soft { MAX_EXPONENT } else { MAX_VALUE };
            overflows |= sums.iter().any(|&sum| sum > limit || sum < -MAX_VALUE);
        });
        // tract's log-sum-exp takes the exponential of each logit as it is.
        overflows |= expected.iter().any(|value| value.is_infinite())
            && outputs.iter().any(|logit| logit.abs() > MAX_EXPONENT);
        if overflows || expected.iter().any(|value| value.is_nan()) {
            break;
        }
        let mut action = vec![0.0; policy.spec.actions.len()];
        forward.act(state, &mut hidden_state, None, None, &mut action)?;
        let Some(expected) =
            as_actions(expected, &network.ending).filter(|expected| expected.len() == action.len())
        else {
            return Ok(vec![Comparison { error: f32::INFINITY, size: 0.0 }]);
        };
        let (mut errors, mut sizes) = (Vec::new(), Vec::new());
        for (index, (field, start)) in policy.spec.actions.iter().zip(policy.head_starts()).enumerate() {
            if field.domain.choices().is_none() {
                errors.push(action[index] - expected[index]);
                sizes.push(action[index]);
                continue;
            }
            let own = &outputs[start..][..field.domain.width()];
            errors.push(
                own.get(expected[index] as usize)
                    .map_or(f32::INFINITY, |chosen| (own[action[index] as usize] - chosen) as f32),
            );
            sizes.extend(own.iter().map(|&logit| logit as f32));
        }
        comparisons.push(Comparison { error: largest(errors.into_iter()), size: largest(sizes.into_iter()) });
    }
    Ok(comparisons)
}

fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.map(f32::abs).fold(0.0, f32::max)
}

/// Returns the graph's outputs with each softmax replaced by its likeliest choice.
fn as_actions(mut outputs: &[f32], ending: &Ending) -> Option<Vec<f32>> {
    let kinds = match ending {
        Ending::Softmax(widths) => widths.iter().map(|&width| ActionKind::Likeliest(width)).collect(),
        Ending::Mixed(kinds) => kinds.clone(),
        Ending::ArgMax(_) | Ending::Clip(_) | Ending::Tanh { .. } => return Some(outputs.into()),
    };
    let action = |kind: ActionKind| {
        let ActionKind::Likeliest(width) = kind else { return outputs.split_off_first().copied() };
        let own = outputs.split_off(..width)?;
        (0..width).rev().max_by(|&a, &b| own[a].total_cmp(&own[b])).map(|index| index as f32)
    };
    kinds.into_iter().map(action).collect()
}
