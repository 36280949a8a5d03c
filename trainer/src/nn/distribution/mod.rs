//! The distribution over actions that a row of network outputs describes.

mod categorical;
mod gaussian;
#[cfg(test)]
pub(crate) mod tests;

use rand::Rng;
#[cfg(feature = "torch")]
use tch::Tensor;

#[cfg(feature = "torch")]
use super::torch::Computed;

pub(crate) use categorical::{Categorical, argmax, mask_logits, softmax};
#[cfg(feature = "torch")]
pub(crate) use categorical::{entropies, masked};
pub(crate) use gaussian::{Gaussian, LOG_ROOT_TAU};

#[derive(Clone)]
pub(crate) enum Distribution {
    Categorical(Categorical),
    Gaussian(Gaussian),
}

/// An action's log-probability and the distribution's entropy, each summed over the action's dimensions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Density<T = f32> {
    pub log_probability: T,
    pub entropy: T,
}

impl Distribution {
    /// Returns the length of a row.
    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Categorical(categorical) => categorical.choices.iter().sum(),
            Self::Gaussian(gaussian) => gaussian.actions + gaussian.features + gaussian.log_stds(),
        }
    }

    /// Samples an action, without clipping it, and returns its log-probability. `scratch` must be as long as a row.
    pub(crate) fn sample(
        &self,
        row: &[f32],
        rng: &mut impl Rng,
        action: &mut [f32],
        scratch: &mut [f32],
    ) -> f32 {
        match self {
            Self::Categorical(categorical) => categorical.sample(row, rng, action, scratch),
            Self::Gaussian(gaussian) => gaussian.sample(row, rng, action),
        }
    }

    /// Writes a loss's gradient with respect to `row`.
    ///
    /// `loss` is given the action's log-probability and the entropy, and returns the loss's derivative by each.
    pub(crate) fn differentiate(
        &self,
        row: &[f32],
        action: &[f32],
        gradient: &mut [f32],
        loss: impl FnOnce(Density) -> Density,
    ) {
        match self {
            Self::Categorical(categorical) => categorical.differentiate(row, action, gradient, loss),
            Self::Gaussian(gaussian) => gaussian.differentiate(row, action, gradient, loss),
        }
    }

    /// Writes the gradient of -log π(action), and returns that loss.
    pub(crate) fn cross_entropy(&self, row: &[f32], action: &[f32], gradient: &mut [f32]) -> f32 {
        let mut loss = 0.0;
        self.differentiate(row, action, gradient, |density| {
            loss = -density.log_probability;
            Density { log_probability: -1.0, entropy: 0.0 }
        });
        loss
    }

    /// Returns KL(`old` ‖ `row`), and adds `weight` times its gradient at `row` to `gradient`.
    pub(crate) fn divergence(&self, old: &[f32], row: &[f32], weight: f32, gradient: &mut [f32]) -> f32 {
        match self {
            Self::Categorical(categorical) => categorical.divergence(old, row, weight, gradient),
            Self::Gaussian(gaussian) => gaussian.divergence(old, row, weight, gradient),
        }
    }
}

/// These are the tensor forms, whose gradients autograd gives. Each tensor has a row for each sample.
#[cfg(feature = "torch")]
impl Distribution {
    pub(crate) fn densities(&self, rows: &Tensor, actions: &Tensor) -> Computed<Density<Tensor>> {
        match self {
            Self::Categorical(categorical) => categorical.densities(rows, actions),
            Self::Gaussian(gaussian) => gaussian.densities(rows, actions),
        }
    }

    pub(crate) fn cross_entropies(&self, rows: &Tensor, actions: &Tensor) -> Computed {
        self.densities(rows, actions)?.log_probability.f_neg()
    }

    pub(crate) fn divergences(&self, old: &Tensor, rows: &Tensor) -> Computed {
        match self {
            Self::Categorical(categorical) => categorical.divergences(old, rows),
            Self::Gaussian(gaussian) => gaussian.divergences(old, rows),
        }
    }
}
