//! Many copies of one environment, stepped together on the current rayon pool.

use rayon::prelude::*;

use crate::{Env, Error, Spec, Step};

/// A function that makes one more copy of an environment.
pub type EnvFactory<'a> = dyn Fn() -> Result<Box<dyn Env>, Error> + Sync + 'a;

/// The caller's buffers for one step of a [`Batch`], one row for each copy.
pub struct Transitions<'a> {
    /// Each copy takes its row of these actions.
    pub actions: &'a [f32],
    /// Each copy writes its next observation here. It is empty if the copies have [frames](Env::frames).
    pub observations: &'a mut [f32],
    /// Each copy writes its reward and its ending here.
    pub steps: &'a mut [Step],
}

/// Copies of one environment. A batch never resets by itself, so an episode's last observation always reaches the caller.
pub struct Batch {
    spec: Spec,
    envs: Vec<Box<dyn Env>>,
}

impl Batch {
    /// Takes one copy or more, which have yet to be reset.
    pub fn new(envs: Vec<Box<dyn Env>>) -> Self {
        Self { spec: envs[0].spec(), envs }
    }

    /// Returns what every copy observes and accepts.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Returns one copy, to reset it or to bring it to a known state.
    pub fn env(&mut self, index: usize) -> &mut dyn Env {
        self.envs[index].as_mut()
    }

    /// Returns every copy, in order.
    pub fn envs(&self) -> impl Iterator<Item = &dyn Env> {
        self.envs.iter().map(Box::as_ref)
    }

    /// Steps every copy once.
    pub fn step(&mut self, transitions: Transitions) -> Result<(), Error> {
        if transitions.observations.is_empty() {
            return self.step_sequentially(transitions);
        }
        self.step_async(transitions.actions)?;
        let actions = transitions.actions.par_chunks_exact(self.spec.agents * self.spec.actions.len());
        let observations =
            transitions.observations.par_chunks_exact_mut(self.spec.agents * self.spec.observations.len());
        let rows = self.envs.par_iter_mut().zip_eq(actions).zip_eq(observations).zip_eq(transitions.steps);
        rows.try_for_each(|(((env, action), observation), step)| {
            *step = checked_step(env.as_mut(), action, observation)?;
            Ok(())
        })
    }

    /// Steps every copy on this thread alone, for a caller whose other threads have batches of their own.
    pub fn step_sequentially(&mut self, transitions: Transitions) -> Result<(), Error> {
        self.step_async(transitions.actions)?;
        let actions = transitions.actions.chunks_exact(self.spec.agents * self.spec.actions.len());
        let width = transitions.observations.len() / self.envs.len();
        for (copy, ((env, action), step)) in
            self.envs.iter_mut().zip(actions).zip(transitions.steps).enumerate()
        {
            *step =
                checked_step(env.as_mut(), action, &mut transitions.observations[copy * width..][..width])?;
        }
        Ok(())
    }

    fn step_async(&mut self, actions: &[f32]) -> Result<(), Error> {
        let actions = actions.chunks_exact(self.spec.agents * self.spec.actions.len());
        self.envs.iter_mut().zip(actions).try_for_each(|(env, action)| env.step_async(action))
    }
}

/// Calls [`Env::reset`], and fails if the observation is not finite.
pub fn checked_reset(env: &mut dyn Env, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
    env.reset(seed, observation)?;
    check_finite(observation)
}

/// Calls [`Env::step`], and fails if the observation or the reward is not finite.
pub fn checked_step(env: &mut dyn Env, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
    let step = env.step(action, observation)?;
    check_finite(observation)?;
    if step.reward.is_finite() { Ok(step) } else { Err(Error::NotFinite("reward")) }
}

fn check_finite(observation: &[f32]) -> Result<(), Error> {
    if observation.iter().all(|value| value.is_finite()) {
        Ok(())
    } else {
        Err(Error::NotFinite("observation"))
    }
}
