//! Chooses the range of each observation, and maps it on to 16 bits.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use policy_runtime::internal::{InputScaling, Number};
use serde::Serialize;
use simulator::Field;

use super::network::Spread;
use super::{Activations, FULL_SCALE, HEADROOM, Reader, even_out, largest, scale_above};
use crate::FloatPolicy;

/// Bounds that are wider than this many times what was seen would waste too many bits.
const LOOSEST_BOUNDS: f64 = 64.0;

/// Outside its range an observation saturates.
#[derive(Serialize, Debug, Clone)]
pub(crate) struct InputRange {
    pub name: String,
    pub low: f32,
    pub high: f32,
    pub source: &'static str,
}

/// `known` may give a range for each of the environment's observations. A picture gets one for all.
pub(super) fn choose_ranges(
    policy: &FloatPolicy,
    calibration: &[Vec<f32>],
    known: &[Option<[f32; 2]>],
) -> Result<Vec<InputRange>> {
    if policy.picture.is_some() {
        return Ok(vec![range_of_picture(policy, calibration, known)?]);
    }
    let origins = policy.encoding.origins();
    let known = known.iter().zip(&policy.encoding.spec.observations);
    let known: Vec<_> = known.flat_map(|(range, field)| vec![*range; field.domain.width()]).collect();
    let choose = |(column, field): (usize, &Field)| {
        let clip = policy.normalizer.as_ref().map_or([f32::NEG_INFINITY, f32::INFINITY], |normalizer| {
            normalizer.bounds[column]
                .map(|bound| (normalizer.mean[column] + bound * normalizer.deviation[column]) as f32)
        });
        let seen = Spread::of(calibration.iter().map(|row| row[column].into()));
        let (range, source) = match known.get(origins[column]) {
            Some(&Some(range)) => (range, "--input-range"),
            _ => widest_useful(field, clip, seen),
        };
        // The float policy sees nothing beyond the clip, so neither may the integer one.
        within_scale(field, range.map(|end| end.clamp(clip[0], clip[1])), seen, source)
    };
    let mut ranges = policy.spec.observations.iter().enumerate().map(choose).collect::<Result<Vec<_>>>()?;
    tie(&mut ranges, &origins, |range, other| {
        (range.low, range.high) = (range.low.min(other.low), range.high.max(other.high))
    });
    Ok(ranges)
}

fn range_of_picture(
    policy: &FloatPolicy,
    calibration: &[Vec<f32>],
    known: &[Option<[f32; 2]>],
) -> Result<InputRange> {
    let hull = |[low, high]: [f32; 2], [least, greatest]: [f32; 2]| [low.min(least), high.max(greatest)];
    let fields = &policy.encoding.spec.observations;
    let [low, high] = fields.iter().map(|field| field.domain.bounds().into()).fold([0.0; 2], hull);
    let field = Field::continuous("pixel", "", low, high).with_fraction_bits(fields[0].fraction_bits);
    let seen = Spread::of(calibration.iter().flatten().map(|&value| value.into()));
    let (range, source) = match known.iter().flatten().copied().reduce(hull) {
        Some(range) => (range, "--input-range"),
        // Whole numbers up to 255 lose nothing.
        None if policy.spec.image.is_some() => ([low, high], "the space's bounds"),
        None => widest_useful(&field, [f32::NEG_INFINITY, f32::INFINITY], seen),
    };
    within_scale(&field, range, seen, source)
}

fn within_scale(
    field: &Field,
    [low, high]: [f32; 2],
    seen: Spread,
    source: &'static str,
) -> Result<InputRange> {
    let limit = fixed_point_limit(field);
    let needed = largest([seen.least, seen.greatest].map(|end| end.clamp(low.into(), high.into())));
    ensure!(
        needed <= limit.into(),
        "`{}` reaches {needed}, beyond the ±{limit} of its fixed-point scale: declare fewer fraction bits for it",
        field.name
    );
    Ok(InputRange { name: field.name.clone(), low: low.max(-limit), high: high.min(limit), source })
}

