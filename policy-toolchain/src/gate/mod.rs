//! The gate: quantize with wider weights where they help, until the file is shown to act as the float policy does.

mod budget;
mod candidates;
mod closed_loop;
mod open_loop;
mod options;
mod report;
mod states;

use std::borrow::Cow;
use std::fmt;

use anyhow::{Result, anyhow, ensure};

use crate::FloatPolicy;
use crate::file::PolicyFile;
use crate::graph::Forward;
use crate::quantize::{Files, Quantizer};
pub(crate) use budget::Budget;
pub use budget::{check_budget, hidden_that_fits};
use candidates::candidates;
use closed_loop::{Outcome, Referee};
use open_loop::OpenLoop;
pub use options::{QuantizeOptions, Weights};
pub use report::Verdict;
use report::{Attempt, Report};
use states::States;

/// A quantized policy, and the gate's findings. It displays as a short report.
#[derive(Debug)]
pub struct Quantized {
    file: PolicyFile,
    report: Report,
    force: bool,
}

impl Quantized {
    /// What the gate concluded.
    pub fn verdict(&self) -> Verdict {
        self.report.verdict
    }

    /// The bytes of the `.policy` file. Fails if the gate refused it, unless it was forced.
    pub fn file(&self) -> Result<&[u8]> {
        Ok(self.policy_file()?.bytes())
    }

    /// The findings as JSON, as in a run's `quantization.json`.
    pub fn report_json(&self) -> String {
        serde_json::to_string_pretty(&self.report).expect("a report holds only numbers and text") + "\n"
    }

    #[doc(hidden)]
    pub fn is_no_better_than_random(&self) -> bool {
        self.report.attempts.last().and_then(Attempt::outcome) == Some(Outcome::NoBetterThanRandom)
    }

    #[doc(hidden)]
    pub fn policy_file(&self) -> Result<&PolicyFile> {
        ensure!(
            self.force || self.verdict() != Verdict::Refused,
            "the gate refused the quantized policy: {}",
            self.report.reason
        );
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
/// The result depends on the arguments alone: not on the machine, its load or its threads. Fails if
/// the policy's parts do not fit together, or the environment fails. A refusal is a [`Verdict`].
pub fn quantize(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<Quantized> {
    policy.validate()?;
    options.validate(policy)?;
    check_budget(policy, options).map_err(|error| with_advice(error, policy, options))?;
    let forward = Forward::new(Cow::Borrowed(policy))?;
    let States { calibration, held_out } = States::collect(&forward, options)?;
    let quantizer = Quantizer::new(&forward, calibration, options.input_ranges)?;
    let steps = options.most_steps(policy);
    let mut referee =
        options.env.map(|make| Referee::new(policy, make, options.max_loss, steps)).transpose()?;

    // An attempt plays its episodes once, if there is an environment.
    let mut play = |attempt: &mut Attempt, file: &PolicyFile| -> Result<Option<Outcome>> {
        if let (None, Some(referee)) = (&attempt.closed_loop, &mut referee) {
            attempt.closed_loop = Some(referee.compare(file)?);
        }
        Ok(attempt.outcome())
    };

    let mut attempts: Vec<Attempt> = Vec::new();
    // Each is an attempt's index, with its file.
    let mut kept: Option<(usize, PolicyFile)> = None;
    let mut passed_over: Option<(usize, PolicyFile)> = None;
    let mut overruns = Vec::new();
    for widths in candidates(policy, options.weights) {
        let Files { whole: file, network } = quantizer.quantize(&widths)?;
        if let Err(error) = options.budget.check(&file) {
            overruns.push(error);
            continue;
        }
        let index = attempts.len();
        attempts.push(Attempt::new(&widths, &file, OpenLoop::measure(&forward, &network, &held_out)?));
        let open_loop = &attempts[index].open_loop;
        if kept.as_ref().is_some_and(|(kept, _)| !open_loop.improves_on(&attempts[*kept].open_loop)) {
            passed_over = Some((index, file));
            continue;
        }
        // Actions that differ are worth playing only if nothing better turns up.
        let is_final = open_loop.passed && settles(play(&mut attempts[index], &file)?, steps.is_some());
        (kept, passed_over) = (Some((index, file)), None);
        if is_final {
            break;
        }
    }
    let over_budget = overruns.len();
    let (mut index, mut file) = kept.ok_or_else(|| with_advice(overruns.remove(0), policy, options))?;
    // Lost return is an error that the open loop can miss, so the widest weights get their chance before a refusal.
    if play(&mut attempts[index], &file)? == Some(Outcome::Lost)
        && let Some(widest) = passed_over
        && play(&mut attempts[widest.0], &widest.1)? != Some(Outcome::Lost)
    {
        (index, file) = widest;
    }
    let result = attempts.remove(index);
    let (verdict, reason) = judge(result.open_loop.passed, result.outcome());
    attempts.push(result);
    let report = Report { verdict, reason, over_budget, inputs: quantizer.ranges.clone(), attempts };
    Ok(Quantized { file, report, force: options.force })
}

/// Adds the widths that would fit to a budget's refusal.
fn with_advice(error: anyhow::Error, policy: &FloatPolicy, options: &QuantizeOptions) -> anyhow::Error {
    match budget::dense_hidden_that_fits(policy, options) {
        Some(hidden) => anyhow!(
            "{error}. Train a narrower network, or make this policy with no limit and shrink it with \
             `trainer distill`. One would fit with {hidden}"
        ),
        None => error,
    }
}

/// Whether wider weights are not worth trying, after matching actions and this outcome of the episodes.
fn settles(outcome: Option<Outcome>, are_steps_capped: bool) -> bool {
    match outcome {
        None | Some(Outcome::Kept) => true,
        // This is a finding about the float policy, which no weights change.
        Some(Outcome::NoBetterThanRandom) => true,
        // Where steps are dear, wider weights are not tried on the chance that they settle a doubt.
        Some(Outcome::Undecided | Outcome::TooFewEpisodes) => are_steps_capped,
        Some(Outcome::Lost) => false,
    }
}

fn judge(actions_agree: bool, returns: Option<Outcome>) -> (Verdict, &'static str) {
    match (actions_agree, returns) {
        (_, Some(Outcome::Lost)) => (Verdict::Refused, "it loses return against the float policy"),
        (false, None) => (
            Verdict::Refused,
            "its actions differ from the float policy's, and there is no environment to try it in",
        ),
        (_, Some(Outcome::Undecided)) => {
            (Verdict::Inconclusive, "the episodes allowed neither show a loss of return nor rule one out")
        }
        (_, Some(Outcome::TooFewEpisodes)) => {
            (Verdict::Inconclusive, "too few episodes end within --gate-steps to compare the returns")
        }
        (_, Some(Outcome::NoBetterThanRandom)) => {
            (Verdict::Inconclusive, "the float policy is not clearly better than random play")
        }
        (false, Some(Outcome::Kept)) => {
            (Verdict::ActionsDiffer, "it keeps the return, but its actions differ from the float policy's")
        }
        (true, Some(Outcome::Kept)) => {
            (Verdict::Passed, "its actions and its return match the float policy's")
        }
        (true, None) => (
            Verdict::Passed,
            "its actions match the float policy's; there is no environment to check the return in",
        ),
    }
}
