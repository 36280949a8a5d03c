//! The categorical distribution, for discrete and multi-discrete actions.

use std::ops::Range;

use rand::{Rng, RngExt};
use simulator::Spec;

#[cfg(feature = "torch")]
use tch::{Kind, Tensor};

use super::Density;
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, row_sums, transfer::upload_indices, transfer::upload_permutation};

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

/// Does what [`mask_logits`] does to a batch. The logits stay finite, so that no gradient is zero times infinity.
#[cfg(feature = "torch")]
pub(crate) fn masked(logits: &Tensor, allowed: Option<&Tensor>) -> Computed {
    allowed
        .map_or(Ok(logits.shallow_clone()), |allowed| logits.f_masked_fill(&allowed.f_logical_not()?, -1e30))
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

/// These are the tensor forms of the methods above. Each tensor has a row for each sample.
#[cfg(feature = "torch")]
impl Categorical {
    /// Applies `work` to each action's columns, and returns its results in their place.
    ///
    /// `work` is given all the actions that have one number of choices, by sample, action and choice, as a grid of
    /// actions has too many to take one by one.
    pub(crate) fn for_each_action(&self, rows: &Tensor, work: impl Fn(&Tensor) -> Computed) -> Computed {
        let on_columns = |columns: &Tensor, width: usize| {
            work(&columns.f_unflatten(1, [-1, width as i64])?)?.f_flatten(1, 2)
        };
        let widths = std::collections::BTreeSet::from_iter(self.choices.iter().copied());
        if widths.len() == 1 {
            return on_columns(rows, self.choices[0]);
        }
        let columns_of = |&width: &usize| self.spans().filter(move |span| span.len() == width).flatten();
        let order: Vec<usize> = widths.iter().flat_map(columns_of).collect();
        let [order, places] = &upload_permutation(&order, rows.device())?;
        // `gather` is far faster than `index_select` along the last axis.
        let reordered = |rows: &Tensor, order: &Tensor| rows.f_gather(1, &order.f_expand_as(rows)?, false);
        let sizes: Vec<i64> = widths.iter().map(|width| columns_of(width).count() as i64).collect();
        let groups = reordered(rows, order)?.f_split_with_sizes(sizes, 1)?;
        let results = groups.iter().zip(widths).map(|(columns, width)| on_columns(columns, width));
        reordered(&Tensor::f_cat(&results.collect::<Computed<Vec<_>>>()?, 1)?, places)
    }

    /// Returns each choice's log-probability.
    pub(crate) fn log_softmax(&self, logits: &Tensor) -> Computed {
        self.for_each_action(logits, |logits| logits.f_log_softmax(2, Kind::Float))
    }

    /// Returns the sum of each row's values at the choices that its actions made.
    pub(crate) fn sum_of_chosen(&self, rows: &Tensor, actions: &Tensor) -> Computed {
        let mut columns = actions.f_to_kind(Kind::Int64)?;
        if self.choices.len() > 1 {
            columns = columns.f_add(&upload_indices(self.spans().map(|span| span.start), rows.device())?)?;
        }
        row_sums(&rows.f_gather(1, &columns, false)?)
    }

    pub(super) fn densities(&self, rows: &Tensor, actions: &Tensor) -> Computed<Density<Tensor>> {
        let logs = self.log_softmax(rows)?;
        Ok(Density { log_probability: self.sum_of_chosen(&logs, actions)?, entropy: entropies(&logs)? })
    }

    pub(super) fn divergences(&self, old: &Tensor, rows: &Tensor) -> Computed {
        let log_before = self.log_softmax(old)?;
        row_sums(&log_before.f_exp()?.f_mul(&log_before.f_sub(&self.log_softmax(rows)?)?)?)
    }
}

/// Returns each row's entropy, from its choices' log-probabilities.
#[cfg(feature = "torch")]
pub(crate) fn entropies(logs: &Tensor) -> Computed {
    row_sums(&logs.f_exp()?.f_mul(logs)?)?.f_neg()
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
