//! What an operator is quantized with: its calibration, its operands as integers, and what its readers need of it.
//!
//! docs/reference/quantization.md gives the reasons for each step.

mod calibrated;
mod consumer;
mod quantizing;
mod rescale;
mod rounding;
mod rows;
mod table;

use std::sync::Arc;

use policy_runtime::internal::Scale;

pub(crate) use calibrated::{Calibrated, CalibratedMatrix, Stats, StatsBySource};
pub(crate) use consumer::{ActionNeed, Consumer, equalize};
pub(crate) use quantizing::{Quantizing, Samples};
pub(crate) use rescale::{RealChannel, UNBOUNDED};

/// The greatest value of a 16-bit activation.
pub(crate) const MAX_ACTIVATION: f64 = i16::MAX as f64;
/// A range is made this many times as wide as what calibration saw on the visited states.
pub(crate) const HEADROOM: f64 = 2.0;
/// A range is made this many times as wide as what the probes reached. They come near a value's extremes already.
pub(crate) const PROBE_HEADROOM: f64 = 1.5;

/// The scale at which a recurrent layer's gates add their sums, which is Q16.16.
pub(crate) const GATE_SCALE: f64 = 1.0 / 65536.0;

/// A value of the integer graph: what its numbers stand for, and what they are on the calibration set.
///
/// A number stands for itself times its scale, plus its offset. Both lists repeat, so one entry serves a whole tensor.
#[derive(Clone)]
pub(crate) struct Activations {
    /// The index of the encoder's node that gives the value.
    pub node: usize,
    pub length: usize,
    pub scales: Vec<f64>,
    pub offsets: Vec<f64>,
    /// The numbers, with one row for each observation. There are none in a mock-up, or if nothing reads them.
    pub samples: Arc<Vec<Vec<i16>>>,
}

pub(crate) fn widened(sample: &[i16]) -> Vec<f64> {
    sample.iter().map(|&value| value.into()).collect()
}

/// Gives every channel the coarsest of their scales.
pub(crate) fn per_tensor(scales: Vec<f64>) -> Vec<f64> {
    vec![scales.iter().copied().fold(0.0, f64::max); scales.len()]
}

/// Returns the least left shift that takes sums of this scale to that of a recurrent layer's gates, or past it.
pub(crate) fn gate_shift(scale: f64) -> u32 {
    ((scale / GATE_SCALE).ceil() as u32).min(1 << 31).next_power_of_two().ilog2()
}

/// Returns the finest scale that is at least each of these, and that a left shift turns into the gates' own.
pub(crate) fn gate_scale(scales: &[f64]) -> f64 {
    GATE_SCALE * f64::from(1u32 << gate_shift(largest(scales.iter().copied())))
}

/// Returns the greatest magnitude.
pub(crate) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).fold(0.0, f64::max)
}

/// Returns the least fixed-point multiplier that is not below `factor`, or `None` if that is a half or more.
pub(crate) fn multiplier_above(factor: f64) -> Option<Scale> {
    (0..32).rev().find_map(|shift| {
        let multiplier = (factor * (1u64 << (16 + shift)) as f64).ceil().max(1.0);
        (multiplier <= MAX_ACTIVATION).then(|| Scale::new(multiplier as i16, shift))
    })
}
