//! The float policy's layers as matrices on raw observations, with what each one outputs in calibration.

use anyhow::Result;
use rayon::prelude::*;

use super::{HEADROOM, PROBE_HEADROOM, largest};
use crate::activation::Activation;
use crate::graph::{self, Forward, Head, Patches, Shape};
use crate::progress::Progress;

/// The observations are shared out in this many parts, however many threads there are.
const PARTS: usize = 16;

/// A range grows to this many times what the visited states need, at most, to hold the steepest corners as well.
const MAX_GROWTH: f64 = 8.0;
/// The growth limit before a lookup table, whose channels share one scale, and whose segments widen with it.
const MAX_TABLE_GROWTH: f64 = 2.0;

/// One of the policy's layers, with its calibration statistics.
pub(super) struct Layer {
    pub input: Shape,
    pub output: Shape,
    /// The layer's weights. This is empty if it has none.
    pub matrices: Vec<Matrix>,
    pub activation: Activation,
    /// The statistics of each channel's pre-activation.
    pub sums: StatsBySource,
}

/// How some values varied on the visited states, on the random probes, and at the steepest corners.
pub(super) struct StatsBySource {
    pub visited: Vec<Stats>,
    pub probed: Vec<Stats>,
    steepest: Vec<Stats>,
}

pub(super) struct Matrix {
    pub patches: Patches,
    pub weights: Vec<Vec<f64>>,
    /// The mean of each row's pre-activation on the visited states.
    pub means: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Stats {
    pub least: f64,
    pub greatest: f64,
    total: f64,
    count: f64,
}

impl Stats {
    const EMPTY: Self = Self { least: f64::INFINITY, greatest: f64::NEG_INFINITY, total: 0.0, count: 0.0 };

    pub(super) fn of(values: impl Iterator<Item = f64>) -> Self {
        values.fold(Self::EMPTY, Self::with)
    }

    fn with(self, value: f64) -> Self {
        self.join(Self { least: value, greatest: value, total: value, count: 1.0 })
    }

    fn join(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            total: self.total + other.total,
            count: self.count + other.count,
        }
    }

    fn mean(&self) -> f64 {
        self.total / self.count
    }
}

/// Returns the layers, and the last one's outputs. The random probes start at the index `probed`, and
/// the steepest corners at `steepest`.
pub(super) fn calibrate(
    forward: &Forward,
    observations: &[Vec<f32>],
    hidden_states: &[Vec<f32>],
    [probed, steepest]: [usize; 2],
    progress: &Progress,
) -> Result<(Vec<Layer>, StatsBySource)> {
    let policy = forward.policy();
    let centres = policy.head == Head::Argmax
        && matches!(policy.layers.last(), Some(graph::Layer::Dense(last)) if last.activation == Activation::Identity);
    let [visited, probed, steepest] = [0..probed, probed..steepest, steepest..observations.len()]
        .map(|part| stats(forward, &observations[part.clone()], &hidden_states[part], centres, progress));
    let all = visited?.into_iter().zip(probed?).zip(steepest?);
    let mut stats: Vec<_> =
        all.map(|((visited, probed), steepest)| StatsBySource { visited, probed, steepest }).collect();
    let outputs = stats.pop().expect("the outputs come last");
    let layer = |(index, (layer, StatsBySource { visited, probed, steepest })): (
        usize,
        (&graph::Layer, StatsBySource),
    )| {
        let [input, output] = shapes_of(forward, index);
        let of_channel = |stats: &[Stats], channel: usize, pixels: &mut dyn Iterator<Item = usize>| {
            pixels
                .filter_map(|pixel| stats.get(pixel * output.channels + channel).copied())
                .fold(Stats::EMPTY, Stats::join)
        };
        let matrix = |graph::Matrix { patches, weights }| {
            let mean = |channel| {
                of_channel(&visited, channel, &mut (0..patches.count()).map(|index| patches.target(index)))
                    .mean()
            };
            let widen = |row: &[f32]| row.iter().map(|&weight| weight.into()).collect();
            let weights = weights.chunks(patches.size()).map(widen).collect();
            Matrix { patches, weights, means: (0..output.channels).map(mean).collect() }
        };
        let [visited, probed, steepest] = [&visited, &probed, &steepest].map(|stats| {
            (0..output.channels)
                .map(|channel| of_channel(stats, channel, &mut (0..output.pixels())))
                .collect()
        });
        let matrices = layer.matrices(input).into_iter().map(matrix).collect();
        Layer {
            input,
            output,
            matrices,
            activation: layer.activation(),
            sums: StatsBySource { visited, probed, steepest },
        }
    };
    let mut layers: Vec<Layer> = policy.layers.iter().zip(stats).enumerate().map(layer).collect();

    // The normaliser's mean is made up for by each bias, and its clip is a part of each input's range.
    if let Some(normalizer) = &policy.normalizer {
        for row in &mut layers[0].matrices[0].weights {
            row.iter_mut().zip(&normalizer.std_dev).for_each(|(weight, std_dev)| *weight /= std_dev);
        }
    }
    let last = layers.last_mut().expect("the policy was validated");
    if centres {
        centre_rows(&mut last.matrices[0].weights, policy.head_widths());
    }
    if policy.head == Head::Tanh {
        last.activation = Activation::Tanh;
    }
    Ok((layers, outputs))
}

