//! What the readers of a value would like its scales to be. An operator that is given other scales rescales them, so
//! these wishes only save work and precision.

use policy_runtime::internal::Width;

use super::largest;
use super::rows::subdivisions;

/// An activation on the visited states has about this many times as many levels as an 8-bit weight.
const SPARE_LEVELS: f64 = 32.0;
/// Equalisation coarsens a scale by at most this factor, which is what a channel that no weight reads gets.
const MAX_COARSENING: f64 = 256.0;

/// A mean that is this many standard deviations past a bound is clipped to it whatever the noise.
const NOISE_REACH: f64 = 4.0;
/// Bounds that are wider than this many times the calibrated range would waste too many bits.
const MAX_BOUNDS_RATIO: f64 = 16.0;

#[derive(Clone)]
pub(crate) enum Consumer {
    /// Any scales will do.
    Any,
    Weights {
        /// The greatest weight on each value. The list repeats.
        sizes: Vec<f64>,
        width: Width,
        /// The greatest weight times scale among the values that these are joined to, or zero.
        widest: f64,
    },
    /// One scale for the whole tensor, as a lookup table needs, and logits that are compared.
    OneScale,
    /// One scale that is a power of two, for a recurrent layer's gates.
    Gates {
        /// No coarser scale is needed, as at this one a sum that is clamped gives the same gate as it would otherwise.
        coarsest: f64,
    },
    /// The head, with an entry for each value.
    Actions(Vec<ActionNeed>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ActionNeed {
    Logit,
    Continuous {
        /// The greatest magnitude that the action can have.
        bound: f64,
        /// The standard deviation of the noise that sampling adds.
        noise: f64,
    },
}

impl ActionNeed {
    /// Returns the range that the value needs, if calibration asks for `seen`. A continuous action's reaches its bounds,
    /// and no further, as the rest is clipped.
    pub(crate) fn covering(self, seen: f64) -> f64 {
        let Self::Continuous { bound, noise } = self else { return seen };
        let noise = NOISE_REACH * noise;
        noise + if bound <= MAX_BOUNDS_RATIO * (seen + noise) { bound } else { seen }
    }
}

impl Consumer {
    /// Gates whose sums must not be clamped.
    pub(crate) const WHOLE_GATES: Self = Self::Gates { coarsest: f64::INFINITY };

    /// Returns what suits two readers of one value best.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Gates { .. }, _) | (_, Self::Gates { .. }) => Self::WHOLE_GATES,
            (Self::OneScale, Self::OneScale) => Self::OneScale,
            // One wide channel would coarsen all the others for both readers, so the one that needs it rescales its own copy.
            (Self::OneScale, other) | (other, Self::OneScale) => other.and(Self::Any),
            (Self::Actions(_), _) | (_, Self::Actions(_)) | (Self::Any, Self::Any) => Self::Any,
            (Self::Any, weights) | (weights, Self::Any) => weights,
            (
                Self::Weights { sizes, width, widest },
                Self::Weights { sizes: others, width: other_width, widest: other_widest },
            ) => {
                let count = sizes.len().max(others.len());
                let greater =
                    sizes.iter().cycle().zip(others.iter().cycle()).map(|(own, other)| own.max(*other));
                Self::Weights {
                    sizes: greater.take(count).collect(),
                    width: width.max(other_width),
                    widest: widest.max(other_widest),
                }
            }
        }
    }

    /// Returns the same wish for a value whose channels each become one channel of this one.
    pub(crate) fn for_channels(&self, channels: usize) -> Self {
        let (sizes, width, widest) = match self {
            Self::Weights { sizes, width, widest } => (sizes, width, widest),
            Self::Gates { .. } => return Self::WHOLE_GATES,
            _ => return self.clone(),
        };
        let mut own = vec![0.0f64; channels];
        for (channel, size) in (0..channels).cycle().zip(sizes.iter().cycle()).take(sizes.len().max(channels))
        {
            own[channel] = own[channel].max(*size);
        }
        Self::Weights { sizes: own, width: *width, widest: *widest }
    }
}

/// Equalises channels: coarsens each channel's scale until its columns of weights are as large as the others. A
/// row of weights shares one scale, so a column that is small beside the rest keeps few bits. Activations have bits to
/// spare. `visited`, the scales that would just hold the visited states, says how many.
pub(crate) fn equalize(scales: &[f64], visited: &[f64], consumer: &Consumer) -> Vec<f64> {
    let Consumer::Weights { sizes, width, widest } = consumer.for_channels(scales.len()) else {
        return scales.to_vec();
    };
    let widest = widest.max(largest(sizes.iter().zip(scales).map(|(size, scale)| scale * size)));
    let spare_levels = SPARE_LEVELS / subdivisions(width);
    let coarsened = |((&scale, visited), size): ((&f64, &f64), f64)| {
        let even = (widest / size).min(MAX_COARSENING * scale);
        // At this scale, rounding the activation costs as much as rounding its weights.
        let balanced = (spare_levels * visited * even).sqrt();
        even.min(balanced).max(scale)
    };
    scales.iter().zip(visited).zip(sizes).map(coarsened).collect()
}
