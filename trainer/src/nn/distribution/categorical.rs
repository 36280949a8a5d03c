//! The categorical distribution, for discrete and multi-discrete actions.

use std::ops::Range;

use rand::{Rng, RngExt};
use simulator::Spec;

use super::Density;

/// A lower exponent would send subnormal floats, which are many times slower, through the backward pass.
const MIN_EXPONENT: f32 = -30.0;

/// The logit of a masked choice, which is never sampled and takes no part in any sum.
const FORBIDDEN: f32 = f32::NEG_INFINITY;

/// Masks out the logits of the choices that are not allowed. An empty mask allows every choice.
pub(crate) fn mask_logits(row: &mut [f32], allowed: &[bool]) {
    row.iter_mut()
        .zip(allowed)
        .for_each(|(logit, &allowed)| *logit = if allowed { *logit } else { FORBIDDEN });
}

/// An independent categorical distribution for each action. A row holds each action's logits in turn.
#[derive(Clone)]
pub(crate) struct Categorical {
    /// The number of choices for each action.
    pub choices: Vec<usize>,
}

impl Categorical {
    /// Returns the distribution over the spec's discrete actions.
    pub(crate) fn of(spec: &Spec) -> Self {
        Self {
            choices: spec.actions.iter().filter_map(|field| Some(field.domain.choices()? as usize)).collect(),
        }
    }

    /// Returns the range of each action's logits in a row.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.choices.iter().scan(0, |start, width| Some(std::mem::replace(start, *start + width)..*start))
    }

    pub(crate) fn sample(
        &self,
        row: &[f32],
        rng: &mut impl Rng,
        action: &mut [f32],
        scratch: &mut [f32],
    ) -> f32 {
        let mut log_probability = 0.0;
        for (action, span) in action.iter_mut().zip(self.spans()) {
            let logits = &row[span.clone()];
            let probabilities = &mut scratch[span];
            let log_sum_exp = softmax(logits, probabilities);
            let mut left = rng.random::<f32>();
            let passes = |probability: &f32| {
                left -= probability;
                left < 0.0
            };
            let last = || logits.iter().rposition(|&logit| logit != FORBIDDEN);
            let choice = probabilities.iter().position(passes).or_else(last).unwrap_or_default();
            *action = choice as f32;
            log_probability += logits[choice] - log_sum_exp;
        }
        log_probability
    }

    /// Implements [`super::Distribution::differentiate`]. Between its two passes, `gradient` holds the probabilities.
    pub(super) fn differentiate(
        &self,
        row: &[f32],
        action: &[f32],
        gradient: &mut [f32],
        loss: impl FnOnce(Density) -> Density,
    ) {
        let mut density = Density::default();
        for (&choice, span) in action.iter().zip(self.spans()) {
            let logits = &row[span.clone()];
            let probabilities = &mut gradient[span];
            let log_sum_exp = softmax(logits, probabilities);
            density.log_probability += logits[choice as usize] - log_sum_exp;
            density.entropy += log_sum_exp - mean_logit(logits, probabilities);
        }
        let grads = loss(density);
        for (&choice, span) in action.iter().zip(self.spans()) {
            let logits = &row[span.clone()];
            let gradient = &mut gradient[span];
            let mean_logit = mean_logit(logits, gradient);
            for (probability, logit) in
                gradient.iter_mut().zip(logits).filter(|(_, logit)| **logit != FORBIDDEN)
            {
                *probability *= -grads.log_probability - grads.entropy * (logit - mean_logit);
            }
            gradient[choice as usize] += grads.log_probability;
        }
    }

    pub(super) fn divergence(&self, old: &[f32], row: &[f32], weight: f32, gradient: &mut [f32]) -> f32 {
        let mut divergence = 0.0;
        for span in self.spans() {
            let log_sum_exps = [old, row].map(|row| log_sum_exp(&row[span.clone()]));
            for index in span.filter(|&index| row[index] != FORBIDDEN) {
                let [log_before, log_now] = [old[index] - log_sum_exps[0], row[index] - log_sum_exps[1]];
                divergence += floored_exp(log_before) * (log_before - log_now);
                gradient[index] += weight * (floored_exp(log_now) - floored_exp(log_before));
            }
        }
        divergence
    }
}

fn floored_exp(exponent: f32) -> f32 {
    if exponent == FORBIDDEN { 0.0 } else { exponent.max(MIN_EXPONENT).exp() }
}

/// Returns the index of the largest value. The first one wins a tie.
pub(crate) fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

fn max_logit(logits: &[f32]) -> f32 {
    logits.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

/// Returns log Σ exp(logit). A logit minus this is its log-probability.
fn log_sum_exp(logits: &[f32]) -> f32 {
    let max_logit = max_logit(logits);
    max_logit + logits.iter().map(|logit| floored_exp(logit - max_logit)).sum::<f32>().ln()
}

/// Writes the probabilities, and returns the [`log_sum_exp`] of the logits.
pub(crate) fn softmax(logits: &[f32], probabilities: &mut [f32]) -> f32 {
    let max_logit = max_logit(logits);
    probabilities.iter_mut().zip(logits).for_each(|(share, logit)| *share = floored_exp(logit - max_logit));
    let total: f32 = probabilities.iter().sum();
    probabilities.iter_mut().for_each(|share| *share /= total);
    max_logit + total.ln()
}

fn mean_logit(logits: &[f32], probabilities: &[f32]) -> f32 {
    let allowed = logits.iter().zip(probabilities).filter(|(logit, _)| **logit != FORBIDDEN);
    allowed.map(|(logit, probability)| logit * probability).sum()
}
