//! Maps the values that come from outside the graph on to 16 bits.

use std::ops::Range;

use anyhow::Result;
use policy_runtime::internal::{InputScaling, Number, Operation, PixelFormat, Scale, phase};
use simulator::Field;

use super::InputRange;
use super::fixed_point::resolution;
use super::ranges::tie;
use crate::graph::{Angle, FloatPolicy, Source};
use crate::integer::{Activations, Consumer, MAX_ACTIVATION, Quantizing, equalize, multiplier_above};
use crate::operators::Sine;
use crate::tensor::ImageInput;

/// The scale of a mock-up's inputs, and the finest that a state can have.
const FINE_SCALE: f64 = 1e-9;

/// `ranges` is empty for a mock-up.
pub(super) fn quantize(
    q: &mut Quantizing,
    policy: &FloatPolicy,
    source: &Source,
    ranges: &[InputRange],
) -> Result<Activations> {
    match source {
        Source::Features(columns) if q.is_mock_up() => {
            let scaling =
                InputScaling { low: 0, high: 0, scale: Scale::new(0, 0), left_shift: 0, fraction_bits: 0 };
            Ok(q.push(
                Operation::Input(vec![scaling; columns.len()]),
                &[],
                columns.len(),
                vec![FINE_SCALE],
                Vec::new(),
            ))
        }
        Source::Features(columns) => Ok(features(q, policy, columns.clone(), &ranges[columns.clone()])),
        Source::Pixels { start, image } => {
            let range = ranges.get(*start).map_or([0.0; 2], |range| [range.low, range.high]);
            Ok(pixels(q, &policy.spec.observations[*start], *start, image, range))
        }
        Source::Angles(angles) => self::angles(q, policy, angles),
        Source::State { initial, .. } => Ok(state(q, initial)),
    }
}

/// Returns the normaliser's mean and standard deviation for an input.
fn statistics(policy: &FloatPolicy, column: usize) -> [f64; 2] {
    policy
        .normalizer
        .as_ref()
        .map_or([0.0, 1.0], |normalizer| [normalizer.mean[column], normalizer.std_dev[column]])
}

/// The normaliser only changes what the numbers stand for, and its clip is a part of each input's range.
fn features(
    q: &mut Quantizing,
    policy: &FloatPolicy,
    columns: Range<usize>,
    ranges: &[InputRange],
) -> Activations {
    let fields = &policy.spec.observations[columns.clone()];
    // A range that is narrower than the field's resolution still needs a scale above zero.
    let finest = fields.iter().zip(ranges).map(|(field, range)| {
        (f64::from(range.high) - f64::from(range.low) + 4.0 * resolution(field.fraction_bits))
            / (2.0 * (MAX_ACTIVATION - 4.0))
    });
    let finest: Vec<f64> = finest.collect();
    let mut consumer = q.next.for_channels(columns.len());
    if let Consumer::Weights { sizes, .. } = &mut consumer {
        sizes
            .iter_mut()
            .zip(columns.clone())
            .for_each(|(size, column)| *size /= statistics(policy, column)[1]);
    }
    let mut wanted = equalize(&finest, &finest, &consumer);
    tie(&mut wanted, &policy.encoding.origins()[columns.clone()], |scale, other| *scale = scale.min(*other));
    let scalings: Vec<_> = fields
        .iter()
        .zip(ranges)
        .zip(wanted)
        .map(|((field, range), scale)| scaling(field, range, scale))
        .collect();
    let gains: Vec<f64> =
        scalings.iter().map(|scaling| scaling.scale.factor() * (1u64 << scaling.left_shift) as f64).collect();
    let simulate = |row: &Vec<f32>| {
        let centred = row[columns.clone()].iter().zip(&scalings).map(|(value, scaling)| {
            f64::from(value.to_fixed(scaling.fraction_bits.into())) - f64::from(scaling.centre())
        });
        centred.zip(&gains).map(|(centred, gain)| (centred * gain).floor() as i16).collect()
    };
    let samples = q.samples.observations.iter().map(simulate).collect();
    let meaning = |((column, scaling), gain): ((usize, &InputScaling), &f64)| {
        let [mean, std_dev] = statistics(policy, column);
        let step = resolution(scaling.fraction_bits as u8);
        // The layer rounds down, which loses half of a level that holds more than one of the field's steps.
        let lost = (0.5 * (gain.recip() - 1.0)).max(0.0);
        (step / gain / std_dev, ((f64::from(scaling.centre()) + lost) * step - mean) / std_dev)
    };
    let (scales, offsets) = columns.clone().zip(&scalings).zip(&gains).map(meaning).unzip();
    Activations { offsets, ..q.push(Operation::Input(scalings), &[], columns.len(), scales, samples) }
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

/// An image has one range and one scaling for all its values.
fn pixels(
    q: &mut Quantizing,
    field: &Field,
    start: usize,
    image: &ImageInput,
    range: [f32; 2],
) -> Activations {
    let fraction_bits = field.fraction_bits;
    let [low, high] = range.map(|end| end.to_fixed(fraction_bits.into()).max(-i32::MAX));
    let left_shift = low.unsigned_abs().max(high.unsigned_abs()).max(1).leading_zeros() as u16 - 1;
    let [planes, height, width, channels] =
        [image.planes, image.plane.height, image.plane.width, image.plane.channels].map(|size| size as u32);
    let format = PixelFormat {
        planes,
        height,
        width,
        channels,
        low,
        high,
        left_shift,
        fraction_bits: fraction_bits.into(),
    };
    let scale = image.gain * resolution(fraction_bits) * 65536.0 / f64::from(1u32 << left_shift);
    let size = image.shape().size();
    let activation = |value: f32| format.activation(value.to_fixed(fraction_bits.into()));
    let samples =
        q.samples.observations.iter().map(|row| image.arranged(&row[start..][..size], activation)).collect();
    q.push(Operation::Pixels { format, frames: 1, repeats_first: false }, &[], size, vec![scale], samples)
}

/// Returns how a `phase` layer makes an angle of the observed value with this index.
pub(super) fn observed_angle(
    policy: &FloatPolicy,
    &Angle { column, rate, offset }: &Angle,
    index: usize,
) -> phase::Angle {
    let [mean, std_dev] = statistics(policy, column);
    let bits = policy.spec.observations[column].fraction_bits;
    Sine::angle(index, rate / std_dev * resolution(bits), offset - rate * mean / std_dev, bits)
}

fn angles(q: &mut Quantizing, policy: &FloatPolicy, angles: &[Angle]) -> Result<Activations> {
    let observed: Vec<_> = angles.iter().map(|angle| observed_angle(policy, angle, angle.column)).collect();
    q.emit(Operation::Layer(phase::encode(&observed, true)), &[], angles.len(), vec![Sine::ANGLE_SCALE])
}

/// The scratch holds the state less its initial value, as the float policy's hidden state does.
fn state(q: &mut Quantizing, initial: &[f32]) -> Activations {
    let scales = q.output_scales(|_| FINE_SCALE);
    let rounded = |hidden_state: &Vec<f32>| {
        hidden_state[q.state_start..]
            .iter()
            .zip(&scales)
            .map(|(&value, scale)| (f64::from(value) / scale).round() as i16)
            .collect()
    };
    let samples = q.samples.hidden_states.iter().map(rounded).collect();
    let offsets = initial.iter().map(|&value| value.into()).collect();
    Activations { offsets, ..q.push(Operation::State(initial.len()), &[], initial.len(), scales, samples) }
}
