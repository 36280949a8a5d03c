//! The quantizer: a float policy and some observations in, integer layers out.
//!
//! docs/quantization.md gives the reasons for each step.

mod branches;
mod calibration;
mod clips;
mod dense;
mod files;
mod fixed_point;
mod head;
mod inputs;
mod network;
mod pixels;
mod probes;
mod ranges;
mod recurrent;
mod residual;
mod rounding;
mod table;
mod whole_numbers;

use anyhow::{Context, Result};
use policy_runtime::internal::{ConvGeometry, Operation, Scale, Width};
use rayon::prelude::*;

use crate::activation::Activation;
use crate::graph::{self, FloatPolicy, Forward, Head, Pooling};
use crate::progress::Progress;
pub(crate) use files::{Files, mock_up};
use files::{Inputs, test_vectors};
use network::Layer;
pub(crate) use probes::EPISODE_STEPS;
pub(crate) use ranges::{InputRange, Source, choose_ranges, narrowed};

/// The greatest value of a 16-bit activation.
const MAX_ACTIVATION: f64 = i16::MAX as f64;
/// A range is made this many times as wide as what calibration saw on the visited states.
const HEADROOM: f64 = 2.0;
/// A range is made this many times as wide as what the probes reached. They come near a value's extremes already.
const PROBE_HEADROOM: f64 = 1.5;
/// An activation on the visited states has about this many times as many levels as an 8-bit weight.
const SPARE_LEVELS: f64 = 32.0;
/// Equalisation coarsens a scale by at most this factor, which is what a channel that no weight reads gets.
const MAX_COARSENING: f64 = 256.0;

/// A layer's integer outputs on the calibration set, and what they stand for.
#[derive(Clone)]
struct Activations {
    /// The quantization scale of each channel: the real value that an activation of 1 stands for. A vector's features
    /// are its channels.
    scales: Vec<f64>,
    /// The activations, with one row for each observation.
    samples: Vec<Vec<i16>>,
}

/// The next layer that constrains the scales of some activations. Layers that pass scales through, such as pooling, are
/// skipped.
#[derive(Clone, Copy)]
enum Consumer<'a> {
    Weights(&'a Layer, Width),
    /// A lookup table or a stored tensor, each of which needs one scale for the whole tensor.
    Table,
    /// A recurrent layer's gates, which need one scale that is a power of two.
    Gates,
    Add,
    Head,
}

/// A calibrated policy.
pub(crate) struct Quantizer<'a> {
    /// The policy to quantize. It acts as the original does within the ranges, and each of its fields has a fixed-point
    /// scale.
    pub policy: FloatPolicy,
    forward: Forward<'a>,
    pub ranges: Vec<InputRange>,
    /// The names of the fields whose fixed-point scales are too coarse for them.
    pub coarse_fields: Vec<String>,
    /// The calibration inputs, clamped to the ranges. The visited ones come first, and then the probes.
    observations: Vec<Vec<f32>>,
    visited: usize,
    /// The float policy's hidden state before each observation.
    hidden_states: Vec<Vec<f32>>,
    layers: Vec<Layer>,
    progress: &'a Progress<'a>,
}

