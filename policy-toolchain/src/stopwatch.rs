//! Times short calls on the host.

use std::time::{Duration, Instant};

use anyhow::Result;

const ROUNDS: usize = 9;
/// A round lasts at least this long, so that the cost of reading the clock is negligible.
const MIN_ROUND: Duration = Duration::from_millis(5);

/// Returns the time of one call, as the median over several rounds of calls.
pub fn nanoseconds_per_call(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut round = |calls: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        Ok(start.elapsed())
    };
    let mut calls = 1;
    while round(calls)? < MIN_ROUND {
        calls *= 2;
    }
    let mut rounds = (0..ROUNDS).map(|_| round(calls)).collect::<Result<Vec<_>>>()?;
    rounds.sort();
    Ok(rounds[ROUNDS / 2].as_secs_f64() * 1e9 / f64::from(calls))
}
