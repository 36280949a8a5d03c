//! The sets of inputs on which the two policies' actions are compared.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

use super::comparison::{Comparison, Input, Limits, OriginalActions, Reference};
use super::states::{State, episodes};
use crate::file::PolicyFile;
use crate::graph::Forward;
use crate::progress::Progress;
use crate::quantize::EPISODE_STEPS;

const VISITED: Limits = Limits { p99: 0.005, worst: 0.02 };
/// The limits on inputs that the policy did not visit. Somewhere in a wide range a policy may be too steep for any
/// weights, so the worst error there does not fail a file.
const ELSEWHERE: Limits = Limits { p99: 0.01, worst: f64::INFINITY };
/// Past this worst error, wider weights are tried though the file passes. Where most probes saturate an action, the few
/// at which it responds hardly reach the 99th percentile.
const LARGE_ERROR: f64 = 0.03;
/// Wider weights count as better only if they leave at most this share of an error. A smaller gain may be luck in the
/// rounding.
const CLEARLY_LESS: f64 = 0.8;
const LONG_RUN_STEPS: usize = 100_000;
/// A large network's long run stops after this many multiplications, once it is ten times the longest episode.
const LONG_RUN_PRODUCTS: usize = 1 << 32;

/// The float policy's side of every comparison.
pub(super) struct References<'a> {
    visited: Reference<'a>,
    whole_range: [Reference<'a>; 2],
    long_run: Option<Reference<'a>>,
}

#[derive(Serialize, Debug)]
pub(super) struct OpenLoop {
    #[serde(rename = "open_loop")]
    pub visited: Comparison,
    /// This is the worse of the two ways of drawing probes, with the worst error of both.
    pub whole_range: Comparison,
    /// A recurrent policy also gets the visited states over and over, with no reset.
    pub long_run: Option<Comparison>,
}

impl<'a> References<'a> {
    pub(super) fn new(
        forward: &'a Forward,
        held_out: &'a [State],
        probes: &'a [Vec<Vec<f32>>; 2],
        progress: &Progress,
    ) -> Result<Self> {
        let input = |state: &'a State| -> Input<'a> { (&state.inputs, state.mask.as_deref()) };
        let visited: Vec<Vec<_>> =
            episodes(held_out).map(|episode| episode.iter().map(input).collect()).collect();
        let [uniform, nearby] = probes.each_ref().map(|rows| {
            let episodes =
                rows.chunks(EPISODE_STEPS).map(|rows| rows.iter().map(|row| (&row[..], None)).collect());
            Reference::new(forward, episodes.collect(), ELSEWHERE, progress)
        });
        let long_run = (forward.policy().hidden_state_len() > 0).then(|| {
            let longest = visited.iter().map(Vec::len).max().unwrap_or(0);
            let steps = (LONG_RUN_PRODUCTS / forward.products()).max(10 * longest).min(LONG_RUN_STEPS);
            let run = spliced(held_out).take(steps).map(input).collect();
            Reference::new(forward, vec![run], ELSEWHERE, progress)
        });
        Ok(Self {
            visited: Reference::new(forward, visited, VISITED, progress)?,
            whole_range: [uniform?, nearby?],
            long_run: long_run.transpose()?,
        })
    }

    /// Has the original model give the actions. The long run is left out, as a call for each of its steps would take minutes.
    pub(super) fn ask_original(&mut self, original: &OriginalActions) -> Result<()> {
        self.visited.ask_original(original, "on the visited states")?;
        self.whole_range
            .iter_mut()
            .try_for_each(|reference| reference.ask_original(original, "within its input range"))
    }

    pub(super) fn measure(&self, file: &PolicyFile, progress: &Progress) -> Result<OpenLoop> {
        let [uniform, nearby] =
            self.whole_range.each_ref().map(|reference| reference.compare(file, progress));
        let uniform = uniform?;
        let nearby = nearby?;
        let error = |comparison: &Comparison| comparison.errors().fold(0.0, f64::max);
        let error_worst = uniform.error_worst.zip(nearby.error_worst).map(|(a, b)| a.max(b));
        let mut whole_range = if error(&nearby) > error(&uniform) { nearby } else { uniform };
        whole_range.error_worst = error_worst;
        Ok(OpenLoop {
            visited: self.visited.compare(file, progress)?,
            whole_range,
            long_run: self
                .long_run
                .as_ref()
                .map(|reference| reference.compare(file, progress))
                .transpose()?,
        })
    }
}

/// Returns short stretches of the states in random order, without end. In a fixed cycle a hidden state would settle,
/// and hide its drift.
fn spliced(states: &[State]) -> impl Iterator<Item = &State> {
    let mut rng = Pcg64::seed_from_u64(0);
    let stretch = move || {
        let rest = &states[rng.random_range(0..states.len())..];
        rest.iter().take(rng.random_range(1..=EPISODE_STEPS))
    };
    std::iter::repeat_with(stretch).flatten()
}

impl OpenLoop {
    /// Returns each comparison, with the words for where it was made.
    fn all(&self) -> impl Iterator<Item = (&Comparison, &'static str)> {
        let always =
            [(&self.visited, "on the visited states"), (&self.whole_range, "within its input range")];
        always.into_iter().chain(self.long_run.iter().map(|comparison| (comparison, "over a long run")))
    }

    /// Returns where the actions first missed their limits.
    pub(super) fn failure(&self) -> Option<&'static str> {
        self.all().find(|(comparison, _)| !comparison.passed).map(|(_, place)| place)
    }

    /// Returns where the actions were first too far off for any return to make up for it.
    pub(super) fn far_off(&self) -> Option<&'static str> {
        self.all().find(|(comparison, _)| comparison.is_far_off()).map(|(_, place)| place)
    }

    pub(super) fn passed(&self) -> bool {
        self.failure().is_none()
    }

    fn worst_error(&self) -> f64 {
        self.all().filter_map(|(comparison, _)| comparison.error_worst).fold(0.0, f64::max)
    }

    /// Returns whether the actions pass, with no large error anywhere.
    pub(super) fn is_close_everywhere(&self) -> bool {
        self.passed() && self.worst_error() <= LARGE_ERROR
    }

    /// Returns whether these actions are clearly closer to the float policy's. If `other` failed, only the
    /// errors that failed it count.
    pub(super) fn improves_on(&self, other: &Self) -> bool {
        if self.passed() != other.passed() {
            return self.passed();
        }
        if other.passed() && !other.is_close_everywhere() {
            return self.is_close_everywhere() || self.worst_error() < CLEARLY_LESS * other.worst_error();
        }
        let [own, others] =
            [self, other].map(|side| side.all().flat_map(|(comparison, _)| comparison.errors()));
        own.zip(others).any(|(own, others)| (other.passed() || others > 1.0) && own < CLEARLY_LESS * others)
    }
}
