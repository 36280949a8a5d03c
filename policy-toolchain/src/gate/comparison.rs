//! Compares the two policies' actions on the same inputs.

use anyhow::Result;
use policy_runtime::internal::{Quad, Saturations};
use rayon::prelude::*;
use serde::Serialize;

use crate::agent::options;
use crate::episode::Saturated;
use crate::error::{Error, ErrorKind};
use crate::file::PolicyFile;
use crate::graph::{FloatPolicy, Forward, Head};
use crate::progress::Progress;

const MIN_AGREEMENT: f64 = 0.99;
/// A float policy may differ from its original by this much, which is far more than the order of sums can cause.
const SAME_MODEL: Limits = Limits { p99: 1e-3, worst: 1e-2 };
const SAME_MODEL_AGREEMENT: f64 = 0.999;
/// Past this error at the 99th percentile, a file is not the same policy.
const FAR_OFF: f64 = 0.1;
/// An unbounded action's range counts for at most this many times the range of all but its tails.
const MAX_RANGE_OVER_TRIMMED: f32 = 4.0;
/// A report shows this many of the actions.
const SAMPLED_ACTIONS: usize = 6;

/// The errors that continuous actions may have, as shares of their range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub p99: f64,
    pub worst: f64,
}

/// The network's inputs, and the choices that are allowed there.
pub(crate) type Input<'a> = (&'a [f32], Option<&'a [bool]>);

/// Gives the actions of the model that a policy was read from, for some episodes of inputs. An action is NaN where the
/// model cannot be asked.
pub(crate) type OriginalActions<'a> = dyn Fn(&[Vec<Input>]) -> Result<Vec<f32>> + Sync + 'a;

/// Some inputs, with the float policy's actions on them.
pub(super) struct Reference<'a> {
    policy: &'a FloatPolicy,
    /// The inputs, by episode. Each episode starts from a hidden state of zeros.
    episodes: Vec<Vec<Input<'a>>>,
    expected: Vec<f32>,
    limits: Limits,
}

#[derive(Serialize, Debug)]
pub(super) struct Comparison {
    pub passed: bool,
    pub states: usize,
    /// How many actions were compared.
    pub actions: usize,
    /// The share of discrete actions that are the same.
    pub agreement: Option<f64>,
    /// The 99th percentile of the continuous actions' errors, as a share of their range.
    pub error_p99: Option<f64>,
    pub error_worst: Option<f64>,
    #[serde(flatten)]
    pub saturated: Saturated,
    /// For each of the first few actions, this holds the float policy's values and then the file's.
    #[serde(skip)]
    pub samples: Vec<[Vec<f32>; 2]>,
    #[serde(skip)]
    limits: Limits,
}

impl Comparison {
    /// Returns each error that was measured, as a share of its limit.
    pub(super) fn errors(&self) -> impl Iterator<Item = f64> + use<> {
        let disagreement = self.agreement.map(|agreement| (1.0 - agreement) / (1.0 - MIN_AGREEMENT));
        let p99 = self.error_p99.map(|error| error / self.limits.p99);
        [disagreement, p99, self.error_worst.map(|error| error / self.limits.worst)].into_iter().flatten()
    }

    /// Says what it takes to pass.
    pub(super) fn limit(&self) -> String {
        let Limits { p99, worst } = self.limits;
        let limits = [
            self.agreement.map(|_| format!("{}% agree", 100.0 * MIN_AGREEMENT)),
            self.error_p99.map(|_| format!("{}% at the 99th percentile", 100.0 * p99)),
            self.error_worst.filter(|_| worst.is_finite()).map(|_| format!("{}% at worst", 100.0 * worst)),
        ];
        limits.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Returns whether continuous actions are too far off for any return to excuse. Discrete ones never are,
    /// as choices of equal value may differ freely.
    pub(super) fn is_far_off(&self) -> bool {
        self.error_p99.is_some_and(|error| error > FAR_OFF)
    }
}

impl<'a> Reference<'a> {
    pub(super) fn new(
        forward: &'a Forward,
        episodes: Vec<Vec<Input<'a>>>,
        limits: Limits,
        progress: &Progress,
    ) -> Result<Self> {
        let policy = forward.policy();
        let hidden_state = vec![0.0; policy.hidden_state_len()];
        let (expected, _) =
            replay(policy, &episodes, hidden_state, progress, |(inputs, mask), hidden_state, action| {
                forward.act(inputs, hidden_state, mask, None, action).map(|()| Saturations::default())
            })?;
        Ok(Self { policy, episodes, expected, limits })
    }

