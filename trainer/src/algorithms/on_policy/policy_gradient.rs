//! The plain policy-gradient update, which A2C and VPG share.

use std::iter::repeat_n;

use anyhow::Result;

use super::{ActorCritic, RolloutBatch};
use crate::algorithms::Metrics;
use crate::nn::distribution::Density;

/// Takes one step of the actor up the mean of Â log π(a|s) and the entropy bonus, and `value_steps` of the critic.
///
/// Each step is on the whole rollout.
pub(crate) fn policy_gradient_update(
    batch: &RolloutBatch,
    networks: &mut ActorCritic,
    value_steps: usize,
) -> Result<Metrics> {
    let estimates = batch.estimate_advantages(networks)?;
    let entropy_coefficient = batch.entropy_coefficient();
    let everything = batch.indices();
    let minibatches = [1, value_steps].map(|steps| repeat_n(&everything[..], steps));
    let ([policy_loss, entropy], value_loss) =
        batch.optimize(networks, &estimates, minibatches, |sample, outputs, gradient| {
            let mut metrics = [0.0; 2];
            batch.distribution.differentiate(outputs, sample.action, gradient, |density| {
                metrics = [-sample.advantage * density.log_probability, density.entropy];
                Density { log_probability: -sample.advantage, entropy: -entropy_coefficient }
            });
            metrics
        })?;
    Ok(vec![("policy_loss", policy_loss), ("value_loss", value_loss), ("entropy", entropy)])
}
