//! The gate: quantize with ever wider weights, until the file is shown to act as the float policy does.

mod budget;
mod closed_loop;
mod open_loop;
mod options;
mod report;
mod states;

use std::borrow::Cow;
use std::fmt;

use anyhow::{Result, ensure};
use policy_runtime::internal::Width;

use crate::FloatPolicy;
use crate::file::PolicyFile;
use crate::graph::{Forward, Layer};
use crate::quantize::{Files, Quantizer, mock_up};
pub(crate) use budget::Budget;
use closed_loop::{Outcome, Referee};
use open_loop::OpenLoop;
pub use options::{QuantizeOptions, Weights};
pub use report::Verdict;
use report::{Attempt, Report};
use states::States;

/// Past this many layers, and for any picture or memory, trying every mix of widths would take too long.
const MOST_LAYERS_TO_MIX: usize = 5;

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
        let closed_loop = self.report.attempts.last().and_then(|attempt| attempt.closed_loop.as_ref());
        closed_loop.is_some_and(|closed_loop| closed_loop.outcome == Outcome::NoBetterThanRandom)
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

/// Makes the smallest `.policy` file that acts and performs as `policy` does.
///
/// The result depends on the arguments alone: not on the machine, its load or its threads. Fails if
/// the policy's parts do not fit together, or the environment fails. A refusal is a [`Verdict`].
pub fn quantize(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<Quantized> {
    policy.validate()?;
    options.validate(policy)?;
    check_budget(policy, options)?;
    let forward = Forward::new(Cow::Borrowed(policy))?;
    let States { calibration, held_out } = States::collect(&forward, options)?;
    let quantizer = Quantizer::new(&forward, calibration, options.input_ranges)?;
    let steps = options.most_steps(policy);
    let mut referee =
        options.env.map(|make| Referee::new(policy, make, options.max_loss, steps)).transpose()?;

    let fits = |(_, files): &(_, Files)| options.budget.check(&files.whole);
    let mut candidates = candidates(policy, options.weights)
        .into_iter()
        .map(|widths| quantizer.quantize(&widths).map(|files| (widths, files)));
    let (mut candidate, mut attempts) = (candidates.next().expect("there is always one")?, Vec::new());
    fits(&candidate)?;
    loop {
        let (widths, Files { whole: file, network }) = candidate;
        let open_loop = OpenLoop::measure(&forward, &network, &held_out)?;
        let mut wider =
            || candidates.find(|next| next.as_ref().map_or(true, |next| fits(next).is_ok())).transpose();
        // Actions that differ are worth playing only if nothing wider is left to try.
        let mut next = if open_loop.passed { None } else { wider()? };
        let referee = referee.as_mut().filter(|_| next.is_none());
        let closed_loop = referee.map(|referee| referee.compare(&file)).transpose()?;
        let (verdict, reason) =
            judge(open_loop.passed, closed_loop.as_ref().map(|closed_loop| closed_loop.outcome));
        // Where steps are dear, wider weights are not tried on the chance that they settle a doubt.
        let is_final = verdict == Verdict::Passed || (verdict == Verdict::Inconclusive && steps.is_some());
        if open_loop.passed && !is_final {
            next = wider()?;
        }
        attempts.push(Attempt::new(&widths, &file, open_loop, closed_loop));
        let Some(next) = next else {
            let report = Report { verdict, reason, inputs: quantizer.ranges.clone(), attempts };
            return Ok(Quantized { file, report, force: options.force });
        };
        candidate = next;
    }
}

/// Fails if no policy of this shape can fit the budget, whatever its weights come to be.
pub fn check_budget(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<()> {
    if options.budget == Budget::default() {
        return Ok(());
    }
    options.budget.check(&mock_up(policy, &candidates(policy, options.weights)[0])?)
}

/// The widths to try, from the smallest file to the largest.
fn candidates(policy: &FloatPolicy, weights: Weights) -> Vec<Vec<Width>> {
    let sizes: Vec<usize> =
        policy.layers.iter().filter_map(Layer::weighted).map(|layer| layer.weights.len()).collect();
    let layers = sizes.len();
    let mix = |is_wide: &dyn Fn(usize) -> bool| -> Vec<Width> {
        (0..layers).map(|layer| if is_wide(layer) { Width::Int16 } else { Width::Int8 }).collect()
    };
    let mut candidates = match weights {
        Weights::Int8 => vec![mix(&|_| false)],
        Weights::Int16 => vec![mix(&|_| true)],
        Weights::Auto if layers <= MOST_LAYERS_TO_MIX && policy.picture.is_none() && policy.memory() == 0 => {
            (0..1 << layers).map(|bits| mix(&|layer| bits >> layer & 1 == 1)).collect()
        }
        Weights::Auto => {
            vec![mix(&|_| false), mix(&|layer| layer == 0 || layer == layers - 1), mix(&|_| true)]
        }
    };
    candidates.sort_by_key(|widths| {
        let wide = sizes.iter().zip(widths).filter(|(_, width)| **width == Width::Int16);
        wide.map(|(size, _)| size).sum::<usize>()
    });
    candidates.dedup();
    candidates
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