    /// Takes the original model's own actions in the place of the float policy's.
    ///
    /// Fails if they are not the same, as the returns that the gate compares would then be another policy's.
    pub(super) fn ask_original(&mut self, original: &OriginalActions, place: &str) -> Result<()> {
        let read = self.expected.clone();
        for (expected, own) in self.expected.iter_mut().zip(original(&self.episodes)?) {
            *expected = if own.is_nan() { *expected } else { own };
        }
        let Comparison { agreement, error_p99, error_worst, .. } = self.comparison(&read, SAME_MODEL);
        let choices = agreement.filter(|&agreement| agreement < SAME_MODEL_AGREEMENT);
        let choices =
            choices.map(|agreement| format!("{:.1}% of its choices differ", 100.0 * (1.0 - agreement)));
        let is_off = error_p99 > Some(SAME_MODEL.p99) || error_worst > Some(SAME_MODEL.worst);
        let values = error_worst.filter(|_| is_off);
        let values = values.map(|error| format!("an action is off by {:.1}% of its range", 100.0 * error));
        let Some(finding) = choices.or(values) else { return Ok(()) };
        let refusal = format!(
            "the model does not act as its exported network does: {place}, {finding}. It may branch on its input, keep a \
             state of its own, or have a hook or an overridden method, none of which an export holds"
        );
        Err(Error::message(ErrorKind::Refused, refusal).into())
    }

    /// Compares a file's actions with the float policy's. The file must take the network's inputs, with no history or
    /// one-hot encoding before them.
    pub(super) fn compare(&self, file: &PolicyFile, progress: &Progress) -> Result<Comparison> {
        let model = file.model();
        let scratch = vec![Quad::default(); model.scratch_quads()];
        let (found, saturations) =
            replay(self.policy, &self.episodes, scratch, progress, |(inputs, mask), scratch, action| {
                Ok(model.act_counting(inputs, action, scratch, options(mask, &mut None))?)
            })?;

        let mut saturated = Saturated::default();
        saturations.iter().for_each(|&counts| saturated.add(counts));
        let outputs = self.policy.spec.actions.len();
        let column = |index| {
            [&self.expected, &found].map(|rows| rows.iter().skip(index).step_by(outputs).copied().collect())
        };
        let samples = (0..outputs.min(SAMPLED_ACTIONS)).map(column).collect();
        Ok(Comparison { saturated, samples, ..self.comparison(&found, self.limits) })
    }

    fn comparison(&self, found: &[f32], limits: Limits) -> Comparison {
        let states = found.len() / self.policy.spec.actions.len();
        let mut actions = states;
        let mut agreement = None;
        let mut error_p99 = None;
        let mut error_worst = None;
        if self.policy.has_choices() {
            let same = self.agreements(found);
            actions = same.len();
            let differing = same.iter().filter(|&&is_same| !is_same).count();
            agreement =
                Some(if differing == 0 { 1.0 } else { (actions - differing) as f64 / actions as f64 });
        }
        if self.policy.head != Head::Argmax {
            let errors = self.sorted_errors(found);
            (error_p99, error_worst) = (Some(errors[errors.len() * 99 / 100]), errors.last().copied());
        }
        Comparison {
            passed: agreement.is_none_or(|agreement| agreement >= MIN_AGREEMENT)
                && error_p99.is_none_or(|error| error <= limits.p99)
                && error_worst.is_none_or(|error| error <= limits.worst),
            states,
            actions,
            agreement,
            error_p99,
            error_worst,
            saturated: Saturated::default(),
            samples: Vec::new(),
            limits,
        }
    }

