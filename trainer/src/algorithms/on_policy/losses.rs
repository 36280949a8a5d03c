//! The losses of the actor and of the critic. Each has a form for one sample, with its gradient worked out by hand,
//! and a form for a batch of tensors.

#[cfg(feature = "torch")]
use tch::Tensor;

use super::OnPolicySettings;
#[cfg(feature = "torch")]
use crate::nn::torch::Computed;

/// One step of a rollout, as the policy's loss needs it.
pub(crate) struct Sample<'a> {
    pub action: &'a [f32],
    /// The action's log-probability under the policy that drew it.
    pub old_log_probability: f32,
    pub advantage: f32,
    /// That policy's outputs, which are empty unless the update keeps them.
    pub old_outputs: &'a [f32],
}

/// A batch of [`Sample`]s on the device.
#[cfg(feature = "torch")]
pub(crate) struct Samples {
    pub actions: Tensor,
    pub old_log_probabilities: Tensor,
    pub advantages: Tensor,
    pub old_outputs: Tensor,
}

/// The actor's loss, which also gives `METRICS` numbers for the log. It sees outputs with any mask applied.
pub(crate) trait PolicyLoss<const METRICS: usize>: Sync {
    /// Writes the loss's gradient at one sample's outputs, and returns the metrics.
    fn per_sample(&self, sample: Sample, outputs: &[f32], gradient: &mut [f32]) -> [f32; METRICS];

    /// Returns the loss and the metrics of each sample.
    #[cfg(feature = "torch")]
    fn on_tensors(&self, samples: &Samples, outputs: &Tensor) -> Computed<(Tensor, [Tensor; METRICS])>;
}

/// The critic's loss is c₁ (V(s) − R)². With a `clip`, it is the larger of that and the same for a value that is held
/// near its old one.
#[derive(Clone, Copy)]
pub(super) struct ValueLoss {
    coefficient: f32,
    clip: Option<f32>,
}

impl ValueLoss {
    pub(super) fn new(settings: &OnPolicySettings) -> Self {
        Self {
            coefficient: settings.value_coefficient as f32,
            clip: settings.value_clip.map(|clip| clip as f32),
        }
    }

    /// Returns the loss, and writes its gradient at the value.
    #[inline]
    pub(super) fn per_sample(self, value: f32, old_value: f32, target: f32, gradient: &mut f32) -> f32 {
        let clipped_value = self.clip.map_or(value, |clip| value.max(old_value - clip).min(old_value + clip));
        let [unclipped, clipped] = [value, clipped_value].map(|value| (value - target) * (value - target));
        *gradient = if clipped > unclipped { 0.0 } else { 2.0 * self.coefficient * (value - target) };
        self.coefficient * unclipped.max(clipped)
    }

    #[cfg(feature = "torch")]
    pub(super) fn on_tensors(self, values: &Tensor, old_values: &Tensor, targets: &Tensor) -> Computed {
        let mut errors = values.f_sub(targets)?.f_square()?;
        if let Some(clip) = self.clip.map(f64::from) {
            let clipped = values
                .f_clamp_tensor(Some(old_values.f_sub_scalar(clip)?), Some(old_values.f_add_scalar(clip)?))?;
            errors = errors.f_maximum(&clipped.f_sub(targets)?.f_square()?)?;
        }
        errors.f_mul_scalar(f64::from(self.coefficient))
    }
}
