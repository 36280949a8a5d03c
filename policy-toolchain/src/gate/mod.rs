//! The gate: quantize with wider weights where they help, until the file is shown to act as the float policy does.

mod amplified;
mod budget;
mod candidates;
mod causes;
mod closed_loop;
mod comparison;
mod findings;
mod open_loop;
mod options;
mod report;
mod search;
mod states;
mod verdict;

use std::borrow::Cow;
use std::fmt;

use simulator::internal::EnvFactory;

use crate::error::{Error, ErrorKind, Result};
use crate::file::PolicyFile;
use crate::graph::{FloatPolicy, Forward};
use crate::integer::HEADROOM;
use crate::progress::Progress;
use crate::quantize::{Quantizer, choose_ranges, narrowed, refined};
pub use budget::{Budget, check_budget, hidden_that_fits};
use causes::likely_causes;
use closed_loop::{Outcome, PairedEvaluation};
pub(crate) use comparison::{Input, OriginalActions};
pub(crate) use findings::{FieldRange, Findings};
pub use options::{QuantizeOptions, Weights};
use report::{Attempt, GateReport};
use search::{Checks, Search};
use states::{States, max_states};
pub use verdict::Verdict;
use verdict::decide;

/// If no weights pass over the first ranges, these multiples of the ranges seen are tried.
const NARROWINGS: [f64; 2] = [HEADROOM, 1.25];

/// A quantized policy, and the gate's findings. It displays as a short report.
#[derive(Debug)]
pub struct Quantized {
    file: PolicyFile,
    report: GateReport,
    force: bool,
}

impl Quantized {
    /// Returns what the gate concluded.
    pub fn verdict(&self) -> Verdict {
        self.report.verdict
    }

    /// Returns the bytes of the `.policy` file. Fails as [`ErrorKind::Refused`] if the gate refused it, unless it was
    /// forced.
    pub fn file(&self) -> Result<&[u8]> {
        Ok(self.policy_file()?.bytes())
    }

    /// Returns the findings as JSON, as in a run's `quantization.json`.
    pub fn report_json(&self) -> String {
        serde_json::to_string_pretty(&self.report).expect("a report holds only numbers and text") + "\n"
    }

    /// Returns whether the gate found that the float policy plays no better than random actions do.
    pub(crate) fn is_no_better_than_random(&self) -> bool {
        self.report.attempts.last().and_then(Attempt::outcome) == Some(Outcome::NoBetterThanRandom)
    }

    /// Returns the file, ready to evaluate, inspect or export. Fails as [`Self::file`] does.
    pub fn policy_file(&self) -> Result<&PolicyFile> {
        if self.verdict() == Verdict::Refused && !self.force {
            let refusal = format!("the gate refused the quantized policy: {}", self.report.reason);
            return Err(Error::message(ErrorKind::Refused, refusal));
        }
        Ok(&self.file)
    }
}

impl fmt::Display for Quantized {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.report.fmt(formatter)
    }
}

/// Makes the smallest `.policy` file that acts and performs as `policy` does. If there is none, it makes the
/// smallest that wider weights would not clearly improve.
///
/// The result depends on the arguments alone: not on the machine, its load or its threads. The [crate's
/// documentation](crate) has an example.
///
/// # Errors
///
/// Fails if the policy's parts do not fit together, the environment fails, no file fits the [`Budget`], or the
/// observer stops the work. A refusal is no error here, but a [`Verdict`].
pub fn quantize(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<Quantized> {
    policy.validate()?;
    options.validate(policy)?;
    check_budget(policy, options).map_err(|error| with_hint(error, policy, options))?;
    let forward = Forward::new(Cow::Borrowed(policy))?;
    let progress = &Progress::new(options.observer);
    let counted = options.env.map(|make| progress.counting(make));
    let env = counted.as_ref().map(|counted| counted as &EnvFactory);

    progress.start("gathering states")?;
    let States { calibration, held_out, recorded_extremes } =
        States::collect(&forward, &QuantizeOptions { env, ..*options })?;
    let steps = options.max_steps(policy);
    let paired =
        env.map(|make| PairedEvaluation::new(policy, make, options.max_loss, steps, progress)).transpose()?;
    let mut checks = Checks { forward: &forward, held_out: &held_out, paired, options, progress };
    let calibrate = |policy, states, ranges| {
        progress.start("calibrating")?;
        Quantizer::new(policy, states, ranges, max_states(&forward), progress)
    };

    let seen: Vec<&[f32]> = calibration.0.iter().chain(&recorded_extremes).map(Vec::as_slice).collect();
    let ranges = choose_ranges(policy, &seen, options.input_ranges);
    // With no return to vouch for actions that differ, a refusal is all that is left, so a tight range is tried too.
    let headrooms = &NARROWINGS[..if env.is_some() { 1 } else { NARROWINGS.len() }];
    let narrower: Vec<_> = headrooms
        .iter()
        .filter_map(|&headroom| Some((headroom, narrowed(policy, &ranges, headroom)?)))
        .collect();
    let finer = refined(policy, &ranges);
    let spare = if narrower.is_empty() && finer.is_none() { Default::default() } else { calibration.clone() };
    let mut search = Search::run(calibrate(policy, calibration, ranges.clone())?, &mut checks)?;
    // Other scales give another fingerprint, so they are taken only where the usual ones fail.
    let mut scaled = policy;
    if let Some(finer) = finer.as_ref().filter(|_| !search.actions_match()) {
        let next = Search::run(calibrate(finer, spare.clone(), ranges)?, &mut checks)?;
        if next.improves_on(&search) {
            (search, scaled) = (next, finer);
        }
    }
    // Sixteen bits may not hold both a wide range and the detail of the visited states, which then come first.
    let mut narrowed_to = None;
    for (headroom, ranges) in narrower {
        if search.actions_match() {
            break;
        }
        let next = Search::run(calibrate(scaled, spare.clone(), ranges)?, &mut checks)?;
        if next.actions_match() {
            (search, narrowed_to) = (next, Some(headroom));
        }
    }

    let (file, attempts) = search.conclude(&mut checks)?;
    let Search { quantizer, overruns, .. } = search;
    let result = &attempts[attempts.len() - 1];
    let (verdict, mut reason) = decide(&result.open_loop, result.closed_loop.as_ref());
    if !result.open_loop.passed() {
        reason = [vec![reason], likely_causes(&quantizer, &held_out)].concat().join(". ");
    }
    if let Some(widest) = overruns.last().filter(|_| verdict == Verdict::Refused) {
        reason += &format!(". The budget ruled out wider weights, with which {widest}");
    }
    let scales = report::unusual_scales(quantizer.policy.interface());
    let report = GateReport {
        verdict,
        reason,
        over_budget: overruns.len(),
        is_held_to_int8: options.weights == Weights::Int8,
        is_narrowed: narrowed_to.is_some(),
        narrowed_to,
        fields: findings::field_ranges(&quantizer.policy, &quantizer.ranges),
        inputs: quantizer.ranges,
        scales,
        attempts,
    };
    Ok(Quantized { file, report, force: options.force })
}

/// Adds the widths that would fit to a budget's refusal.
fn with_hint(error: Error, policy: &FloatPolicy, options: &QuantizeOptions) -> Error {
    let Some(hidden) = budget::dense_hidden_that_fits(policy, options) else { return error };
    let need = if options.env.is_some() { "" } else { ", which needs an environment" };
    let message = format!(
        "{error}, even with the narrowest weights that it may have. Train a narrower network, or make this policy with no limit and shrink it with \
         `trainer distill`{need}. One would fit with {hidden}"
    );
    Error::message(error.kind(), message)
}
