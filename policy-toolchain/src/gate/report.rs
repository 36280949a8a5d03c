//! What the gate found, for people and for programs.

use std::fmt;

use policy_runtime::internal::Width;
use serde::Serialize;
use simulator::Spec;

use super::Verdict;
use super::closed_loop::{AmplifiedLoss, ClosedLoop, Outcome};
use super::comparison::Comparison;
use super::findings::FieldRange;
use super::open_loop::OpenLoop;
use crate::cost::Cost;
use crate::file::PolicyFile;
use crate::quantize::InputRange;
use crate::statistics::decimals;

#[derive(Serialize, Debug)]
pub(super) struct GateReport {
    pub verdict: Verdict,
    pub reason: String,
    /// How many mixes of weights were skipped, as they exceed the budget.
    pub over_budget: usize,
    /// Whether the user allowed only 8-bit weights.
    #[serde(skip)]
    pub is_held_to_int8: bool,
    /// Whether wider ranges of the inputs were tried first, and cost too much accuracy.
    pub is_narrowed: bool,
    /// If so, the ranges are this many times what calibration saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub narrowed_to: Option<f64>,
    pub inputs: Vec<InputRange>,
    /// The same ranges, once for each continuous field of an observation.
    #[serde(skip)]
    pub fields: Vec<FieldRange>,
    /// The continuous fields that are not Q16.16.
    pub scales: Vec<FieldScale>,
    /// The attempts that were not kept come first, from the smallest file, and the result last.
    pub attempts: Vec<Attempt>,
}

#[derive(Serialize, Debug)]
pub(super) struct Attempt {
    pub weights: Vec<String>,
    #[serde(flatten)]
    cost: Cost,
    /// The file's checksum as `policy inspect` prints it, which ties the report to its file.
    crc: String,
    #[serde(flatten)]
    pub open_loop: OpenLoop,
    pub closed_loop: Option<ClosedLoop>,
}

#[derive(Serialize, Debug)]
pub(super) struct FieldScale {
    name: String,
    fraction_bits: u8,
}

/// Lists the continuous fields that are not Q16.16. Pixels are left out, as they share one scale, which `policy
/// inspect` prints.
pub(super) fn unusual_scales(spec: &Spec) -> Vec<FieldScale> {
    let observations = spec.observations.iter().filter(|field| !field.name.starts_with("pixel["));
    let continuous = observations.chain(&spec.actions).filter(|field| field.domain.choices().is_none());
    let unusual = continuous.filter(|field| field.fraction_bits != 16);
    unusual.map(|field| FieldScale { name: field.name.clone(), fraction_bits: field.fraction_bits }).collect()
}

pub(super) fn names(widths: &[Width]) -> Vec<String> {
    widths.iter().map(|width| format!("{width:?}").to_lowercase()).collect()
}

impl Attempt {
    pub(super) fn new(widths: &[Width], file: &PolicyFile, open_loop: OpenLoop) -> Self {
        let crc = format!("{:08x}", file.model().crc);
        Self { weights: names(widths), cost: Cost::of(file), crc, open_loop, closed_loop: None }
    }

    /// Returns what its episodes showed, if it played any.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        self.closed_loop.as_ref().map(|closed_loop| closed_loop.outcome)
    }
}

impl fmt::Display for GateReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Attempt { weights, cost, open_loop, closed_loop, .. } = self.attempts.last().ok_or(fmt::Error)?;
        writeln!(f, "weights      {}, in a file of {} bytes", weights.join(" "), cost.flash_bytes)?;
        if self.over_budget > 0 {
            writeln!(f, "budget       ruled out {} of the other mixes of weights", self.over_budget)?;
        }
        if let Some(headroom) = self.narrowed_to {
            writeln!(
                f,
                "ranges       are {headroom} times what calibration saw, as wider ones cost too much accuracy"
            )?;
        }
        let clipped = self.inputs.iter().filter(|range| range.is_cut).map(|range| range.name.as_str());
        if let names @ [_, ..] = &clipped.collect::<Vec<_>>()[..] {
            writeln!(
                f,
                "ranges       end within --input-range, where the normaliser clips, for {}",
                names.join(", ")
            )?;
        }
        for bits in (0..32).filter(|&bits| self.scales.iter().any(|field| field.fraction_bits == bits)) {
            let fields = self.scales.iter().filter(|field| field.fraction_bits == bits);
            let names: Vec<_> = fields.map(|field| field.name.as_str()).collect();
            writeln!(f, "scale        Q{}.{bits} for {}", 32 - bits, names.join(", "))?;
        }
        writeln!(f, "open loop    {}", open_loop.visited)?;
        writeln!(f, "whole range  {}", open_loop.whole_range)?;
        if let Some(long_run) = &open_loop.long_run {
            writeln!(f, "long run     {long_run}, in {} steps with no reset", long_run.states)?;
        }
        let OpenLoop { visited, whole_range, .. } = open_loop;
        writeln!(
            f,
            "saturated    {} in {} visited states, and {} layers in {} from the whole range",
            visited.saturated, visited.states, whole_range.saturated.saturated_layers, whole_range.states
        )?;
        if let Some(ClosedLoop {
            episodes, float_mean_return, mean_return, loss, max_loss, amplified, ..
        }) = closed_loop.as_ref().filter(|closed_loop| closed_loop.episodes > 0)
        {
            let digits = decimals(*float_mean_return);
            write!(
                f,
                "closed loop  return {mean_return:.digits$} against {float_mean_return:.digits$} in {episodes} episodes"
            )?;
            if !loss[0].is_nan() {
                write!(f, "; loss {}", span(loss))?;
                max_loss.map_or(Ok(()), |max_loss| write!(f, ", with {max_loss:.2} allowed"))?;
            }
            writeln!(f)?;
            if let Some(AmplifiedLoss { factor, mean_return, loss }) = amplified {
                writeln!(
                    f,
                    "amplified    return {mean_return:.digits$} with {factor} times the error, which bounds the loss at {}",
                    span(loss)
                )?;
            }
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

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(agreement) = self.agreement {
            write!(f, "{:.2}% of {} actions agree", 100.0 * agreement, self.actions)?;
        }
        if let (Some(p99), Some(worst)) = (self.error_p99, self.error_worst) {
            let [p99, worst] = [100.0 * p99, 100.0 * worst];
            let joint = if self.agreement.is_some() { ", and " } else { "" };
            write!(f, "{joint}error {p99:.3}% of the range at the 99th percentile, {worst:.3}% at worst")?;
        }
        Ok(())
    }
}

/// Writes an interval with two decimals, and with no sign on a zero.
fn span(interval: &[f64; 2]) -> String {
    let [least, most] = interval.map(|end| if end.abs() < 0.005 { 0.0 } else { end });
    format!("{least:.2} to {most:.2}")
}

#[test]
fn a_loss_that_rounds_to_zero_has_no_sign() {
    assert_eq!(span(&[-0.012, -0.001]), "-0.01 to 0.00");
}
