//! What calibration found of one node, and the ranges that follow from it.

use super::{HEADROOM, PROBE_HEADROOM, largest};
use crate::activation::Activation;
use crate::tensor::Patches;

/// A range grows to this many times what the visited states need, at most, to hold the steepest corners as well.
const MAX_GROWTH: f64 = 8.0;
/// The growth limit before a lookup table, whose channels share one scale, and whose segments widen with it.
const MAX_TABLE_GROWTH: f64 = 2.0;

/// One of the graph's nodes, with its calibration statistics.
pub(crate) struct Calibrated {
    /// The node's weights. This is empty if it has none.
    pub matrices: Vec<CalibratedMatrix>,
    pub activation: Activation,
    /// The statistics of each channel's pre-activation.
    pub sums: StatsBySource,
}

/// How some values varied on the visited states, on the random probes, and at the steepest corners.
pub(crate) struct StatsBySource {
    pub visited: Vec<Stats>,
    pub probed: Vec<Stats>,
    pub steepest: Vec<Stats>,
}

pub(crate) struct CalibratedMatrix {
    pub patches: Patches,
    pub weights: Vec<Vec<f64>>,
    /// The mean of each row's pre-activation on the visited states.
    pub means: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Stats {
    pub least: f64,
    pub greatest: f64,
    total: f64,
    count: f64,
}

impl Stats {
    pub(crate) const EMPTY: Self =
        Self { least: f64::INFINITY, greatest: f64::NEG_INFINITY, total: 0.0, count: 0.0 };

    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Self {
        values.fold(Self::EMPTY, Self::with)
    }

    pub(crate) fn with(self, value: f64) -> Self {
        self.join(Self { least: value, greatest: value, total: value, count: 1.0 })
    }

    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            total: self.total + other.total,
            count: self.count + other.count,
        }
    }

    pub(crate) fn mean(&self) -> f64 {
        self.total / self.count
    }
}

impl Calibrated {
    /// Returns the magnitude that each channel's sum must be able to reach without saturating.
    pub(crate) fn output_ranges(&self) -> Vec<f64> {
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
    pub(crate) fn visited_share(&self) -> f64 {
        (largest(self.visited_ranges()) / largest(self.output_ranges())).min(1.0)
    }

    /// Returns the magnitudes that would do for the visited states alone.
    pub(crate) fn visited_ranges(&self) -> Vec<f64> {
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
    pub(crate) fn column_sizes(&self, channels: usize) -> Vec<f64> {
        let mut sizes = vec![0.0f64; channels];
        for pixel in
            self.matrices.iter().flat_map(|matrix| &matrix.weights).flat_map(|row| row.chunks(channels))
        {
            sizes.iter_mut().zip(pixel).for_each(|(size, weight)| *size = size.max(weight.abs()));
        }
        sizes
    }
}
