//! Varies one key while all others are nominal.

use anyhow::{Context, Result};
use serde::Serialize;

use super::plan::Plan;
use super::rig::{Rig, Trial};
use crate::statistics::significant;

/// The way from the nominal value to each end has this many points.
const POINTS_ON_A_SIDE: u32 = 4;
/// The gap between the last value that keeps the return and the first that loses it is halved this often.
const BISECTIONS: usize = 3;
/// It is halved up to this often while no value but the nominal one keeps the return.
const MAX_BISECTIONS: usize = 8;

/// What one key does alone.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// This argument or condition was varied.
    pub key: String,
    /// It has this value while others are varied.
    pub nominal: f64,
    /// The policy was trained over this range of it, if over any.
    pub trained: Option<[f64; 2]>,
    /// Every value that was tried between these keeps 95% of the nominal return.
    pub kept: [f64; 2],
    /// These values were tried, from the least.
    pub points: Vec<Point>,
    /// The environment failed at these values, for these reasons, and none beyond them was tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<(f64, String)>,
}

/// One value of a [`Sweep`].
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Point {
    /// The key had this value.
    pub value: f64,
    /// The policy did this well there.
    #[serde(flatten)]
    pub trial: Trial,
}

pub(super) fn sweep(rig: &mut Rig, plan: &Plan) -> Result<Sweep> {
    let key = plan.draw.key.clone();
    let trained = rig.trained.iter().find(|draw| draw.key == key).map(|draw| draw.ends);
    let mut sweep = Sweep {
        key,
        nominal: plan.nominal,
        trained,
        kept: [plan.nominal; 2],
        points: Vec::new(),
        refused: Vec::new(),
    };
    sweep.keeps_at(plan.nominal, rig, plan)?;
    for side in 0..2 {
        let mut first_lost = None;
        for value in values_towards(plan, plan.draw.ends[side], [-1.0, 1.0][side]) {
            match sweep.keeps_at(value, rig, plan)? {
                None => break,
                Some(true) if first_lost.is_none() => sweep.kept[side] = value,
                Some(_) => _ = first_lost.get_or_insert(value),
            }
        }
        let Some(mut lost) = first_lost else { continue };
        for halvings in 0..MAX_BISECTIONS {
            let middle = rounded(plan, sweep.kept[side].midpoint(lost));
            let is_close = halvings >= BISECTIONS && sweep.kept[side] != plan.nominal;
            if is_close || (middle - sweep.kept[side]) * (lost - middle) <= 0.0 {
                break;
            }
            match sweep.keeps_at(middle, rig, plan)? {
                Some(true) => sweep.kept[side] = middle,
                _ => lost = middle,
            }
        }
    }
    sweep.points.sort_by(|left, right| left.value.total_cmp(&right.value));
    Ok(sweep)
}

impl Sweep {
    /// Adds a point, and returns whether it keeps the return. Returns nothing if the environment refuses the value.
    fn keeps_at(&mut self, value: f64, rig: &mut Rig, plan: &Plan) -> Result<Option<bool>> {
        let title = format!("`{}` at {value}", self.key);
        match rig.play(&title, &[plan.draw.held_at(value)]) {
            Ok(episodes) => {
                self.points.push(Point { value, trial: rig.trial(&episodes) });
                Ok(self.points.last().map(|point| point.trial.is_kept))
            }
            Err(error) if plan.is_asked => Err(error).context(format!("with {title}")),
            Err(error) => {
                rig.recover()?;
                let reason = error.root_cause().to_string();
                self.refused.push((value, reason.lines().last().unwrap_or_default().into()));
                Ok(None)
            }
        }
    }
}

/// Returns the values to try in one `direction` from the nominal one, of which `end` is the last.
fn values_towards(plan: &Plan, end: f64, direction: f64) -> Vec<f64> {
    let start = plan.nominal.clamp(plan.draw.ends[0], plan.draw.ends[1]);
    let between = |step: u32| {
        let share = f64::from(step) / f64::from(POINTS_ON_A_SIDE);
        // A mass or a gain matters by its ratio to the nominal one.
        rounded(
            plan,
            if start * end > 0.0 { start * (end / start).powf(share) } else { start + share * (end - start) },
        )
    };
    let inner = (1..POINTS_ON_A_SIDE).map(between).filter(|value| (value - start) * (end - value) > 0.0);
    let mut values: Vec<f64> = [start].into_iter().chain(inner).chain([end]).collect();
    values.retain(|value| direction * (value - plan.nominal) > 0.0);
    values.dedup();
    values
}

/// Rounds a value to what is worth printing, which is more in a range that is narrow beside its size.
pub(super) fn rounded(plan: &Plan, value: f64) -> f64 {
    let [low, high] = plan.draw.ends;
    let more_digits = (value.abs() / (high - low)).log10().ceil().clamp(0.0, 12.0) as usize;
    if plan.draw.is_whole { value.round() + 0.0 } else { significant(value, 3 + more_digits) }
}
