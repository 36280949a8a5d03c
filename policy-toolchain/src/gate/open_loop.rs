//! Compares the two policies' actions on the same states.

use anyhow::Result;
use policy_runtime::internal::{Layer, Quad};
use rayon::prelude::*;
use serde::Serialize;

use super::states::{State, episodes};
use crate::agent::options;
use crate::file::PolicyFile;
use crate::graph::Forward;
use crate::{FloatPolicy, Head};

const LEAST_AGREEMENT: f64 = 0.99;
// As shares of an action's range.
const MOST_USUAL_ERROR: f64 = 0.005;
const MOST_ERROR: f64 = 0.02;
/// Wider weights must leave at most this share of an error. Rounding the same weights differently moves it less.
const CLEARLY_LESS: f64 = 0.8;

#[derive(Serialize, Debug)]
pub(super) struct OpenLoop {
    pub passed: bool,
    pub states: usize,
    /// How many were compared.
    pub actions: usize,
    /// The share of discrete actions that are the same.
    pub agreement: Option<f64>,
    /// Of continuous actions, as a share of their range.
    pub error_p99: Option<f64>,
    pub error_worst: Option<f64>,
    /// How many observed values were out of range.
    pub saturated_inputs: u64,
    /// How many of each weighted layer's outputs met the limit of 16 bits.
    pub saturated_outputs: Vec<u64>,
}

impl OpenLoop {
    /// Each error that was measured, as a share of its limit.
    fn errors(&self) -> impl Iterator<Item = f64> {
        let disagreement = self.agreement.map(|agreement| (1.0 - agreement) / (1.0 - LEAST_AGREEMENT));
        let usual = self.error_p99.map(|error| error / MOST_USUAL_ERROR);
        [disagreement, usual, self.error_worst.map(|error| error / MOST_ERROR)].into_iter().flatten()
    }

    /// Whether these actions are clearly closer to the float policy's. If `other` failed, only the errors that
    /// failed it count.
    pub(super) fn improves_on(&self, other: &Self) -> bool {
        if self.passed != other.passed {
            return self.passed;
        }
        let mut errors = self.errors().zip(other.errors());
        errors.any(|(own, others)| (other.passed || others > 1.0) && own < CLEARLY_LESS * others)
    }

    pub(super) fn measure(forward: &Forward, file: &PolicyFile, states: &[State]) -> Result<Self> {
        let (policy, outputs) = (forward.policy(), forward.policy().spec.actions.len());
        let mut expected = vec![0.0; states.len() * outputs];
        let act = |(action, State { inputs, memory, mask }): (_, &State)| {
            forward.act(inputs, &mut memory.clone(), mask.as_deref(), None, action)
        };
        expected.par_chunks_mut(outputs).zip(states).try_for_each(act)?;

        let model = file.model();
        let has_weights =
            |layer: &&Layer| ["dense", "conv"].iter().any(|kind| layer.kind().to_string().contains(kind));
        let weighted: Vec<&Layer> = model.layers().iter().filter(has_weights).collect();
        let trace = |state: &State, scratch: &mut [Quad]| {
            let (mut action, mut counts) = (vec![0.0; outputs], Vec::new());
            let count = |layer: &Layer, scratch: &[Quad]| {
                if weighted.get(counts.len()).is_some_and(|&next| std::ptr::eq(next, layer)) {
                    let written = &bytemuck::cast_slice::<_, i16>(scratch)[layer.writes()];
                    counts.push(
                        written.iter().filter(|&&value| value == i16::MIN || value == i16::MAX).count()
                            as u64,
                    );
                }
            };
            let inputs = model.trace(
                &state.inputs,
                &mut action,
                scratch,
                options(state.mask.as_deref(), &mut None),
                count,
            )?;
            Ok((action, u64::from(inputs), counts))
        };
        let play = |episode: &[State]| -> Vec<Result<_>> {
            let mut scratch = vec![Quad::default(); model.scratch_quads()];
            episode.iter().map(|state| trace(state, &mut scratch)).collect()
        };
        let episodes: Vec<_> = episodes(states).collect();
        let traces: Vec<_> = episodes.into_par_iter().flat_map_iter(play).collect::<Result<_>>()?;
        let found: Vec<f32> = traces.iter().flat_map(|(action, ..)| action).copied().collect();
        let saturated_inputs = traces.iter().map(|(_, inputs, _)| inputs).sum();
        let saturated_outputs =
            (0..weighted.len()).map(|layer| traces.iter().map(|(.., counts)| counts[layer]).sum()).collect();

        let mut actions = states.len();
        let (mut agreement, mut error_p99, mut error_worst) = (None, None, None);
        if policy.head == Head::Argmax {
            let same = agreements(policy, states, &expected, &found);
            actions = same.len();
            let differing = same.iter().filter(|&&is_same| !is_same).count();
            agreement =
                Some(if differing == 0 { 1.0 } else { (actions - differing) as f64 / actions as f64 });
        } else {
            let errors = sorted_errors(policy, &expected, &found);
            (error_p99, error_worst) = (Some(errors[errors.len() * 99 / 100]), errors.last().copied());
        }
        let passed = agreement.is_none_or(|agreement| agreement >= LEAST_AGREEMENT)
            && error_p99.is_none_or(|error| error <= MOST_USUAL_ERROR)
            && error_worst.is_none_or(|error| error <= MOST_ERROR);
        Ok(Self {
            passed,
            states: states.len(),
            actions,
            agreement,
            error_p99,
            error_worst,
            saturated_inputs,
            saturated_outputs,
        })
    }
}

