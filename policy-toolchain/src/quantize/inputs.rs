//! Maps the range of each observation on to 16 bits.

use policy_runtime::internal::{InputScaling, Number};
use simulator::Field;

use super::fixed_point::resolution;
use super::ranges::tie;
use super::{Activations, Consumer, InputRange, MAX_ACTIVATION, equalize, multiplier_above};
use crate::graph::FloatPolicy;

pub(super) fn quantize(
    policy: &FloatPolicy,
    ranges: &[InputRange],
    observations: &[Vec<f32>],
    consumer: Consumer,
) -> (Vec<InputScaling>, Activations) {
    let spec = &policy.spec;
    let fields = || spec.observations.iter().zip(ranges);
    // A range that is narrower than the field's resolution still needs a scale above zero.
    let finest = fields().map(|(field, range)| {
        (f64::from(range.high) - f64::from(range.low) + 4.0 * resolution(field.fraction_bits))
            / (2.0 * (MAX_ACTIVATION - 4.0))
    });
    let finest: Vec<f64> = finest.collect();
    let mut wanted = equalize(&finest, &finest, consumer);
    tie(&mut wanted, &policy.encoding.origins(), |scale, other| *scale = scale.min(*other));
    let scalings: Vec<_> =
        fields().zip(wanted).map(|((field, range), scale)| scaling(field, range, scale)).collect();

    let gains: Vec<f64> =
        scalings.iter().map(|scaling| scaling.scale.factor() * (1u64 << scaling.left_shift) as f64).collect();
    let simulate = |row: &Vec<f32>| {
        let centred = row.iter().zip(&scalings).map(|(value, scaling)| {
            f64::from(value.to_fixed(scaling.fraction_bits.into())) - f64::from(scaling.centre())
        });
        centred.zip(&gains).map(|(centred, gain)| (centred * gain).floor() as i16).collect()
    };
    let scales = spec
        .observations
        .iter()
        .zip(&gains)
        .map(|(field, gain)| resolution(field.fraction_bits) / gain)
        .collect();
    let activations = Activations { scales, samples: observations.iter().map(simulate).collect() };
    (scalings, activations)
}

fn scaling(field: &Field, range: &InputRange, scale: f64) -> InputScaling {
    let [low, high] = [range.low, range.high].map(|end| end.to_fixed(field.fraction_bits.into()));
    let half = high.abs_diff(low) / 2 + 2;
    let left_shift = half.leading_zeros().saturating_sub(1);
    let multiplier = multiplier_above(resolution(field.fraction_bits) / scale / (1u64 << left_shift) as f64);
    let multiplier = multiplier.expect("a shifted range has 30 bits, and an activation 16");
    InputScaling {
        low,
        high,
        scale: multiplier,
        left_shift: left_shift as u16,
        fraction_bits: field.fraction_bits.into(),
    }
}
