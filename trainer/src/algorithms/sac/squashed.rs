//! A Gaussian draw, squashed by tanh into (-1, 1).

use std::f32::consts::LN_2;
use std::ops::RangeInclusive;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::nn::distribution::LOG_ROOT_TAU;

pub(super) const LOG_STD_RANGE: RangeInclusive<f32> = -20.0..=2.0;

/// An action for each row of an actor's outputs. A row holds the means, and then the log standard deviations.
#[derive(Default)]
pub(super) struct SquashedSamples {
    pub actions: Vec<f32>,
    /// The log-probability of each row's action.
    pub log_probabilities: Vec<f32>,
    /// How far each draw fell from its mean, before squashing.
    offsets: Vec<f32>,
}

impl SquashedSamples {
    pub(super) fn clear(&mut self) {
        [&mut self.actions, &mut self.log_probabilities, &mut self.offsets].into_iter().for_each(Vec::clear);
    }

    pub(super) fn push(&mut self, row: &[f32], rng: &mut impl Rng) {
        let (means, log_stds) = row.split_at(row.len() / 2);
        let mut log_probability = 0.0;
        for (mean, log_std) in means.iter().zip(log_stds) {
            let log_std = log_std.clamp(*LOG_STD_RANGE.start(), *LOG_STD_RANGE.end());
            let score: f32 = rng.sample(StandardNormal);
            let offset = log_std.exp() * score;
            // One exponential gives both tanh and the logarithm of its derivative, which stays finite far out.
            let size = (mean + offset).abs();
            let decay = (-2.0 * size).max(-60.0).exp();
            let log_derivative = 2.0 * (LN_2 - size - (1.0 + decay).ln());
            log_probability -= 0.5 * score * score + LOG_ROOT_TAU + log_std + log_derivative;
            self.actions.push(((1.0 - decay) / (1.0 + decay)).copysign(mean + offset));
            self.offsets.push(offset);
        }
        self.log_probabilities.push(log_probability);
    }

    /// Turns the `rows` that were drawn from into a loss's gradient at them, with the noise held fixed.
    /// The loss has the gradient `action_grads` at the actions, and the same gradient at every log-probability.
    pub(super) fn differentiate(&self, rows: &mut [f32], action_grads: &[f32], log_probability_grad: f32) {
        let count = self.actions.len() / self.log_probabilities.len();
        for (sample, row) in rows.chunks_exact_mut(2 * count).enumerate() {
            for (column, index) in (sample * count..(sample + 1) * count).enumerate() {
                let action = self.actions[index];
                let unsquashed =
                    action_grads[index] * (1.0 - action * action) + log_probability_grad * 2.0 * action;
                let is_free = LOG_STD_RANGE.contains(&row[count + column]);
                row[column] = unsquashed;
                row[count + column] =
                    if is_free { unsquashed * self.offsets[index] - log_probability_grad } else { 0.0 };
            }
        }
    }
}
