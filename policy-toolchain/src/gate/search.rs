//! Tries mixes of weights, from the smallest file up, for as long as wider ones help.

use anyhow::Result;

use super::candidates::candidates;
use super::closed_loop::{Outcome, PairedEvaluation};
use super::open_loop::References;
use super::report::{Attempt, names};
use super::states::{State, max_states};
use super::{QuantizeOptions, with_hint};
use crate::error::Error;
use crate::file::PolicyFile;
use crate::graph::Forward;
use crate::progress::Progress;
use crate::quantize::{Files, Quantizer};

/// What every attempt is judged by.
pub(super) struct Checks<'a> {
    pub forward: &'a Forward<'a>,
    pub held_out: &'a [State],
    /// The paired evaluation of returns, if there is an environment.
    pub paired: Option<PairedEvaluation<'a>>,
    pub options: &'a QuantizeOptions<'a>,
    pub progress: &'a Progress<'a>,
}

/// The attempts on one calibration.
pub(super) struct Search<'a> {
    pub quantizer: Quantizer<'a>,
    attempts: Vec<Attempt>,
    /// Each mix that was skipped has the limit of the budget that it exceeds.
    pub overruns: Vec<Error>,
    /// The best attempt so far, as its index and its file. `passed_over` is the widest later attempt that did not
    /// improve on it.
    kept: (usize, PolicyFile),
    passed_over: Option<(usize, PolicyFile)>,
}

impl Checks<'_> {
    /// Compares an attempt's return with the float policy's, if there is an environment and that has not been done yet.
    fn play(&mut self, attempt: &mut Attempt, file: &PolicyFile) -> Result<Option<Outcome>> {
        if let (None, Some(paired)) = (&attempt.closed_loop, &mut self.paired) {
            attempt.closed_loop = Some(paired.compare(file)?);
        }
        Ok(attempt.outcome())
    }
}

impl<'a> Search<'a> {
    pub(super) fn run(quantizer: Quantizer<'a>, checks: &mut Checks) -> Result<Self> {
        let &mut Checks { forward, held_out, options, progress, .. } = checks;
        let probes = quantizer.held_out_probes(max_states(forward).div_ceil(2));
        let mut references = References::new(forward, held_out, &probes, progress)?;
        if let Some(original) = options.original {
            progress.start("asking the model for its own actions")?;
            references.ask_original(original)?;
        }
        let are_steps_capped = options.max_steps(forward.policy()).is_some();
        let mut attempts = Vec::<Attempt>::new();
        let mut overruns = Vec::new();
        let mut kept = None::<(usize, PolicyFile)>;
        let mut passed_over = None;
        for widths in candidates(&quantizer.policy, options.weights) {
            progress.start(format!("rounding to {}, and comparing actions", names(&widths).join(" ")))?;
            let Files { whole: file, network } = quantizer.quantize(&widths)?;
            if let Err(error) = options.budget.check(&file) {
                overruns.push(error);
                continue;
            }
            let index = attempts.len();
            attempts.push(Attempt::new(&widths, &file, references.measure(&network, progress)?));
            let open_loop = &attempts[index].open_loop;
            if kept.as_ref().is_some_and(|(kept, _)| !open_loop.improves_on(&attempts[*kept].open_loop)) {
                passed_over = Some((index, file));
                continue;
            }
            // Actions that differ are worth playing only if nothing better turns up.
            let is_final = open_loop.is_close_everywhere()
                && settles(checks.play(&mut attempts[index], &file)?, are_steps_capped);
            (kept, passed_over) = (Some((index, file)), None);
            if is_final {
                break;
            }
        }

        let kept = kept.ok_or_else(|| with_hint(overruns.remove(0), forward.policy(), options))?;
        Ok(Self { quantizer, attempts, overruns, kept, passed_over })
    }

    /// Returns whether the best attempt's actions are within their limits.
    pub(super) fn actions_match(&self) -> bool {
        self.attempts[self.kept.0].open_loop.passed()
    }

    /// Returns whether the best attempt's actions are clearly closer than those of the other search's.
    pub(super) fn improves_on(&self, other: &Self) -> bool {
        self.attempts[self.kept.0].open_loop.improves_on(&other.attempts[other.kept.0].open_loop)
    }

    /// Plays the best attempt, and returns the chosen file with all attempts, of which the chosen one is the last.
    pub(super) fn conclude(&mut self, checks: &mut Checks) -> Result<(PolicyFile, Vec<Attempt>)> {
        let mut attempts = std::mem::take(&mut self.attempts);
        let mut chosen = &self.kept;
        // Lost return is an error that the open loop can miss, so the widest weights get their chance before a refusal.
        if checks.play(&mut attempts[chosen.0], &chosen.1)? == Some(Outcome::Lost)
            && let Some(widest) = &self.passed_over
            && checks.play(&mut attempts[widest.0], &widest.1)? != Some(Outcome::Lost)
        {
            chosen = widest;
        }
        attempts[chosen.0..].rotate_left(1);
        Ok((chosen.1.clone(), attempts))
    }
}

/// Returns whether wider weights are not worth trying, after matching actions and this outcome of the episodes.
fn settles(outcome: Option<Outcome>, are_steps_capped: bool) -> bool {
    match outcome {
        None | Some(Outcome::Kept) => true,
        // This is a finding about the float policy, which no weights change.
        Some(Outcome::NoBetterThanRandom) => true,
        // Where steps are limited, wider weights are not tried on the chance that they settle a doubt.
        Some(Outcome::Undecided | Outcome::TooFewEpisodes) => are_steps_capped,
        Some(Outcome::Lost) => false,
    }
}
