//! A wrapper that limits the length of an episode.

use crate::{Env, Error, Step};

/// Truncates another environment's episodes after a number of steps.
pub(crate) struct TimeLimit<E> {
    env: E,
    limit: u32,
    elapsed: u32,
}

impl<E: Env + 'static> TimeLimit<E> {
    pub(crate) fn boxed(env: E, limit: u32) -> Box<dyn Env> {
        Box::new(Self { env, limit, elapsed: 0 })
    }
}

#[warn(clippy::missing_trait_methods)]
impl<E: Env> Env for TimeLimit<E> {
    crate::forward_to_env!(all but reset and step);

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.elapsed = 0;
        self.env.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let mut step = self.env.step(action, observation)?;
        self.elapsed += 1;
        step.truncated |= self.elapsed >= self.limit;
        Ok(step)
    }
}
