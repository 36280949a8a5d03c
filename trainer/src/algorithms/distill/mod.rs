//! Distillation on policy (Czarnecki and others, 2019): a student plays, and learns what its teacher would have done.
//!
//! So it also learns to recover from its own mistakes, which the teacher's own episodes would never show.

mod teacher_wrapper;

use std::iter::empty;
use std::path::PathBuf;

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::Spec;

use super::on_policy::{OnPolicy, OnPolicyUpdate, RolloutBatch};
use super::{Algorithm, Metrics};
use crate::config::Config;
use crate::engine::{Engine, Network};
pub(crate) use teacher_wrapper::teacher_wrapper;

const EPOCHS: usize = 4;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Distillation")]
#[group(id = "distill")]
pub(crate) struct Settings {
    /// The policy to learn from, which `trainer distill FILE` sets
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub teacher: Option<PathBuf>,
}

/// It must learn in environments that are [`teacher_wrapper`].
pub(super) fn student(
    config: &Config,
    spec: &Spec,
    engine: Engine,
    rng: Pcg64,
) -> Result<Box<dyn Algorithm>> {
    let mut config = config.clone();
    // A value that shares the actor's layers must not take up their room.
    config.on_policy.value_coefficient = 0.0;
    Ok(Box::new(OnPolicy::<Imitation>::new(&config, spec, engine, rng)?))
}

#[derive(Serialize, Deserialize)]
struct Imitation;

impl OnPolicyUpdate for Imitation {
    fn new(_: &Config) -> Self {
        Self
    }

    fn footprint(config: &Config, samples: usize, _: usize) -> (usize, usize) {
        (config.minibatches.batch_size.min(samples), EPOCHS)
    }

    fn update(
        &mut self,
        rollout_batch: &RolloutBatch,
        actor: &mut dyn Network,
        _: Option<&mut dyn Network>,
        rng: &mut Pcg64,
    ) -> Result<Metrics> {
        let epochs = [(); EPOCHS].map(|()| rollout_batch.shuffled(rng));
        let batches =
            epochs.iter().flat_map(|epoch| epoch.chunks(rollout_batch.config.minibatches.batch_size));
        let ([loss], _) =
            rollout_batch.train((actor, batches), (None, empty()), |sample, row, gradient| {
                [rollout_batch.distribution.cross_entropy(row, sample.action, gradient)]
            })?;
        Ok(vec![("policy_loss", loss)])
    }
}
