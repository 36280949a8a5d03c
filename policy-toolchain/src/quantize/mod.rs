//! The quantizer: a float policy and some observations in, integer layers out.
//!
//! docs/quantization.md gives the reasons for each step.

mod dense;
mod files;
mod head;
mod inputs;
mod network;
mod rounding;
mod table;

use anyhow::{Context, Result};
use policy_runtime::internal::{Operation, Scale, Width};

use crate::{Activation, FloatPolicy, Head};
pub(crate) use files::{Files, mock_up};
pub(crate) use inputs::InputRange;
use network::{Layer, Network};

/// The greatest activation.
const FULL_SCALE: f64 = i16::MAX as f64;
/// How much wider than anything seen in calibration a range is made.
const HEADROOM: f64 = 2.0;
/// The most that a feature's step is coarsened to even out the weights that read it.
const MOST_COARSENING: f64 = 32.0;
const TEST_VECTORS: usize = 8;

/// A layer's integer outputs on the calibration set, and what they stand for.
struct Activations {
    /// The real size of one step of each feature.
    steps: Vec<f64>,
    /// One row for each observation.
    samples: Vec<Vec<f64>>,
}

/// All that is learned about a policy once, whatever widths its weights then get.
pub(crate) struct Quantizer<'a> {
    policy: &'a FloatPolicy,
    pub ranges: Vec<InputRange>,
    /// Within the ranges.
    observations: Vec<Vec<f32>>,
    network: Network,
}

impl<'a> Quantizer<'a> {
    pub(crate) fn new(
        policy: &'a FloatPolicy,
        calibration: &[Vec<f32>],
        known: &[Option<[f32; 2]>],
    ) -> Result<Self> {
        let ranges = inputs::choose_ranges(policy, calibration, known)?;
        let clamped = |row: &Vec<f32>| {
            row.iter().zip(&ranges).map(|(value, range)| value.clamp(range.low, range.high)).collect()
        };
        let observations: Vec<_> = calibration.iter().map(clamped).collect();
        let network = Network::new(policy, &observations);
        Ok(Self { policy, ranges, observations, network })
    }

    /// `widths` has one entry for each dense layer.
    pub(crate) fn quantize(&self, widths: &[Width]) -> Result<Files> {
        let layers = &self.network.layers;
        let reader = |index: usize| Some((layers.get(index)?, widths[index]));
        let (scalings, mut activations) =
            inputs::scale(self.policy, &self.ranges, &self.observations, reader(0));
        let mut operations = Vec::new();
        for (index, (layer, &width)) in layers.iter().zip(widths).enumerate() {
            let next = reader(index + 1);
            let finest = dense::finest_steps(layer, &activations.steps);
            let steps = self.output_steps(layer, finest, next);
            let rows = dense::quantize(layer, width, &activations, &steps)
                .with_context(|| format!("layer {index}"))?;
            let relu = layer.activation == Activation::Relu;
            activations =
                Activations { samples: dense::simulate(&rows, width, relu, &activations.samples), steps };
            operations.push(Operation::Dense { width, rows, relu });
            if next.is_none() {
                operations.extend(head::noise(self.policy, &activations.steps));
            }
            if layer.activation.needs_table() {
                let precision = next.map_or(width, |(_, width)| width);
                operations.push(table::apply(layer.activation, precision, &mut activations));
            }
        }
        operations.extend(head::actions(self.policy, &activations.steps)?);
        let tests: Vec<_> = self
            .observations
            .iter()
            .step_by(self.observations.len().div_ceil(TEST_VECTORS))
            .cloned()
            .collect();
        Files::encode(self.policy, scalings, operations, &tests)
    }

    /// The step of each of a layer's outputs, which is no finer than `finest`.
    fn output_steps(&self, layer: &Layer, finest: Vec<f64>, next: Option<(&Layer, Width)>) -> Vec<f64> {
        let mut ranges = layer.output_ranges();
        if next.is_none() && self.policy.head == Head::Clip && !layer.activation.needs_table() {
            head::cover_action_bounds(self.policy, &mut ranges);
        }
        let steps: Vec<f64> =
            ranges.iter().zip(finest).map(|(range, finest)| finest.max(range / FULL_SCALE)).collect();
        // One table serves all of a layer's outputs, and logits are compared with each other.
        if layer.activation.needs_table() || (next.is_none() && self.policy.head == Head::Argmax) {
            vec![steps.iter().copied().fold(0.0, f64::max); steps.len()]
        } else {
            even_out(steps, next)
        }
    }
}

/// Coarsens each feature's step until its column of 8-bit weights is as large as the others.
///
/// A row of weights shares one scale, so a column that is small beside the rest keeps few bits.
/// Activations have bits to spare.
fn even_out(steps: Vec<f64>, reader: Option<(&Layer, Width)>) -> Vec<f64> {
    let Some((reader, Width::Int8)) = reader else { return steps };
    let column_size = |column: usize| steps[column] * largest(reader.weights.iter().map(|row| row[column]));
    let widest = largest((0..steps.len()).map(column_size));
    (0..steps.len())
        .map(|column| steps[column] * (widest / column_size(column)).min(MOST_COARSENING))
        .collect()
}

/// The greatest magnitude.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).fold(0.0, f64::max)
}

/// The least scale that is not below `factor`. There is none for a half or more.
fn scale_above(factor: f64) -> Option<Scale> {
    (0..32).rev().find_map(|shift| {
        let multiplier = (factor * (1u64 << (16 + shift)) as f64).ceil().max(1.0);
        (multiplier <= FULL_SCALE).then(|| Scale::new(multiplier as i16, shift))
    })
}
