//! Brings a value to the scales that an operator needs, with an `affine` layer where it does not have them.

use anyhow::Result;
use policy_runtime::internal::{Operation, affine};

use super::{Activations, HEADROOM, MAX_ACTIVATION, Quantizing};
use crate::tensor::{common_period, cyclic, shortest_period};

pub(crate) const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// What an `affine` layer is to do to one channel, in real numbers.
#[derive(Clone, Copy)]
pub(crate) struct RealChannel {
    /// The gain of the values from zero up, and that of the negative ones. They may differ only if the input has no offset.
    pub gains: [f64; 2],
    pub offset: f64,
    pub bounds: [f64; 2],
}

impl RealChannel {
    pub(crate) const UNCHANGED: Self = Self { gains: [1.0; 2], offset: 0.0, bounds: UNBOUNDED };

    fn in_integers(self, [input_scale, input_offset]: [f64; 2], scale: f64) -> affine::Channel {
        let gains = self.gains.map(|gain| gain * input_scale / scale);
        // The half turns the kernel's rounding down into rounding to nearest.
        let bias = (self.gains[0] * input_offset + self.offset) / scale + 0.5;
        let limit = f64::from(affine::BIAS_LIMIT - 1);
        let shifted = |value: f64, shift: u32| value * f64::from(1u32 << shift);
        let fits = |&shift: &u32| {
            gains.iter().all(|&gain| shifted(gain, shift).abs() <= MAX_ACTIVATION)
                && shifted(bias, shift).abs() <= limit
        };
        let shift = (0..32).rfind(fits).unwrap_or(0);
        affine::Channel {
            gains: gains.map(|gain| shifted(gain, shift).round() as i16),
            bias: shifted(bias, shift).floor().clamp(-limit, limit) as i32,
            shift,
            bounds: self.bounds.map(|bound| (bound / scale).round() as i16),
        }
    }
}

impl Quantizing<'_> {
    /// Appends an `affine` layer whose outputs have these scales. Both lists repeat.
    pub(crate) fn affine(
        &mut self,
        input: &Activations,
        channels: &[RealChannel],
        scales: Vec<f64>,
    ) -> Result<Activations> {
        let period = common_period(&[channels.len(), scales.len(), input.scales.len(), input.offsets.len()]);
        let channel = |index| {
            let given = [cyclic(&input.scales, index), cyclic(&input.offsets, index)];
            cyclic(channels, index).in_integers(given, cyclic(&scales, index))
        };
        let channels = shortest_period((0..period).map(channel).collect());
        self.emit(Operation::Layer(affine::encode(&channels)), &[input], input.length, scales)
    }

    /// Returns the value with no offsets, and with a scale for each of this many channels.
    pub(crate) fn conform(&mut self, input: &Activations, channels: usize) -> Result<Activations> {
        let scales = shortest_period(input.scales.clone());
        if channels.is_multiple_of(scales.len()) && input.offsets.iter().all(|&offset| offset == 0.0) {
            return Ok(Activations { scales: scales.repeat(channels / scales.len()), ..input.clone() });
        }
        self.affine(input, &[RealChannel::UNCHANGED], input.channel_scales(channels))
    }
}

impl Activations {
    /// Returns a scale for each of this many channels that holds the samples with headroom, or else all that the value can be.
    pub(crate) fn channel_scales(&self, channels: usize) -> Vec<f64> {
        let mut extremes = vec![[i16::MAX, i16::MIN]; self.length];
        for sample in self.samples.iter() {
            for ([least, greatest], &value) in extremes.iter_mut().zip(sample) {
                (*least, *greatest) = (value.min(*least), value.max(*greatest));
            }
        }
        let mut scales = vec![0.0f64; channels];
        for (index, ends) in extremes.into_iter().enumerate() {
            let (scale, offset) = (cyclic(&self.scales, index), cyclic(&self.offsets, index));
            let [first, second] = ends.map(|end| (f64::from(end) * scale + offset).abs());
            let range = (HEADROOM * first.max(second)).min(offset.abs() + MAX_ACTIVATION * scale);
            // A value that was always zero here may not be in the field.
            scales[index % channels] = scales[index % channels].max(range / MAX_ACTIVATION).max(scale / 64.0);
        }
        scales
    }
}
