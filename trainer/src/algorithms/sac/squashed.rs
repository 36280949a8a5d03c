//! A Gaussian draw, squashed by tanh into (-1, 1).

use std::f32::consts::LN_2;
use std::ops::RangeInclusive;

use pulp::{Simd, WithSimd};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
#[cfg(feature = "torch")]
use tch::Tensor;

use crate::nn::distribution::LOG_ROOT_TAU;
use crate::nn::math::{exp, ln_one_plus};
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, row_sums};

pub(super) const LOG_STD_RANGE: RangeInclusive<f32> = -20.0..=2.0;

/// An action for each row of an actor's outputs. A row holds the means, and then the log standard deviations.
#[derive(Default)]
pub(super) struct SquashedSamples {
    pub actions: Vec<f32>,
    /// The log-probability of each row's action.
    pub log_probabilities: Vec<f32>,
    /// How far each draw fell from its mean, before squashing.
    offsets: Vec<f32>,
    /// The negated log-density of each value of each action.
    surprises: Vec<f32>,
}

impl SquashedSamples {
    /// Replaces the samples by one for each of these rows, which have `count` actions. `fill` draws a row's noise.
    pub(super) fn draw(&mut self, rows: &[f32], count: usize, mut fill: impl FnMut(&mut [f32])) {
        let Self { actions, log_probabilities, offsets, surprises } = self;
        [&mut *actions, offsets, surprises].into_iter().for_each(|values| values.resize(rows.len() / 2, 0.0));
        let places = actions.chunks_exact_mut(count).zip(surprises.chunks_exact_mut(count));
        for (row, (means, log_stds)) in rows.chunks_exact(2 * count).zip(places) {
            for column in 0..count {
                (means[column], log_stds[column]) = (row[column], row[count + column]);
            }
        }
        offsets.chunks_exact_mut(count).for_each(&mut fill);
        pulp::Arch::new().dispatch(Squash { means: actions, log_stds: surprises, scores: offsets });
        log_probabilities.clear();
        log_probabilities.extend(surprises.chunks_exact(count).map(|row| -row.iter().sum::<f32>()));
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

/// Does what [`SquashedSamples::draw`] does, with these standard normal `scores`. Returns the actions and their log-probabilities.
#[cfg(feature = "torch")]
pub(super) fn draw_on_device(rows: &Tensor, scores: &Tensor) -> Computed<[Tensor; 2]> {
    let halves = rows.f_chunk(2, 1)?;
    let log_stds = halves[1].f_clamp(f64::from(*LOG_STD_RANGE.start()), f64::from(*LOG_STD_RANGE.end()))?;
    let unsquashed = halves[0].f_addcmul(&log_stds.f_exp()?, scores)?;
    // The logarithm of tanh's derivative is 2 log 2 − 2 u − 2 softplus(−2 u), which stays finite far out.
    let negated_log = unsquashed.f_add(&unsquashed.f_mul_scalar(-2.0)?.f_softplus()?)?.f_mul_scalar(2.0)?;
    let fixed = scores.f_square()?.f_mul_scalar_(0.5)?.f_add_scalar_(f64::from(LOG_ROOT_TAU + 2.0 * LN_2))?;
    Ok([unsquashed.f_tanh()?, row_sums(&negated_log.f_sub(&log_stds)?.f_sub(&fixed)?)?])
}

pub(super) fn fill_with_normals(scores: &mut [f32], rng: &mut impl Rng) {
    scores.fill_with(|| rng.sample(StandardNormal));
}

/// Turns each mean into its action, each log standard deviation into a negated log-density, and each score into an offset.
struct Squash<'a> {
    means: &'a mut [f32],
    log_stds: &'a mut [f32],
    scores: &'a mut [f32],
}

impl WithSimd for Squash<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for ((mean, log_std), score) in self.means.iter_mut().zip(self.log_stds).zip(self.scores) {
            let clamped = log_std.clamp(*LOG_STD_RANGE.start(), *LOG_STD_RANGE.end());
            let offset = exp(clamped) * *score;
            let unsquashed = *mean + offset;
            // One exponential gives both tanh and the logarithm of its derivative, which stays finite far out.
            let decay = exp((-2.0 * unsquashed.abs()).clamp(-60.0, 0.0));
            let log_derivative = 2.0 * (LN_2 - unsquashed.abs() - ln_one_plus(decay));
            *log_std = 0.5 * *score * *score + LOG_ROOT_TAU + clamped + log_derivative;
            *mean = ((1.0 - decay) / (1.0 + decay)).copysign(unsquashed);
            *score = offset;
        }
    }
}
