//! What the gate found, for people and for programs.

use std::fmt;

use policy_runtime::internal::Width;
use serde::Serialize;

use super::closed_loop::{ClosedLoop, Outcome};
use super::open_loop::OpenLoop;
use crate::cost::Cost;
use crate::file::PolicyFile;
use crate::quantize::InputRange;
use crate::statistics::decimals;

/// What the gate concluded about a quantized policy.
#[derive(Serialize, Debug, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It passed every check that could be run.
    Passed,
    /// It keeps the return, but its actions are further from the float policy's than the gate's limits.
    ActionsDiffer,
    /// A loss of return was neither shown nor ruled out.
    Inconclusive,
    /// It loses return, or its actions differ and there is no environment to try it in.
    Refused,
}

#[derive(Serialize, Debug)]
pub(super) struct Report {
    pub verdict: Verdict,
    pub reason: &'static str,
    /// How many mixes of weights were skipped, as they exceed the budget.
    pub over_budget: usize,
    pub inputs: Vec<InputRange>,
    /// The attempts that were not kept come first, from the smallest file, and the result last.
    pub attempts: Vec<Attempt>,
}

#[derive(Serialize, Debug)]
pub(super) struct Attempt {
    weights: Vec<String>,
    #[serde(flatten)]
    cost: Cost,
    /// As `policy inspect` prints it, which ties the report to its file.
    crc: String,
    pub open_loop: OpenLoop,
    pub closed_loop: Option<ClosedLoop>,
}

impl Attempt {
    pub(super) fn new(widths: &[Width], file: &PolicyFile, open_loop: OpenLoop) -> Self {
        let weights = widths.iter().map(|width| format!("{width:?}").to_lowercase()).collect();
        let crc = format!("{:08x}", file.model().crc);
        Self { weights, cost: Cost::of(file), crc, open_loop, closed_loop: None }
    }

    /// What its episodes showed, if it played any.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        self.closed_loop.as_ref().map(|closed_loop| closed_loop.outcome)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Attempt { weights, cost, open_loop, closed_loop, .. } = self.attempts.last().ok_or(fmt::Error)?;
        writeln!(f, "weights      {}, in a file of {} bytes", weights.join(" "), cost.flash_bytes)?;
        if self.over_budget > 0 {
            writeln!(f, "budget       ruled out {} of the other mixes of weights", self.over_budget)?;
        }
        if let Some(agreement) = open_loop.agreement {
            writeln!(f, "open loop    {:.2}% of {} actions agree", 100.0 * agreement, open_loop.actions)?;
        }
        if let (Some(usual), Some(worst)) = (open_loop.error_p99, open_loop.error_worst) {
            let [usual, worst] = [100.0 * usual, 100.0 * worst];
            writeln!(
                f,
                "open loop    error {usual:.3}% of the range at the 99th percentile, {worst:.3}% at worst"
            )?;
        }
        let hidden: u64 = open_loop.saturated_outputs.iter().sum();
        writeln!(
            f,
            "saturated    {} inputs and {hidden} layer outputs in {} states",
            open_loop.saturated_inputs, open_loop.states
        )?;
        if let Some(ClosedLoop {
            episodes,
            float_mean_return,
            mean_return,
            loss: [least, most],
            max_loss,
            ..
        }) = closed_loop.as_ref().filter(|closed_loop| closed_loop.episodes > 0)
        {
            let digits = decimals(*float_mean_return);
            write!(
                f,
                "closed loop  return {mean_return:.digits$} against {float_mean_return:.digits$} in {episodes} episodes"
            )?;
            if !least.is_nan() {
                write!(f, "; loss {least:.2} to {most:.2}")?;
                max_loss.map_or(Ok(()), |max_loss| write!(f, ", with {max_loss:.2} allowed"))?;
            }
            writeln!(f)?;
        }
        let verdict = match self.verdict {
            Verdict::Passed => "passed",
            Verdict::ActionsDiffer => "warning",
            Verdict::Inconclusive => "warning, inconclusive",
            Verdict::Refused => "refused",
        };
        write!(f, "gate         {verdict}: {}", self.reason)
    }
}
