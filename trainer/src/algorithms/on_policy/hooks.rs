//! Where a task can change on-policy learning.

use std::sync::Arc;

use anyhow::Result;

use super::{Gae, Link, Rollout};
use crate::algorithms::Metrics;
use crate::nn::{Model, ModelBuilder};
use crate::rollout::VecEnv;

/// A task's own network, with the advantage estimator and the metrics that go with it.
pub(crate) trait OnPolicyHooks: Send + Sync {
    /// Makes the one network whose rows hold the policy's logits and then the value.
    fn actor_critic(&self, builder: &ModelBuilder) -> Result<Arc<dyn Model>>;

    /// Returns what each step's advantage follows from, in a rollout that has this many observations.
    fn links(&self, gae: Gae, rollout: &Rollout, observations: usize) -> Vec<Link> {
        gae.links(rollout, observations)
    }

    /// Returns more columns for the log.
    fn metrics(&self, _rollout: &Rollout, _envs: &VecEnv) -> Metrics {
        Metrics::new()
    }
}
