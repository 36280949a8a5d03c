//! Runs the float graph over the calibration set, and gathers what each node gives.

use anyhow::Result;
use rayon::prelude::*;

use crate::activation::Activation;
use crate::graph::{FloatPolicy, Forward, Head, Kind, Node, Source};
use crate::integer::{Calibrated, CalibratedMatrix, Stats, StatsBySource};
use crate::operators::Dense;
use crate::progress::Progress;
use crate::tensor::{Matrix, Shape};

/// The observations are shared out in this many parts, however many threads there are.
const PARTS: usize = 16;

/// Returns the nodes with their statistics, and those of the graph's output. The random probes start at the index `probed`,
/// and the steepest corners at `steepest`.
pub(super) fn calibrate(
    forward: &Forward,
    observations: &[Vec<f32>],
    hidden_states: &[Vec<f32>],
    [probed, steepest]: [usize; 2],
    progress: &Progress,
) -> Result<(Vec<Calibrated>, StatsBySource)> {
    let policy = forward.policy();
    let output = policy.graph.output();
    let last = &policy.graph.nodes()[output];
    let centres = policy.head == Head::Argmax
        && last.downcast::<Dense>().is_some()
        && last.activation == Activation::Identity
        && policy.graph.readers()[output] == 1;
    let [visited, probed, steepest] = [0..probed, probed..steepest, steepest..observations.len()]
        .map(|part| stats(forward, &observations[part.clone()], &hidden_states[part], centres, progress));
    let all = visited?.into_iter().zip(probed?).zip(steepest?);
    let mut stats: Vec<_> =
        all.map(|((visited, probed), steepest)| StatsBySource { visited, probed, steepest }).collect();
    let outputs = stats.pop().expect("the outputs come last");
    let mut calibrated = by_channel(policy, &forward.shapes, stats);
    if centres {
        centre_rows(&mut calibrated[output].matrices[0].weights, policy.head_widths());
    }
    Ok((calibrated, outputs))
}

/// Returns statistics for a mock-up. Each node gets its own, as two layers with equal parameters would share them.
pub(super) fn made_up(policy: &FloatPolicy) -> Result<Vec<Calibrated>> {
    let shapes = policy.graph.shapes()?;
    let stats = |(index, (node, &shape)): (usize, (&Node, &Shape))| {
        let reach = 2.0 + index as f64 / shapes.len() as f64;
        let each = vec![
            Stats::of([-reach, reach].into_iter());
            measured(node, shape).map_or(0, |shape| shape.size())
        ];
        StatsBySource { visited: each.clone(), probed: each.clone(), steepest: each }
    };
    Ok(by_channel(policy, &shapes, policy.graph.nodes().iter().zip(&shapes).enumerate().map(stats).collect()))
}

/// Returns the shape of the values that a node chooses scales for.
fn measured(node: &Node, shape: Shape) -> Option<Shape> {
    match &node.kind {
        Kind::Source(source) => matches!(source, Source::State { .. }).then_some(shape),
        Kind::Operator(operator) => operator.measured(shape),
    }
}

