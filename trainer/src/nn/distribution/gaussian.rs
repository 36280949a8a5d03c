//! The diagonal Gaussian for continuous actions, with plain or state-dependent noise (gSDE: Raffin and others, 2021).

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

#[cfg(feature = "torch")]
use tch::{Kind, Tensor};

use super::Density;
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, row_sums};

/// This is ½ log 2π.
pub(crate) const LOG_ROOT_TAU: f32 = 0.918_938_5;
/// This is added to gSDE's variance, so that the density stays finite where every feature is zero.
const MIN_VARIANCE: f32 = 1e-6;

/// A diagonal Gaussian. A row holds the means, any gSDE features, and then each action's log standard deviations.
#[derive(Clone)]
pub(crate) struct Gaussian {
    pub actions: usize,
    /// The number of gSDE features. An action's noise is their sum with random weights, each of which has its own
    /// standard deviation. With no features, an action has a single standard deviation.
    pub features: usize,
}

impl Gaussian {
    pub(crate) fn log_stds(&self) -> usize {
        self.actions * self.features.max(1)
    }

    /// Returns the range of one action's log standard deviations in a row.
    fn span(&self, action: usize) -> Range<usize> {
        let start = self.actions + self.features + action * self.features.max(1);
        start..start + self.features.max(1)
    }

    /// Returns each feature times its weight's standard deviation. The squares of these sum to the action's variance.
    fn contributions(&self, row: &[f32], action: usize) -> impl Iterator<Item = f32> {
        let features = &row[self.actions..][..self.features];
        features.iter().zip(&row[self.span(action)]).map(|(feature, log)| feature * log.exp())
    }

    #[inline]
    fn log_std(&self, row: &[f32], action: usize) -> f32 {
        match self.features {
            0 => row[self.actions + action],
            _ => {
                0.5 * (MIN_VARIANCE + self.contributions(row, action).map(|part| part * part).sum::<f32>())
                    .ln()
            }
        }
    }

    /// Backpropagates `grad`, a loss's gradient at [`Self::log_std`], to the row, and adds the result to `gradient`.
    #[inline]
    fn add_grad(&self, row: &[f32], action: usize, grad: f32, gradient: &mut [f32]) {
        if self.features == 0 {
            gradient[self.actions + action] += grad;
            return;
        }
        let scale = grad * (-2.0 * self.log_std(row, action)).exp();
        for (gradient, part) in gradient[self.span(action)].iter_mut().zip(self.contributions(row, action)) {
            *gradient += scale * part * part;
        }
    }

    pub(super) fn sample(&self, row: &[f32], rng: &mut impl Rng, action: &mut [f32]) -> f32 {
        let mut log_probability = 0.0;
        let mut normal = || rng.sample::<f32, _>(StandardNormal);
        for (index, action) in action.iter_mut().enumerate() {
            let log_std = self.log_std(row, index);
            let std = log_std.exp();
            let z_score = match self.features {
                0 => normal(),
                _ => self.contributions(row, index).map(|part| part * normal()).sum::<f32>() / std,
            };
            *action = row[index] + std * z_score;
            log_probability -= 0.5 * z_score * z_score + LOG_ROOT_TAU + log_std;
        }
        log_probability
    }

    pub(super) fn differentiate(
        &self,
        row: &[f32],
        action: &[f32],
        gradient: &mut [f32],
        loss: impl FnOnce(Density) -> Density,
    ) {
        let mut density = Density::default();
        gradient.fill(0.0);
        for (index, action) in action.iter().enumerate() {
            let log_std = self.log_std(row, index);
            let inverse_std = (-log_std).exp();
            let z_score = (action - row[index]) * inverse_std;
            density.log_probability -= 0.5 * z_score * z_score + LOG_ROOT_TAU + log_std;
            density.entropy += 0.5 + LOG_ROOT_TAU + log_std;
            gradient[index] = z_score * inverse_std;
        }
        let grads = loss(density);
        for (index, action) in action.iter().enumerate() {
            let squared_z_score = gradient[index] * (action - row[index]);
            gradient[index] *= grads.log_probability;
            self.add_grad(
                row,
                index,
                grads.log_probability * (squared_z_score - 1.0) + grads.entropy,
                gradient,
            );
        }
    }

    pub(super) fn divergence(&self, old: &[f32], row: &[f32], weight: f32, gradient: &mut [f32]) -> f32 {
        let mut divergence = 0.0;
        for index in 0..self.actions {
            let [log_before, log_now] = [old, row].map(|row| self.log_std(row, index));
            let shift = row[index] - old[index];
            let variance = (2.0 * log_now).exp();
            let spread = ((2.0 * log_before).exp() + shift * shift) / variance;
            divergence += log_now - log_before + 0.5 * (spread - 1.0);
            gradient[index] += weight * shift / variance;
            self.add_grad(row, index, weight * (1.0 - spread), gradient);
        }
        divergence
    }
}

/// These are the tensor forms of the methods above. Each tensor has a row for each sample.
#[cfg(feature = "torch")]
impl Gaussian {
    fn means_and_log_stds(&self, rows: &Tensor) -> Computed<[Tensor; 2]> {
        let widths = [self.actions, self.features, self.log_stds()].map(|width| width as i64);
        let parts = rows.f_split_with_sizes(widths, 1)?;
        if self.features == 0 {
            return Ok([parts[0].shallow_clone(), parts[2].shallow_clone()]);
        }
        let stds = parts[2].f_exp()?.f_unflatten(1, [widths[0], widths[1]])?;
        let contributions = stds.f_mul(&parts[1].f_detach()?.f_unsqueeze(1)?)?;
        let variances = contributions.f_square()?.f_sum_dim_intlist(2, false, Kind::Float)?;
        Ok([
            parts[0].shallow_clone(),
            variances.f_add_scalar(f64::from(MIN_VARIANCE))?.f_log()?.f_mul_scalar(0.5)?,
        ])
    }

    pub(super) fn densities(&self, rows: &Tensor, actions: &Tensor) -> Computed<Density<Tensor>> {
        let [means, log_stds] = self.means_and_log_stds(rows)?;
        let z_scores = actions.f_sub(&means)?.f_div(&log_stds.f_exp()?)?;
        let log_scale = row_sums(&log_stds)?.f_add_scalar(self.actions as f64 * f64::from(LOG_ROOT_TAU))?;
        Ok(Density {
            log_probability: row_sums(&z_scores.f_square()?)?.f_mul_scalar(-0.5)?.f_sub(&log_scale)?,
            entropy: log_scale.f_add_scalar(0.5 * self.actions as f64)?,
        })
    }

    pub(super) fn divergences(&self, old: &Tensor, rows: &Tensor) -> Computed {
        let [old_means, log_before] = self.means_and_log_stds(old)?;
        let [means, log_now] = self.means_and_log_stds(rows)?;
        let variance_of = |log_stds: &Tensor| log_stds.f_mul_scalar(2.0)?.f_exp();
        let shifts = means.f_sub(&old_means)?;
        let spreads =
            variance_of(&log_before)?.f_addcmul(&shifts, &shifts)?.f_div(&variance_of(&log_now)?)?;
        row_sums(&log_now.f_sub(&log_before)?.f_add(&spreads.f_sub_scalar(1.0)?.f_mul_scalar(0.5)?)?)
    }
}