/// A value is scaled once, as it joins a history, so all its ages must agree.
fn tie<T: Clone>(values: &mut [T], origins: &[usize], include: impl Fn(&mut T, &T)) {
    let mut merged = HashMap::new();
    for (value, origin) in values.iter().zip(origins) {
        include(merged.entry(origin).or_insert_with(|| value.clone()), value);
    }
    values.iter_mut().zip(origins).for_each(|(value, origin)| include(value, &merged[origin]));
}

fn widest_useful(
    field: &Field,
    clip: [f32; 2],
    Spread { least, greatest, .. }: Spread,
) -> ([f32; 2], &'static str) {
    let bounds: [f32; 2] = field.domain.bounds().into();
    let [low, high] = bounds.map(f64::from);
    // A value that never moved gives no measure of its own spread.
    let spread = if greatest > least { greatest - least } else { greatest.abs().max(1.0) };
    if low <= least && greatest <= high && high - low <= LOOSEST_BOUNDS * spread {
        (bounds, "the space's bounds")
    } else if clip.iter().all(|end| end.is_finite()) {
        (clip, "the normaliser's clip")
    } else {
        let widened = [-0.5, 0.5].map(|side| (least.midpoint(greatest) + side * HEADROOM * spread) as f32);
        (widened, "calibration, with headroom")
    }
}

pub(super) fn scale(
    policy: &FloatPolicy,
    ranges: &[InputRange],
    observations: &[Vec<f32>],
    reader: Reader,
) -> (Vec<InputScaling>, Activations) {
    let spec = &policy.spec;
    let fields = || spec.observations.iter().zip(ranges);
    // A range that is narrower than one fixed-point step still needs a step of its own.
    let finest = fields().map(|(field, range)| {
        (f64::from(range.high) - f64::from(range.low) + 4.0 * resolution(field.fraction_bits))
            / (2.0 * (FULL_SCALE - 4.0))
    });
    let mut wanted = even_out(finest.collect(), reader);
    tie(&mut wanted, &policy.encoding.origins(), |step, other| *step = step.min(*other));
    let scalings: Vec<_> =
        fields().zip(wanted).map(|((field, range), step)| scaling(field, range, step)).collect();

    let gains: Vec<f64> =
        scalings.iter().map(|scaling| scaling.scale.factor() * (1u64 << scaling.lift) as f64).collect();
    let simulate = |row: &Vec<f32>| {
        let centred = row.iter().zip(&scalings).map(|(value, scaling)| {
            f64::from(value.to_fixed(scaling.fraction_bits.into())) - f64::from(scaling.centre())
        });
        centred.zip(&gains).map(|(centred, gain)| (centred * gain).floor() as i16).collect()
    };
    let steps = spec
        .observations
        .iter()
        .zip(&gains)
        .map(|(field, gain)| resolution(field.fraction_bits) / gain)
        .collect();
    let activations = Activations { steps, samples: observations.iter().map(simulate).collect() };
    (scalings, activations)
}

fn scaling(field: &Field, range: &InputRange, step: f64) -> InputScaling {
    let [low, high] = [range.low, range.high].map(|end| end.to_fixed(field.fraction_bits.into()));
    let half = high.abs_diff(low) / 2 + 2;
    let lift = half.leading_zeros().saturating_sub(1);
    let scale = scale_above(resolution(field.fraction_bits) / step / (1u64 << lift) as f64);
    let scale = scale.expect("a lifted range has 30 bits, and an activation 16");
    InputScaling { low, high, scale, lift: lift as u16, fraction_bits: field.fraction_bits.into() }
}

/// The real size of one fixed-point step.
pub(super) fn resolution(fraction_bits: u8) -> f64 {
    1.0 / (1u64 << fraction_bits) as f64
}

/// The greatest `f32` magnitude that a fixed-point scale holds.
pub(super) fn fixed_point_limit(field: &Field) -> f32 {
    f32::from_fixed(i32::MAX, field.fraction_bits.into()).next_down()
}
