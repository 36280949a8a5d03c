//! The defaults for a batched simulator, whose number of copies is given, and may be in the thousands.

use anyhow::Result;
use toml::{Table, Value};

use super::{Monitoring, RunSettings};
use crate::algorithms::{AlgorithmEntry, Learning};
use crate::settings::{Values, ensure_setting};

/// An evaluation steps the whole batch for an episode, and drops the training episodes. So at least this many steps of
/// each copy lie between two.
const STEPS_BETWEEN_EVALUATIONS: u64 = 5000;
/// Copies that are not evaluated in would only rest, so an evaluation takes up to this many.
const EVALUATION_EPISODES: usize = 100;

/// Returns what takes the place of the `usual` defaults for this many copies. Fails if another number was `chosen`.
pub(super) fn defaults(
    algorithm: &AlgorithmEntry,
    usual: &Values,
    chosen: &Table,
    copies: usize,
) -> Result<Table> {
    ensure_setting!(
        chosen.get("envs").and_then(Value::as_integer).is_none_or(|envs| envs == copies as i64),
        "envs",
        "must be {copies}, as the batched simulator has that many copies: leave it out"
    );
    let monitoring = usual.get::<Monitoring>();
    let mut counts = (algorithm.counts_for_copies)(usual, copies as u64, usual.get::<RunSettings>().steps);
    counts.retain(|_| copies > usual.get::<Learning>().envs);
    counts.extend([
        ("envs", copies as u64),
        ("evaluate_every", monitoring.evaluate_every.max(STEPS_BETWEEN_EVALUATIONS * copies as u64)),
        ("evaluation_episodes", monitoring.evaluation_episodes.max(copies.min(EVALUATION_EPISODES)) as u64),
    ]);
    Ok(counts.into_iter().map(|(key, count)| (key.into(), Value::Integer(count as i64))).collect())
}
