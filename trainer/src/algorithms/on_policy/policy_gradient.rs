//! The plain policy-gradient update, which A2C and VPG share.

use anyhow::Result;
#[cfg(feature = "torch")]
use tch::Tensor;

#[cfg(feature = "torch")]
use super::Samples;
use super::{ActorCritic, Means, Plan, PolicyLoss, RolloutBatch, Sample};
use crate::algorithms::Metrics;
use crate::nn::distribution::{Density, Distribution};
#[cfg(feature = "torch")]
use crate::nn::torch::Computed;

/// Takes one step of the actor, and `value_steps` of the critic. Each step is on the whole rollout.
pub(crate) fn policy_gradient_update(
    batch: &RolloutBatch,
    networks: &mut ActorCritic,
    value_steps: usize,
) -> Result<Metrics> {
    let epochs = &[batch.indices()];
    let plan =
        Plan { epochs, minibatch_size: usize::MAX, critic_passes: value_steps, keeps_old_policy: false };
    let loss =
        PolicyGradient { distribution: batch.distribution, entropy_coefficient: batch.entropy_coefficient() };
    let Means { policy: [policy_loss, entropy], value_loss, .. } = batch.optimize(networks, &plan, &loss)?;
    Ok(vec![("policy_loss", policy_loss), ("value_loss", value_loss), ("entropy", entropy)])
}

/// The loss is −Â log π(a|s) − c₂ S[π]. Its metrics are the first term and the entropy.
struct PolicyGradient<'a> {
    distribution: &'a Distribution,
    entropy_coefficient: f32,
}

impl PolicyLoss<2> for PolicyGradient<'_> {
    fn per_sample(&self, sample: Sample, outputs: &[f32], gradient: &mut [f32]) -> [f32; 2] {
        let mut metrics = [0.0; 2];
        self.distribution.differentiate(outputs, sample.action, gradient, |density| {
            metrics = [-sample.advantage * density.log_probability, density.entropy];
            Density { log_probability: -sample.advantage, entropy: -self.entropy_coefficient }
        });
        metrics
    }

    #[cfg(feature = "torch")]
    fn on_tensors(&self, samples: &Samples, outputs: &Tensor) -> Computed<(Tensor, [Tensor; 2])> {
        let Density { log_probability, entropy } = self.distribution.densities(outputs, &samples.actions)?;
        let policy_loss = samples.advantages.f_neg()?.f_mul(&log_probability)?;
        let bonus = entropy.f_mul_scalar(f64::from(self.entropy_coefficient))?;
        Ok((policy_loss.f_sub(&bonus)?, [policy_loss, entropy]))
    }
}