impl Quantizer<'_> {
    /// Quantizes the policy with these sizes of weight, one for each layer that has weights.
    pub(crate) fn quantize(&self, widths: &[Width]) -> Result<Files> {
        let policy = &self.policy;
        let widths = width_of_each(&self.policy, widths);
        let (inputs, mut activations) = match &policy.image {
            Some(image) => {
                let (format, activations) =
                    pixels::quantize(policy, image, &self.ranges[0], &self.observations);
                (Inputs::Pixels(format), activations)
            }
            None => {
                let consumer = self.consumer(0, &widths);
                let (scalings, activations) =
                    inputs::quantize(policy, &self.ranges, &self.observations, consumer);
                (Inputs::Scaled(scalings), activations)
            }
        };
        let mut operations = Vec::new();
        let mut kept = Vec::new();
        let mut stored = Vec::new();
        for (index, (layer, &width)) in self.layers.iter().zip(&widths).enumerate() {
            let source = &policy.layers[index];
            let next = self.consumer(index + 1, &widths);
            let is_last = index + 1 == widths.len();
            match source {
                graph::Layer::Dense(_) | graph::Layer::Convolution { .. } => {
                    let scales =
                        self.output_scales(layer, dense::finest_scales(layer, &activations.scales), next);
                    let passes = self
                        .round(layer, width, &activations, &scales)
                        .with_context(|| format!("layer {index}"))?;
                    let inputs = if is_last { &[] } else { &activations.samples[..] };
                    let samples = self.simulate(layer, &passes, width, inputs)?;
                    activations = Activations { samples, scales };
                    operations.push(files::weighted(source, layer.input, width, passes)?);
                }
                graph::Layer::Pool(pooling, _) => {
                    operations.push(pool(*pooling, source.geometry(layer.input)?, &mut activations))
                }
                graph::Layer::Activation(Activation::Relu) => {
                    activations.samples.iter_mut().flatten().for_each(|value| *value = (*value).max(0));
                    operations.push(Operation::Relu);
                }
                graph::Layer::Activation(_) => {}
                graph::Layer::Recurrent(recurrent) => {
                    let operation = self.recur(index, recurrent, width, &mut activations);
                    operations.push(operation.with_context(|| format!("layer {index}"))?);
                }
                graph::Layer::Store => {
                    stored.push(activations.clone());
                    operations.push(Operation::Store);
                }
                &graph::Layer::Fetch(values, shape) => {
                    activations = branches::fetch(&stored, values, shape.channels);
                    operations.push(Operation::Fetch(values));
                }
                &graph::Layer::Modulate(values) => {
                    let controls = branches::fetch(&stored, values, values.count);
                    let multipliers =
                        branches::modulate(&controls, &mut activations, self.needs_one_scale(layer, next));
                    operations.push(Operation::Modulate(values, multipliers));
                }
                graph::Layer::Keep => {
                    kept.push(activations.clone());
                    operations.push(Operation::Keep);
                }
                graph::Layer::Add => {
                    let wanted = self.output_scales(layer, vec![0.0; layer.output.channels], next);
                    let kept = kept.pop().expect("the policy was validated");
                    operations.push(residual::add(
                        kept,
                        &mut activations,
                        wanted,
                        self.needs_one_scale(layer, next),
                    ));
                }
            }
            if is_last {
                operations.extend(head::noise(policy, &activations.scales));
            }
            if layer.activation.needs_table() {
                let precision = if let Consumer::Weights(_, width) = next { width } else { width };
                operations.push(table::apply(
                    layer.activation,
                    precision,
                    layer.visited_share(),
                    &mut activations,
                ));
            }
        }
        operations.extend(head::actions(policy, &activations.scales));
        let spacing = self.visited.div_ceil(test_vectors(policy));
        let tests: Vec<_> = self.observations[..self.visited].iter().step_by(spacing).cloned().collect();
        Files::encode(policy, inputs, operations, &tests)
    }

    /// Returns the consumer of the activations that enter the layer with this index.
    fn consumer(&self, index: usize, widths: &[Width]) -> Consumer<'_> {
        let consumer = |index: usize| match &self.policy.layers[index] {
            graph::Layer::Recurrent(_) => Some(Consumer::Gates),
            graph::Layer::Store => Some(Consumer::Table),
            layer if layer.weighted().is_some() => {
                Some(Consumer::Weights(&self.layers[index], widths[index]))
            }
            graph::Layer::Add | graph::Layer::Fetch(..) | graph::Layer::Modulate(_) => Some(Consumer::Add),
            layer => layer.activation().needs_table().then_some(Consumer::Table),
        };
        (index..self.layers.len()).find_map(consumer).unwrap_or(Consumer::Head)
    }

    /// Returns whether a layer's outputs need a per-tensor scale, as one table serves them all, or as they
    /// are logits to compare.
    fn needs_one_scale(&self, layer: &Layer, next: Consumer) -> bool {
        layer.activation.needs_table()
            || matches!((next, self.policy.head), (Consumer::Table, _) | (Consumer::Head, Head::Argmax))
    }

    /// Chooses the scale of each of a layer's output channels, no finer than `finest`.
    fn output_scales(&self, layer: &Layer, finest: Vec<f64>, next: Consumer) -> Vec<f64> {
        let visited = layer.visited_ranges();
        let mut ranges = layer.output_ranges();
        if matches!((next, self.policy.head), (Consumer::Head, Head::Clip)) && !layer.activation.needs_table()
        {
            head::cover_action_bounds(&self.policy, &mut ranges);
        }
        let [visited, scales] = [visited, ranges].map(|ranges| -> Vec<f64> {
            ranges.iter().zip(&finest).map(|(range, finest)| finest.max(range / MAX_ACTIVATION)).collect()
        });
        match next {
            Consumer::Gates => recurrent::power_of_two_scales(scales),
            _ if self.needs_one_scale(layer, next) => per_tensor(scales),
            _ => equalize(&scales, &visited, next),
        }
    }
}

