//! Chooses the keys to vary, and how far.

use anyhow::{Result, ensure};
use simulator::internal::{Condition, Draw, Range, Sampling};

use super::rig::Rig;
use crate::statistics::significant;

/// An argument is tried from this many times less than its nominal value to as many times more.
const FACTOR: f64 = 4.0;
const MAX_DELAY: f64 = 8.0;
const MAX_DROPOUT: f64 = 0.8;
/// With more fields than this, noise and bias are varied in all of them at once.
const MAX_SEPARATE_FIELDS: usize = 8;
/// Noise and bias are tried up to this many times the standard deviation of a field in the nominal episodes.
const DEVIATIONS: f64 = 2.0;

const WORDS_OF_REWARDS: [&str; 4] = ["reward", "cost", "penalty", "bonus"];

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
pub(super) fn everything(rig: &mut Rig) -> Result<Vec<Plan>> {
    let deviations = rig.deviations()?;
    let spec = rig.task().spec();
    let mut keys: Vec<(String, [f64; 2])> =
        rig.trained.iter().map(|draw| (draw.key.clone(), draw.ends)).collect();
    // Returns under different rewards do not compare.
    let physical = spec.arguments.iter().filter(|argument| {
        !argument.is_of_reward && !argument.name.split('_').any(|word| WORDS_OF_REWARDS.contains(&word))
    });
    keys.extend(physical.filter_map(|argument| Some((argument.name.clone(), [argument.value?; 2]))));
    keys.extend(conditions(rig, &deviations));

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
    Ok(plans)
}

fn conditions(rig: &Rig, deviations: &[f64]) -> Vec<(String, [f64; 2])> {
    let period = rig.task().spec().period.as_secs_f64();
    let mut ranges = vec![
        (Condition::Delay.to_string(), [0.0, MAX_DELAY]),
        (Condition::Lag.to_string(), [0.0, significant(2.0 * MAX_DELAY * period, 3)]),
        (Condition::Gain.to_string(), [FACTOR.recip(), FACTOR]),
        (Condition::Dropout.to_string(), [0.0, MAX_DROPOUT]),
    ];
    let fields = rig.task().spec().observations.iter().zip(deviations);
    let fields = fields.filter(|(field, deviation)| field.domain.choices().is_none() && **deviation > 0.0);
    let mut sizes: Vec<_> = fields
        .map(|(field, deviation)| (format!(".{}", field.name), significant(DEVIATIONS * deviation, 2)))
        .collect();
    if sizes.len() > MAX_SEPARATE_FIELDS {
        sizes.sort_by(|(_, left), (_, right)| left.total_cmp(right));
        sizes = vec![(String::new(), sizes[sizes.len() / 2].1)];
    }
    ranges.extend(sizes.iter().map(|(field, size)| (format!("{}{field}", Condition::Noise), [0.0, *size])));
    ranges.extend(sizes.iter().map(|(field, size)| (format!("{}{field}", Condition::Bias), [-size, *size])));
    ranges
}