    /// Returns whether the two policies agreed, for each action that had more than one allowed choice. A grid has
    /// thousands of actions in a state, of which a mask leaves a few open, so those count one by one.
    fn agreements(&self, found: &[f32]) -> Vec<bool> {
        let policy = self.policy;
        let outputs = self.policy.spec.actions.len();
        let pairs = self.expected.chunks(outputs).zip(found.chunks(outputs));
        let choices = || {
            policy
                .head_widths()
                .enumerate()
                .filter(|(index, _)| policy.spec.actions[*index].domain.choices().is_some())
        };
        if !policy.spec.is_masked && !policy.is_large() {
            let agree = |(expected, found): (&[f32], &[f32])| {
                choices().all(|(index, _)| expected[index] == found[index])
            };
            return pairs.map(agree).collect();
        }
        let mut same = Vec::new();
        for (&(_, mut rest), (expected, found)) in self.episodes.iter().flatten().zip(pairs) {
            for (index, width) in choices() {
                let allowed = rest.as_mut().and_then(|rest| rest.split_off(..width));
                let choices =
                    allowed.map_or(width, |allowed| allowed.iter().filter(|&&is_allowed| is_allowed).count());
                same.extend((choices > 1).then_some(expected[index] == found[index]));
            }
        }
        same
    }

    /// Returns the error of each state's worst action.
    fn sorted_errors(&self, found: &[f32]) -> Vec<f64> {
        let fields = &self.policy.spec.actions;
        let sorted = |index: usize| {
            let mut seen: Vec<f32> =
                self.expected.iter().skip(index).step_by(fields.len()).copied().collect();
            seen.sort_by(f32::total_cmp);
            seen
        };
        let seen: Vec<Vec<f32>> = (0..fields.len()).map(sorted).collect();
        // A few wild rows must not make every other error look small.
        let trimmed: Vec<[f32; 2]> = seen.iter().map(|seen| without_tails(seen)).collect();
        let sizes: Vec<f64> = trimmed.iter().map(|&[low, high]| f64::from(high.max(-low))).collect();
        let range = |index: usize| {
            let least = seen[index][0];
            let greatest = seen[index][seen[index].len() - 1];
            let [low, high] = trimmed[index];
            let spread = (greatest - least).min(MAX_RANGE_OVER_TRIMMED * (high - low));
            // An action that never moves has no range but its own size.
            let ranges =
                [self.policy.action_span(index, &sizes) as f32, spread, greatest - least, greatest.abs()];
            ranges.into_iter().find(|range| range.is_finite() && *range > 0.0).unwrap_or(1.0)
        };
        let ranges: Vec<f32> = (0..fields.len()).map(range).collect();
        let worst = |(expected, found): (&[f32], &[f32])| {
            let error = |index: usize| {
                // An action that is declared a whole number is meant to be rounded.
                let rounding = if fields[index].fraction_bits == 0 { 0.5 } else { 0.0 };
                f64::from(((expected[index] - found[index]).abs() - rounding) / ranges[index])
            };
            (0..fields.len())
                .filter(|&index| fields[index].domain.choices().is_none())
                .map(error)
                .fold(0.0, f64::max)
        };
        let mut errors: Vec<f64> =
            self.expected.chunks(fields.len()).zip(found.chunks(fields.len())).map(worst).collect();
        errors.sort_by(f64::total_cmp);
        errors
    }
}

/// Returns the ends of some sorted values, without a hundredth of them on each side, and at least one.
fn without_tails(sorted: &[f32]) -> [f32; 2] {
    let last = sorted.len() - 1;
    let tail = (sorted.len() / 100).max(1).min(last / 2);
    [sorted[tail], sorted[last - tail]]
}

/// Returns every action that `act` gives, and what saturated for each. An episode starts from a copy of `blank`.
fn replay<T: Clone + Sync>(
    policy: &FloatPolicy,
    episodes: &[Vec<Input>],
    blank: Vec<T>,
    progress: &Progress,
    act: impl Fn(Input, &mut [T], &mut [f32]) -> Result<Saturations> + Sync,
) -> Result<(Vec<f32>, Vec<Saturations>)> {
    let outputs = policy.spec.actions.len();
    let play = |episode: &Vec<Input>| -> Result<_> {
        let mut hidden_state = blank.clone();
        let mut actions = vec![0.0; episode.len() * outputs];
        let step = |(&input, action)| progress.tick().and_then(|()| act(input, &mut hidden_state, action));
        let saturations =
            episode.iter().zip(actions.chunks_mut(outputs)).map(step).collect::<Result<Vec<_>>>()?;
        Ok((actions, saturations))
    };
    let (actions, saturations): (Vec<_>, Vec<_>) = episodes.par_iter().map(play).collect::<Result<_>>()?;
    Ok((actions.concat(), saturations.concat()))
}