/// Whether the two chose the same, each time that there was a choice.
///
/// A grid has thousands of actions in a state, of which a mask leaves a few open, so those count one by one.
fn agreements(policy: &FloatPolicy, states: &[State], expected: &[f32], found: &[f32]) -> Vec<bool> {
    let outputs = policy.spec.actions.len();
    let pairs = expected.chunks(outputs).zip(found.chunks(outputs));
    if !policy.spec.is_masked && !policy.is_large() {
        return pairs.map(|(expected, found)| expected == found).collect();
    }
    let mut same = Vec::new();
    for (state, (expected, found)) in states.iter().zip(pairs) {
        let mut rest = state.mask.as_deref();
        for (index, width) in policy.head_widths().enumerate() {
            let allowed = rest.as_mut().and_then(|rest| rest.split_off(..width));
            let choices =
                allowed.map_or(width, |allowed| allowed.iter().filter(|&&is_allowed| is_allowed).count());
            same.extend((choices > 1).then_some(expected[index] == found[index]));
        }
    }
    same
}

/// The error of each state's worst action.
fn sorted_errors(policy: &FloatPolicy, expected: &[f32], found: &[f32]) -> Vec<f64> {
    let outputs = policy.spec.actions.len();
    let range = |index: usize| {
        let (low, high) = policy.spec.actions[index].domain.bounds();
        let seen = || expected.iter().skip(index).step_by(outputs).copied();
        let (least, greatest) =
            (seen().fold(f32::INFINITY, f32::min), seen().fold(f32::NEG_INFINITY, f32::max));
        // An action that never moves has no range but its own size.
        let ranges = [high - low, greatest - least, greatest.abs()];
        ranges.into_iter().find(|range| range.is_finite() && *range > 0.0).unwrap_or(1.0)
    };
    let ranges: Vec<f32> = (0..outputs).map(range).collect();
    let worst = |(expected, found): (&[f32], &[f32])| {
        (0..outputs)
            .map(|index| f64::from((expected[index] - found[index]).abs() / ranges[index]))
            .fold(0.0, f64::max)
    };
    let mut errors: Vec<f64> = expected.chunks(outputs).zip(found.chunks(outputs)).map(worst).collect();
    errors.sort_by(f64::total_cmp);
    errors
}
