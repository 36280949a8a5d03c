//! Distillation on policy (Czarnecki and others, 2019): a student plays, and learns what its teacher would have done.
//!
//! So it also learns to recover from its own mistakes, which the teacher's own episodes would never show.

mod teacher_wrapper;

use std::path::PathBuf;

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
#[cfg(feature = "torch")]
use tch::Tensor;

use super::on_policy::{
    self, ActorCritic, OnPolicy, OnPolicySettings, OnPolicyUpdate, Plan, PolicyLoss, RolloutBatch, Sample,
};
use super::{AlgorithmEntry, Metrics, Minibatches};
use crate::nn::distribution::Distribution;
#[cfg(feature = "torch")]
use crate::nn::torch::Computed;
use crate::settings::{Group, Settings, Values};
pub(crate) use teacher_wrapper::teacher_wrapper;

const EPOCHS: usize = 4;

/// The student must train in environments that are behind a [`teacher_wrapper`].
pub(crate) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "distill",
    presets: include_str!("../../../presets/distill.toml"),
    settings: &[Group::of::<Minibatches>(), Group::of::<DistillSettings>()],
    build: |context| {
        let imitation = Imitation { minibatch_size: context.config.settings::<Minibatches>().batch_size };
        Ok(Box::new(OnPolicy::new(imitation, rollout_settings(), context)?))
    },
    update_schedule: |config| Some(on_policy::update_schedule(config, &rollout_settings())),
    supports_memory: true,
    acts_in_halves: true,
    learns_from_reward: false,
    is_suggested: false,
    ..AlgorithmEntry::BASE
};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Distillation")]
pub(crate) struct DistillSettings {
    /// The policy to learn from, which `trainer distill FILE` sets
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub teacher: Option<PathBuf>,
}

impl Settings for DistillSettings {}

/// A student collects its rollouts with the on-policy defaults, which are not among its keys.
fn rollout_settings() -> OnPolicySettings {
    let defaults = Values::parse(&[Group::of::<OnPolicySettings>()], &toml::Table::new());
    defaults.expect("the defaults are valid").get::<OnPolicySettings>().clone()
}

struct Imitation {
    minibatch_size: usize,
}

impl OnPolicyUpdate for Imitation {
    type State = ();

    fn initial_state(&self) {}

    fn minibatch_size(&self) -> Option<usize> {
        Some(self.minibatch_size)
    }

    fn floats_per_sample(&self, _: usize) -> usize {
        EPOCHS
    }

    /// Minimises the cross-entropy of the teacher's actions. No value is learned.
    fn update(
        &self,
        (): &mut (),
        batch: &RolloutBatch,
        networks: &mut ActorCritic,
        rng: &mut Pcg64,
    ) -> Result<Metrics> {
        let epochs = &[(); EPOCHS].map(|()| batch.shuffled(rng));
        let plan =
            Plan { epochs, minibatch_size: self.minibatch_size, critic_passes: 0, keeps_old_policy: false };
        let [loss] = batch.optimize(networks, &plan, &CrossEntropy(batch.distribution))?.policy;
        Ok(vec![("policy_loss", loss)])
    }
}

struct CrossEntropy<'a>(&'a Distribution);

impl PolicyLoss<1> for CrossEntropy<'_> {
    fn per_sample(&self, sample: Sample, outputs: &[f32], gradient: &mut [f32]) -> [f32; 1] {
        [self.0.cross_entropy(outputs, sample.action, gradient)]
    }

    #[cfg(feature = "torch")]
    fn on_tensors(&self, samples: &on_policy::Samples, outputs: &Tensor) -> Computed<(Tensor, [Tensor; 1])> {
        let loss = self.0.cross_entropies(outputs, &samples.actions)?;
        Ok((loss.shallow_clone(), [loss]))
    }
}