/// Gives every layer a size of weight. A layer without weights takes that of the last layer before it that has them.
fn width_of_each(policy: &FloatPolicy, widths: &[Width]) -> Vec<Width> {
    let mut rest = widths.iter();
    let mut width = widths.first().copied().unwrap_or(Width::Int8);
    let next = |layer: &graph::Layer| {
        width = layer.weighted().and_then(|_| rest.next().copied()).unwrap_or(width);
        width
    };
    policy.layers.iter().map(next).collect()
}

fn pool(pooling: Pooling, geometry: ConvGeometry, activations: &mut Activations) -> Operation {
    activations.samples.par_iter_mut().for_each(|sample| {
        *sample =
            pooling.apply(&geometry, &widened(sample)).iter().map(|value| value.round() as i16).collect();
    });
    files::pooled(pooling, geometry)
}

fn widened(sample: &[i16]) -> Vec<f64> {
    sample.iter().map(|&value| value.into()).collect()
}

fn per_tensor(scales: Vec<f64>) -> Vec<f64> {
    vec![scales.iter().copied().fold(0.0, f64::max); scales.len()]
}

/// Equalises channels: coarsens each channel's scale until its columns of 8-bit weights are as large as the others. A
/// row of weights shares one scale, so a column that is small beside the rest keeps few bits. Activations have bits to
/// spare. `visited`, the scales that would just hold the visited states, says how many.
fn equalize(scales: &[f64], visited: &[f64], consumer: Consumer) -> Vec<f64> {
    let Consumer::Weights(consumer, Width::Int8) = consumer else { return scales.to_vec() };
    let sizes = consumer.column_sizes(scales.len());
    let widest = largest(sizes.iter().zip(scales).map(|(size, scale)| scale * size));
    let coarsened = |((&scale, visited), size): ((&f64, &f64), f64)| {
        let even = (widest / size).min(MAX_COARSENING * scale);
        // At this scale, rounding the activation costs as much as rounding its weights.
        let balanced = (SPARE_LEVELS * visited * even).sqrt();
        even.min(balanced).max(scale)
    };
    scales.iter().zip(visited).zip(sizes).map(coarsened).collect()
}

/// Returns the greatest magnitude.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).fold(0.0, f64::max)
}

/// Returns the least fixed-point multiplier that is not below `factor`, or `None` if that is a half or more.
fn multiplier_above(factor: f64) -> Option<Scale> {
    (0..32).rev().find_map(|shift| {
        let multiplier = (factor * (1u64 << (16 + shift)) as f64).ceil().max(1.0);
        (multiplier <= MAX_ACTIVATION).then(|| Scale::new(multiplier as i16, shift))
    })
}
