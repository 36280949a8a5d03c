//! A wrapper that moves fields between the observation and the privileged ones.

use std::ops::Range;

use crate::batch::{checked_reset, checked_step};
use crate::{Env, Error, Spec, Step};

/// Makes the observation of the fields `shown`, and the privileged ones of the fields `hidden`.
///
/// The indices count through the environment's observation, and then through its privileged fields.
pub fn select(env: Box<dyn Env>, shown: &[usize], hidden: &[usize]) -> Box<dyn Env> {
    let inner = env.spec();
    let all = [&inner.observations[..], &inner.privileged].concat();
    let [observations, privileged] =
        [shown, hidden].map(|indices| indices.iter().map(|&index| all[index].clone()).collect());
    Box::new(Selected {
        env,
        observed: inner.observations.len(),
        spec: Spec { observations, privileged, ..inner },
        shown: runs_of(shown),
        hidden: runs_of(hidden),
        all: vec![0.0; all.len()],
        privileged: vec![0.0; hidden.len()],
    })
}

/// Joins neighbouring indices, which are then copied in one go.
fn runs_of(indices: &[usize]) -> Vec<Range<usize>> {
    indices.chunk_by(|&before, &index| index == before + 1).map(|run| run[0]..run[0] + run.len()).collect()
}

struct Selected {
    env: Box<dyn Env>,
    spec: Spec,
    shown: Vec<Range<usize>>,
    hidden: Vec<Range<usize>>,
    /// The environment's own observation has this many values, and comes first in `all`.
    observed: usize,
    all: Vec<f32>,
    privileged: Vec<f32>,
}

impl Selected {
    fn share_out(&mut self, observation: &mut [f32]) {
        if self.observed < self.all.len() {
            self.all[self.observed..].copy_from_slice(self.env.privileged());
        }
        for (mut values, runs) in [(observation, &self.shown), (&mut self.privileged[..], &self.hidden)] {
            for run in runs {
                let (written, rest) = values.split_at_mut(run.len());
                written.copy_from_slice(&self.all[run.clone()]);
                values = rest;
            }
        }
    }
}

#[warn(clippy::missing_trait_methods)]
impl Env for Selected {
    crate::forward_to_env!(mask, step_async, set_progress, shaped_reward, is_controlled, teacher_action);
    crate::forward_to_env!(frames, scene, set_argument, info);

    fn spec(&self) -> Spec {
        self.spec.clone()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        checked_reset(self.env.as_mut(), seed, &mut self.all[..self.observed])?;
        self.share_out(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let step = checked_step(self.env.as_mut(), action, &mut self.all[..self.observed])?;
        self.share_out(observation);
        Ok(step)
    }

    fn privileged(&self) -> &[f32] {
        &self.privileged
    }
}
