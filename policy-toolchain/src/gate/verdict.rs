//! What the gate concludes from its findings.

use serde::Serialize;

use super::closed_loop::{ClosedLoop, Outcome};
use super::open_loop::OpenLoop;

/// What the gate concluded about a quantized policy.
#[derive(Serialize, Debug, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The quantized policy passed every check that could be run.
    Passed,
    /// The quantized policy keeps the return, but its actions are further from the float policy's than the gate's
    /// limits.
    ActionsDiffer,
    /// The actions match, but a loss of return was neither shown nor ruled out.
    Inconclusive,
    /// The quantized policy loses return, or its actions are far off, or they differ and the return was not shown to be
    /// kept.
    Refused,
}

/// Returns the verdict, and its reason.
pub(super) fn decide(open_loop: &OpenLoop, closed_loop: Option<&ClosedLoop>) -> (Verdict, String) {
    let outcome = closed_loop.map(|closed_loop| closed_loop.outcome);
    let returns = match outcome {
        None => "there is no environment to check the return in",
        Some(Outcome::Kept) if closed_loop.is_some_and(|closed_loop| closed_loop.amplified.is_some()) => {
            "it keeps the return, as shown with its error amplified"
        }
        Some(Outcome::Kept) => "it keeps the return",
        Some(Outcome::Lost) => "it loses return against the float policy",
        Some(Outcome::Undecided) => "the episodes allowed neither show a loss of return nor rule one out",
        Some(Outcome::TooFewEpisodes) => "too few episodes end within --gate-steps to compare the returns",
        Some(Outcome::NoBetterThanRandom) => "the float policy is not clearly better than random play",
    };
    let differ = |place| format!("its actions differ from the float policy's {place}");
    match (open_loop.far_off(), open_loop.failure(), outcome) {
        (_, _, Some(Outcome::Lost)) => (Verdict::Refused, returns.to_owned()),
        (Some(place), _, _) => (Verdict::Refused, format!("{} by more than 10%", differ(place))),
        (_, Some(place), Some(Outcome::Kept)) => {
            (Verdict::ActionsDiffer, format!("{returns}, but {}", differ(place)))
        }
        (_, Some(place), _) => (Verdict::Refused, format!("{}, and {returns}", differ(place))),
        (_, None, None) => (Verdict::Passed, format!("its actions match the float policy's; {returns}")),
        (_, None, Some(Outcome::Kept)) => {
            (Verdict::Passed, format!("its actions match the float policy's, and {returns}"))
        }
        (_, None, Some(_)) => (Verdict::Inconclusive, returns.to_owned()),
    }
}
