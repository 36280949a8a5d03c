//! One range and one scaling for all the values of an image.

use policy_runtime::internal::{Number, PixelFormat};

use super::fixed_point::resolution;
use super::{Activations, InputRange};
use crate::graph::FloatPolicy;
use crate::graph::ImageInput;

/// Returns the input format of an image with this range, for all the planes that the network reads.
pub(super) fn format(policy: &FloatPolicy, image: &ImageInput, range: [f32; 2]) -> PixelFormat {
    let fraction_bits = policy.spec.observations[0].fraction_bits;
    let [low, high] = range.map(|end| end.to_fixed(fraction_bits.into()).max(-i32::MAX));
    let left_shift = low.unsigned_abs().max(high.unsigned_abs()).max(1).leading_zeros() as u16 - 1;
    let [planes, height, width, channels] =
        [image.planes, image.plane.height, image.plane.width, image.plane.channels].map(|size| size as u32);
    PixelFormat {
        planes,
        height,
        width,
        channels,
        low,
        high,
        left_shift,
        fraction_bits: fraction_bits.into(),
    }
}

pub(super) fn quantize(
    policy: &FloatPolicy,
    image: &ImageInput,
    range: &InputRange,
    observations: &[Vec<f32>],
) -> (PixelFormat, Activations) {
    let format = format(policy, image, [range.low, range.high]);
    let scale =
        image.gain * resolution(format.fraction_bits as u8) * 65536.0 / f64::from(1u32 << format.left_shift);
    let activation = |value: f32| format.activation(value.to_fixed(format.fraction_bits.into()));
    let samples = observations.iter().map(|row| image.arranged(row, activation)).collect();
    (format, Activations { scales: vec![scale; image.shape().channels], samples })
}