/// Joins the statistics of each channel's values, and puts each node's weights beside them.
fn by_channel(policy: &FloatPolicy, shapes: &[Shape], stats: Vec<StatsBySource>) -> Vec<Calibrated> {
    let calibrated =
        |((index, node), StatsBySource { visited, probed, steepest }): ((usize, &Node), StatsBySource)| {
            let shape = measured(node, shapes[index]).unwrap_or(shapes[index]);
            let of_channel = |stats: &[Stats], channel: usize, pixels: &mut dyn Iterator<Item = usize>| {
                pixels
                    .filter_map(|pixel| stats.get(pixel * shape.channels + channel).copied())
                    .fold(Stats::EMPTY, Stats::join)
            };
            let matrix = |Matrix { patches, weights }| {
                let mean = |channel| {
                    of_channel(
                        &visited,
                        channel,
                        &mut (0..patches.count()).map(|index| patches.target(index)),
                    )
                    .mean()
                };
                let widen = |row: &[f32]| row.iter().map(|&weight| weight.into()).collect();
                let weights = weights.chunks(patches.size()).map(widen).collect();
                CalibratedMatrix { patches, weights, means: (0..shape.channels).map(mean).collect() }
            };
            let inputs: Vec<Shape> = node.inputs.iter().map(|&input| shapes[input]).collect();
            let matrices = node
                .operator()
                .into_iter()
                .flat_map(|operator| operator.matrices(&inputs))
                .map(matrix)
                .collect();
            let [visited, probed, steepest] = [&visited, &probed, &steepest].map(|stats| {
                (0..shape.channels)
                    .map(|channel| of_channel(stats, channel, &mut (0..shape.pixels())))
                    .collect()
            });
            let is_squashed = index == policy.graph.output() && policy.head == Head::Tanh;
            let activation = if is_squashed { Activation::Tanh } else { node.activation };
            Calibrated { matrices, activation, sums: StatsBySource { visited, probed, steepest } }
        };
    policy.graph.nodes().iter().enumerate().zip(stats).map(calibrated).collect()
}

/// Gathers the statistics of each layer's pre-activations, and lastly those of the network's outputs.
fn stats(
    forward: &Forward,
    observations: &[Vec<f32>],
    hidden_states: &[Vec<f32>],
    centres: bool,
    progress: &Progress,
) -> Result<Vec<Vec<Stats>>> {
    let graph = &forward.policy().graph;
    let count = graph.nodes().len();
    let sums = |(node, &shape): (&Node, &Shape)| {
        vec![Stats::EMPTY; measured(node, shape).map_or(0, |shape| shape.size())]
    };
    let part = |(observations, hidden_states): (&[Vec<f32>], &[Vec<f32>])| {
        let mut all: Vec<_> = graph.nodes().iter().zip(&forward.shapes).map(sums).collect();
        all.push(vec![Stats::EMPTY; forward.shapes[graph.output()].size()]);
        let include = |stats: &mut [Stats], values: &[f64]| {
            stats.iter_mut().zip(values).for_each(|(one, value)| *one = one.with(*value));
        };
        for (observation, hidden_state) in observations.iter().zip(hidden_states) {
            progress.tick()?;
            let outputs = forward.run(
                forward.inputs(observation, false),
                &mut hidden_state.clone(),
                |index, values| {
                    if centres && index == graph.output() {
                        centre(values, forward.policy().head_widths());
                    }
                    include(&mut all[index], values);
                },
            );
            include(&mut all[count], &outputs);
        }
        Ok(all)
    };
    let size = observations.len().div_ceil(PARTS).max(1);
    let parts: Vec<_> =
        observations.par_chunks(size).zip(hidden_states.par_chunks(size)).map(part).collect::<Result<_>>()?;
    let join = |mut all: Vec<Vec<Stats>>, part: Vec<Vec<Stats>>| {
        all.iter_mut()
            .flatten()
            .zip(part.into_iter().flatten())
            .for_each(|(all, part)| *all = all.join(part));
        all
    };
    Ok(parts.into_iter().fold(part((&[], &[]))?, join))
}

/// Subtracts the mean row from each action's logits. That changes no choice, and spends the bits
/// on their differences, which in a Q-network are tiny beside the values.
fn centre_rows(mut weights: &mut [Vec<f64>], widths: impl Iterator<Item = usize>) {
    for rows in widths.map_while(|width| weights.split_off_mut(..width)) {
        for column in 0..rows[0].len() {
            let mean = Stats::of(rows.iter().map(|row| row[column])).mean();
            rows.iter_mut().for_each(|row| row[column] -= mean);
        }
    }
}

/// Subtracts each action's mean logit from its logits, as [`centre_rows`] does through the weights.
fn centre(mut logits: &mut [f64], widths: impl Iterator<Item = usize>) {
    for own in widths.map_while(|width| logits.split_off_mut(..width)) {
        let mean = own.iter().sum::<f64>() / own.len() as f64;
        own.iter_mut().for_each(|logit| *logit -= mean);
    }
}
