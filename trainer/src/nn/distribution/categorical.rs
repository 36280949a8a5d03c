//! Discrete actions.

use std::ops::Range;

use rand::{Rng, RngExt};
use simulator::Spec;

use super::Density;

/// Any smaller odds would send subnormal floats, which are many times slower, through the backward pass.
const NEGLIGIBLE_LOG_ODDS: f32 = -30.0;

/// The logit of a choice that is never made, and takes no part in any sum.
const FORBIDDEN: f32 = f32::NEG_INFINITY;

/// Applies a mask, which may be empty, to the logits that it stands for.
pub(crate) fn mask_logits(row: &mut [f32], allowed: &[bool]) {
    row.iter_mut()
        .zip(allowed)
        .for_each(|(logit, &allowed)| *logit = if allowed { *logit } else { FORBIDDEN });
}

/// A row holds each action's logits in turn.
#[derive(Clone)]
pub(crate) struct Categorical {
    /// How many each action has.
    pub choices: Vec<usize>,
}

impl Categorical {
    /// Over a task's discrete actions.
    pub(crate) fn of(spec: &Spec) -> Self {
        Self {
            choices: spec.actions.iter().filter_map(|field| Some(field.domain.choices()? as usize)).collect(),
        }
    }

    /// Where each action's logits are in a row.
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
            let (logits, probabilities) = (&row[span.clone()], &mut scratch[span]);
            let (log_total, mut left) = (softmax(logits, probabilities), rng.random::<f32>());
            let passes = |probability: &f32| {
                left -= probability;
                left < 0.0
            };
            let last = || logits.iter().rposition(|&logit| logit != FORBIDDEN);
            let choice = probabilities.iter().position(passes).or_else(last).unwrap_or_default();
            *action = choice as f32;
            log_probability += logits[choice] - log_total;
        }
        log_probability
    }

    /// The first pass leaves its probabilities in `gradient` for the second.
    pub(super) fn differentiate(
        &self,
        row: &[f32],
        action: &[f32],
        gradient: &mut [f32],
        loss: impl FnOnce(Density) -> Density,
    ) {
        let mut density = Density::default();
        for (&choice, span) in action.iter().zip(self.spans()) {
            let (logits, probabilities) = (&row[span.clone()], &mut gradient[span]);
            let log_total = softmax(logits, probabilities);
            density.log_probability += logits[choice as usize] - log_total;
            density.entropy += log_total - mean_logit(logits, probabilities);
        }
        let grads = loss(density);
        for (&choice, span) in action.iter().zip(self.spans()) {
            let (logits, gradient) = (&row[span.clone()], &mut gradient[span]);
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
            let log_totals = [old, row].map(|row| log_total(&row[span.clone()]));
            for index in span.filter(|&index| row[index] != FORBIDDEN) {
                let [log_before, log_now] = [old[index] - log_totals[0], row[index] - log_totals[1]];
                divergence += odds(log_before) * (log_before - log_now);
                gradient[index] += weight * (odds(log_now) - odds(log_before));
            }
        }
        divergence
    }
}

fn odds(log_odds: f32) -> f32 {
    if log_odds == FORBIDDEN { 0.0 } else { log_odds.max(NEGLIGIBLE_LOG_ODDS).exp() }
}

/// The index of the first of the greatest.
pub(crate) fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

fn greatest(logits: &[f32]) -> f32 {
    logits.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

/// What a logit exceeds its log-probability by.
fn log_total(logits: &[f32]) -> f32 {
    let greatest = greatest(logits);
    greatest + logits.iter().map(|logit| odds(logit - greatest)).sum::<f32>().ln()
}

/// Writes the probabilities, and returns the [`log_total`].
pub(crate) fn softmax(logits: &[f32], probabilities: &mut [f32]) -> f32 {
    let greatest = greatest(logits);
    probabilities.iter_mut().zip(logits).for_each(|(share, logit)| *share = odds(logit - greatest));
    let total: f32 = probabilities.iter().sum();
    probabilities.iter_mut().for_each(|share| *share /= total);
    greatest + total.ln()
}

fn mean_logit(logits: &[f32], probabilities: &[f32]) -> f32 {
    let allowed = logits.iter().zip(probabilities).filter(|(logit, _)| **logit != FORBIDDEN);
    allowed.map(|(logit, probability)| logit * probability).sum()
}