/// Returns what a layer's weights read and write.
fn shapes_of(forward: &Forward, index: usize) -> [Shape; 2] {
    match &forward.policy().layers[index] {
        graph::Layer::Recurrent(layer) => [layer.units(), layer.state.bias.len()].map(Shape::vector),
        _ => [forward.shapes[index], forward.shapes[index + 1]],
    }
}

/// Gathers the statistics of each layer's pre-activations, and lastly those of the network's outputs.
fn stats(
    forward: &Forward,
    observations: &[Vec<f32>],
    hidden_states: &[Vec<f32>],
    centres: bool,
    progress: &Progress,
) -> Result<Vec<Vec<Stats>>> {
    let layers = &forward.policy().layers;
    let sums = |(index, layer): (usize, &graph::Layer)| {
        let has_sums = layer.weighted().is_some() || matches!(layer, graph::Layer::Add);
        vec![Stats::EMPTY; if has_sums { shapes_of(forward, index)[1].size() } else { 0 }]
    };
    let part = |(observations, hidden_states): (&[Vec<f32>], &[Vec<f32>])| {
        let mut all: Vec<_> = layers.iter().enumerate().map(sums).collect();
        all.push(vec![Stats::EMPTY; forward.shapes[layers.len()].size()]);
        let include = |stats: &mut [Stats], values: &[f64]| {
            stats.iter_mut().zip(values).for_each(|(one, value)| *one = one.with(*value));
        };
        for (observation, hidden_state) in observations.iter().zip(hidden_states) {
            progress.tick()?;
            let outputs = forward.run(
                forward.inputs(observation, false),
                &mut hidden_state.clone(),
                |index, values| {
                    if centres && index + 1 == layers.len() {
                        centre(values, forward.policy().head_widths());
                    }
                    include(&mut all[index], values);
                },
            );
            include(&mut all[layers.len()], &outputs);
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

impl Layer {
    /// Returns the magnitude that each channel's sum must be able to reach without saturating.
    pub(super) fn output_ranges(&self) -> Vec<f64> {
        let reach = |&Stats { least, greatest, .. }: &Stats| {
            let reach = if self.activation == Activation::Relu { greatest } else { greatest.max(-least) };
            (PROBE_HEADROOM * reach).min(self.activation.flat_beyond().unwrap_or(f64::INFINITY))
        };
        let growth = if self.activation.needs_table() { MAX_TABLE_GROWTH } else { MAX_GROWTH };
        let range = |((visited, probed), steepest): ((f64, _), _)| {
            visited.max(reach(probed)).max(reach(steepest).min(growth * visited))
        };
        self.visited_ranges().into_iter().zip(&self.sums.probed).zip(&self.sums.steepest).map(range).collect()
    }

    /// Returns the share of the widest output range that the visited states need.
    pub(super) fn visited_share(&self) -> f64 {
        (largest(self.visited_ranges()) / largest(self.output_ranges())).min(1.0)
    }

    /// Returns the magnitudes that would do for the visited states alone.
    pub(super) fn visited_ranges(&self) -> Vec<f64> {
        let range =
            |&Stats { least, greatest, .. }: &Stats| match (self.activation, self.activation.flat_beyond()) {
                // A unit that calibration never switched on may still fire in the field.
                (Activation::Relu, _) => HEADROOM * greatest.max((greatest - least) / 4.0),
                (_, Some(flat)) => flat.min(4.0 * HEADROOM * largest([least, greatest])),
                (_, None) => HEADROOM * largest([least, greatest]),
            };
        self.sums.visited.iter().map(range).collect()
    }

    /// Returns the greatest weight on each of `channels` channels of its input.
    pub(super) fn column_sizes(&self, channels: usize) -> Vec<f64> {
        let mut sizes = vec![0.0f64; channels];
        for pixel in
            self.matrices.iter().flat_map(|matrix| &matrix.weights).flat_map(|row| row.chunks(channels))
        {
            sizes.iter_mut().zip(pixel).for_each(|(size, weight)| *size = size.max(weight.abs()));
        }
        sizes
    }
}
