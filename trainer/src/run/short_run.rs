//! A few iterations of a run, with no folder, no evaluation and no export, for `trainer gpu-check`.

use std::time::Instant;

use anyhow::Result;

use super::prepare::prepare;
use super::{Registry, Request};
use crate::algorithms::Metrics;
use crate::checkpoint::Checkpoint;
use crate::nn::torch::transfer::Counts;

/// What the iterations did.
pub(crate) struct ShortRun {
    pub algorithm: &'static str,
    /// Whether the network has convolutions or a recurrent layer.
    pub can_use_cudnn: bool,
    /// The run could be resumed from this.
    pub checkpoint: Checkpoint,
    /// Whether that holds a replay buffer.
    pub has_experience: bool,
    /// These are the last iteration's.
    pub metrics: Metrics,
    pub steps: u64,
    /// How many batches of observations the actor was to act on.
    pub batches: u64,
    pub counts: Counts,
    pub seconds: f64,
}

/// Goes on from `start`, or else starts the run, and iterates until it has taken at least this many steps.
pub(crate) fn short_run(
    registry: &'static Registry,
    request: &Request,
    start: Option<&Checkpoint>,
    steps: u64,
) -> Result<ShortRun> {
    prepare(registry, request, |mut session, _| {
        if let Some(checkpoint) = start {
            session.restore_state(checkpoint)?;
        }
        let first = session.steps();
        let counts = Counts::now();
        let time = Instant::now();
        let mut metrics = Metrics::new();
        while session.steps() < first + steps {
            metrics = session.iterate()?;
        }
        let seconds = time.elapsed().as_secs_f64();
        let counts = Counts::since(counts);

        let config = session.run.config;
        let steps = session.steps() - first;
        let mut checkpoint = session.checkpoint()?;
        let tensors = checkpoint.tensors().count();
        session.algorithm().save_experience(&mut checkpoint)?;
        Ok(ShortRun {
            algorithm: config.algorithm.name,
            can_use_cudnn: config.architecture.has_convolutions() || config.network().is_recurrent(),
            has_experience: checkpoint.tensors().count() > tensors,
            checkpoint,
            metrics,
            steps,
            batches: steps / config.learning().envs as u64 * session.envs.groups().min(2) as u64,
            counts,
            seconds,
        })
    })
}
