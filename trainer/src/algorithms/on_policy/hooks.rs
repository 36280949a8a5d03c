//! Where a task can change on-policy learning.

use std::sync::Arc;

use anyhow::Result;

use super::{Gae, Rollout};
use crate::algorithms::Metrics;
use crate::nn::{Model, ModelBuilder};
use crate::rollout::VecEnv;

/// A task's own network, with the advantage estimator and the metrics that go with it.
pub(crate) trait OnPolicyHooks: Send + Sync {
    /// Makes the one network whose rows hold the policy's logits and then the value.
    fn actor_critic(&self, builder: &ModelBuilder) -> Result<Arc<dyn Model>>;

    /// Returns the advantage of each of the rollout's steps, from the value of each of its observations.
    fn advantages(&self, gae: Gae, rollout: &Rollout, values: &[f32]) -> Vec<f32> {
        gae.advantages(rollout, values)
    }

    /// Returns more columns for the log.
    fn metrics(&self, _rollout: &Rollout, _envs: &VecEnv) -> Metrics {
        Metrics::new()
    }
}
