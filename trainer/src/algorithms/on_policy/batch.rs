//! A rollout as an update sees it, on whichever engine the networks are.

use anyhow::Result;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::{ActorCritic, Gae, Link, OnPolicySettings, PolicyLoss, Rollout, on_host};
use crate::algorithms::AlgorithmConfig;
use crate::nn::distribution::Distribution;
use crate::nn::{Engine, OptimizerSettings};

/// A rollout whose observations have been normalised.
pub(crate) struct RolloutBatch<'a> {
    pub(super) config: &'a AlgorithmConfig,
    pub(super) settings: &'a OnPolicySettings,
    pub distribution: &'a Distribution,
    pub(super) rollout: &'a Rollout,
    pub(super) reward_scale: f32,
    /// The run's steps that came before the rollout.
    pub(super) steps_before: u64,
    /// The actor's learning rate is multiplied by this.
    pub(super) actor_rate: f32,
}

/// The gradient steps of one update.
pub(crate) struct Plan<'a> {
    /// The samples of each epoch, in the order in which they are cut into minibatches.
    pub epochs: &'a [Vec<u32>],
    /// This is `usize::MAX` if each step takes a whole epoch.
    pub minibatch_size: usize,
    /// A separate critic goes through the epochs this many times. With zero, no value is learned, and every
    /// advantage is zero.
    pub critic_passes: usize,
    /// Whether the loss reads the outputs of the policy that collected the rollout.
    pub keeps_old_policy: bool,
}

/// The means over an update's samples.
pub(crate) struct Means<const METRICS: usize> {
    /// The metrics of the policy's loss.
    pub policy: [f32; METRICS],
    pub value_loss: f32,
    /// KL(π_old ‖ π) after the update, if it kept the old policy.
    pub kl: Option<f32>,
}

impl RolloutBatch<'_> {
    /// Estimates the advantages, and then steps the actor on `loss` and the critic on its own, once for each minibatch.
    /// A critic that is a part of the actor steps with it.
    pub(crate) fn optimize<const METRICS: usize>(
        &self,
        networks: &mut ActorCritic,
        plan: &Plan,
        loss: &impl PolicyLoss<METRICS>,
    ) -> Result<Means<METRICS>> {
        match networks.actor.engine() {
            Engine::Native(_) => on_host::optimize(self, networks, plan, loss),
            #[cfg(feature = "torch")]
            Engine::Torch(_) => super::on_device::optimize(self, networks, plan, loss),
        }
    }

    /// Returns what each step's advantage follows from, by [`Gae`] with this λ.
    pub(super) fn links(&self, lambda: f64) -> Vec<Link> {
        let gamma = self.config.learning.gamma as f32;
        let gae = Gae { gamma, lambda: lambda as f32, reward_scale: self.reward_scale };
        let observations = self.rollout.observations.len();
        match &self.config.hooks {
            Some(hooks) => hooks.links(gae, self.rollout, observations),
            None => gae.links(self.rollout, observations),
        }
    }

    /// Returns the values that are known already. A shared network has valued the observations that it acted on.
    pub(super) fn known_values(&self, networks: &ActorCritic) -> &[f32] {
        if networks.critic.is_some() { &[] } else { &self.rollout.values }
    }

    /// Returns the index of every sample that the actor played, in order.
    pub(crate) fn indices(&self) -> Vec<u32> {
        (0..).zip(&self.rollout.steps).filter_map(|(index, step)| step.and(Some(index))).collect()
    }

    /// Returns those indices in a random order, in which a recurrent network's sequences stay whole.
    pub(crate) fn shuffled(&self, rng: &mut Pcg64) -> Vec<u32> {
        let mut indices = self.indices();
        let follows = &self.rollout.observations.follows;
        if follows.is_empty() {
            indices.shuffle(rng);
            return indices;
        }
        let mut sequences: Vec<&[u32]> = indices.chunk_by(|_, &next| follows[next as usize]).collect();
        sequences.shuffle(rng);
        sequences.concat()
    }

    /// Returns the share of the run that came before the rollout, which schedules go by.
    pub(crate) fn progress(&self) -> f64 {
        self.config.progress(self.steps_before)
    }

    /// Returns the same rollout, on which the actor learns at this share of its scheduled rate.
    pub(crate) fn with_actor_rate(&self, actor_rate: f32) -> Self {
        Self { actor_rate, ..*self }
    }

    pub(crate) fn actor_optimizer(&self) -> OptimizerSettings {
        let scheduled = self.config.optimizer(self.steps_before);
        OptimizerSettings { learning_rate: self.actor_rate * scheduled.learning_rate, ..scheduled }
    }

    pub(super) fn critic_optimizer(&self) -> OptimizerSettings {
        let learning = &self.config.learning;
        let rate = self.config.value_learning_rate().unwrap_or(learning.learning_rate);
        let learning_rate = learning.learning_rate_schedule.at(rate, self.progress());
        OptimizerSettings { learning_rate, ..self.config.optimizer(self.steps_before) }
    }

    /// Returns the coefficient of the entropy bonus, with its schedule applied.
    pub(crate) fn entropy_coefficient(&self) -> f32 {
        self.settings.entropy_schedule.at(self.settings.entropy_bonus, self.progress())
    }
}
