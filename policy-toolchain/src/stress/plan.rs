//! Chooses the keys to vary, and how far.

use anyhow::{Result, ensure};
use simulator::internal::{Condition, Draw, Range, Sampling};

use super::rig::Rig;
use crate::fields::accepted_ranges;
use crate::file::PolicyFile;
use crate::statistics::significant;

/// An argument is tried from this many times less than its nominal value to as many times more.
const FACTOR: f64 = 4.0;
const MAX_DELAY: f64 = 8.0;
const MAX_DROPOUT: f64 = 0.8;
/// With more fields than this, noise and bias are varied in all of them at once.
const MAX_SEPARATE_FIELDS: usize = 8;
/// A trained policy accepts about this many standard deviations of a field.
const DEVIATIONS_IN_RANGE: f64 = 20.0;

/// One key to vary.
pub(super) struct Plan {
    /// The key has the range to try as its ends.
    pub draw: Draw,
    /// The key has this value while others are varied.
    pub nominal: f64,
    /// If this is set, the user chose the range, and so a value that the environment refuses is an error.
    pub is_asked: bool,
}

pub(super) fn asked(rig: &Rig, ranges: &[String]) -> Result<Vec<Plan>> {
    let mut plans = Vec::<Plan>::new();
    for text in ranges {
        let range = Range::parse("vary", text)?;
        ensure!(
            plans.iter().all(|plan| plan.draw.key != range.key),
            "`{}` has two ranges: give it one",
            range.key
        );
        let held = rig.nominal(&range.key)?;
        let nominal =
            if held.nominal.is_some() { held.ends[0] } else { range.ends[0].midpoint(range.ends[1]) };
        plans.push(Plan { draw: held.over(&range, Sampling::Uniform)?, nominal, is_asked: true });
    }
    Ok(plans)
}

/// Plans every argument that has a size, and every condition that suits the environment.
pub(super) fn everything(rig: &Rig, policy: &PolicyFile) -> Vec<Plan> {
    let spec = rig.task().spec();
    let mut keys: Vec<(String, [f64; 2])> =
        rig.trained.iter().map(|draw| (draw.key.clone(), draw.ends)).collect();
    keys.extend(
        spec.arguments.iter().filter_map(|argument| Some((argument.name.clone(), [argument.value?; 2]))),
    );
    keys.extend(conditions(rig, policy));

    let mut plans = Vec::<Plan>::new();
    for (key, _) in &keys {
        let is_new = plans.iter().all(|plan| plan.draw.key != *key);
        let Some(mut draw) = rig.nominal(key).ok().filter(|_| is_new) else { continue };
        let nominal = draw.ends[0];
        let around = match draw.condition {
            Some(_) => [nominal; 2],
            None if draw.is_whole => [(nominal / FACTOR).floor(), (nominal * FACTOR).max(FACTOR)],
            None => [nominal / FACTOR, nominal * FACTOR].map(|end| significant(end, 3)),
        };
        let ends = || keys.iter().filter(|(other, _)| other == key).flat_map(|(_, ends)| *ends).chain(around);
        draw.ends = [ends().fold(nominal, f64::min), ends().fold(nominal, f64::max)];
        if draw.ends[0] < draw.ends[1] {
            plans.push(Plan { draw, nominal, is_asked: false });
        }
    }
    plans
}

fn conditions(rig: &Rig, policy: &PolicyFile) -> Vec<(String, [f64; 2])> {
    let period = rig.task().spec().period.as_secs_f64();
    let mut ranges = vec![
        (Condition::Delay.to_string(), [0.0, MAX_DELAY]),
        (Condition::Lag.to_string(), [0.0, significant(2.0 * MAX_DELAY * period, 3)]),
        (Condition::Gain.to_string(), [FACTOR.recip(), FACTOR]),
        (Condition::Dropout.to_string(), [0.0, MAX_DROPOUT]),
    ];
    let mut sizes = field_sizes(rig, policy);
    if sizes.len() > MAX_SEPARATE_FIELDS {
        sizes.sort_by(|(_, left), (_, right)| left.total_cmp(right));
        sizes = vec![(String::new(), sizes[sizes.len() / 2].1)];
    }
    ranges.extend(sizes.iter().map(|(field, size)| (format!("{}{field}", Condition::Noise), [0.0, *size])));
    ranges.extend(sizes.iter().map(|(field, size)| (format!("{}{field}", Condition::Bias), [-size, *size])));
    ranges
}

/// Returns `.FIELD` for each continuous observation, with about as much as it varies.
fn field_sizes(rig: &Rig, policy: &PolicyFile) -> Vec<(String, f64)> {
    let model = policy.model();
    let ranges = model.interface.observations().zip(accepted_ranges(&model));
    let ranges = ranges.flat_map(|(stored, range)| vec![range; stored.count as usize]);
    let fields = rig
        .task()
        .spec()
        .observations
        .iter()
        .zip(ranges)
        .filter(|(field, _)| field.domain.choices().is_none());
    let size = |(field, [low, high]): (&simulator::Field, [f32; 2])| {
        let size = f64::from(high - low) / DEVIATIONS_IN_RANGE;
        // An angle is accepted over thousands of turns.
        let turn = if field.unit.starts_with("deg") { 360.0 } else { std::f64::consts::TAU };
        let is_angle = size > 16.0 * turn
            && ["rad", "deg", "turn"].iter().any(|unit| field.unit.starts_with(unit))
            && !field.unit.contains('/');
        (format!(".{}", field.name), significant(if is_angle { turn / DEVIATIONS_IN_RANGE } else { size }, 2))
    };
    fields.map(size).collect()
}
