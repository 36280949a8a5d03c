//! Many copies of one environment, stepped together on the current rayon pool.

use rayon::prelude::*;

use crate::{Env, Error, Spec, Step};

/// The caller's buffers for one step of a [`Batch`], one row for each copy.
pub struct Transitions<'a> {
    /// Each copy takes its row of these actions.
    pub actions: &'a [f32],
    /// Each copy writes its next observation here. It is empty if the copies have [frames](Env::frames).
    pub observations: &'a mut [f32],
    /// Each copy writes its reward and its ending here.
    pub steps: &'a mut [Step],
}

/// A simulator that steps all its copies at once, and starts their episodes by itself.
///
/// Each copy is also an [`Env`], so that it can be wrapped. That hands over its action in `step_async`, and only reads
/// its row in `reset` and `step`.
pub(crate) trait Lockstep: Send {
    /// Starts a new episode in every copy.
    fn restart(&mut self, seed: u64) -> Result<(), Error>;

    /// Steps every copy with the action that it has handed over.
    fn advance(&mut self) -> Result<(), Error>;

    /// Does in one go what the copies' `step_async`, then [`Self::advance`] and then their `step` would, and checks the
    /// results.
    fn step_all(&mut self, transitions: Transitions) -> Result<(), Error>;

    /// Returns whether a copy has been given an argument that the simulator has yet to hear of.
    fn has_new_arguments(&self) -> bool;

    /// Returns whether the latest restart or step gave this copy the first observation of an episode.
    fn has_started(&self, copy: usize) -> bool;
}

/// Copies of one environment. A batch never resets by itself, so an episode's last observation always reaches the caller.
pub struct Batch {
    spec: Spec,
    envs: Vec<Box<dyn Env>>,
    lockstep: Option<Box<dyn Lockstep>>,
    /// Whether each copy of a batched simulator is in an episode that the caller has started.
    is_playing: Vec<bool>,
    /// Whether no wrapper lies around the copies of a batched simulator, so that they need not be called one by one.
    is_bare: bool,
}

impl Batch {
    /// Takes one copy or more, which have yet to be reset.
    pub fn new(envs: Vec<Box<dyn Env>>) -> Self {
        Self {
            spec: envs[0].spec(),
            is_playing: vec![true; envs.len()],
            envs,
            lockstep: None,
            is_bare: false,
        }
    }

    pub(crate) fn in_lockstep(envs: Vec<Box<dyn Env>>, lockstep: Box<dyn Lockstep>) -> Self {
        let batch = Self::new(envs);
        // Only a copy of its own keeps an image as a frame.
        Self { lockstep: Some(lockstep), is_bare: batch.spec.image.is_none(), ..batch }
    }

    /// Puts a wrapper around each copy.
    pub fn wrapped(self, wrap: impl FnMut(Box<dyn Env>) -> Box<dyn Env>) -> Self {
        let first = std::ptr::from_ref(self.envs[0].as_ref());
        let batch = Self::new(self.envs.into_iter().map(wrap).collect());
        // A wrapper that has nothing to do gives its environment back.
        let is_bare = self.is_bare && std::ptr::addr_eq(first, batch.envs[0].as_ref());
        Self { lockstep: self.lockstep, is_bare, ..batch }
    }

    /// Returns the number of copies.
    pub fn copies(&self) -> usize {
        self.envs.len()
    }

    /// Returns whether the copies belong to one batched simulator. Such copies take no seeds of their own.
    pub fn is_in_lockstep(&self) -> bool {
        self.lockstep.is_some()
    }

    /// Has a batched simulator start all its copies again, from one seed. Other copies start one by one.
    pub fn restart(&mut self, seed: u64) -> Result<(), Error> {
        let Some(lockstep) = &mut self.lockstep else { return Ok(()) };
        self.is_playing.fill(false);
        lockstep.restart(seed)?;
        if self.is_bare {
            return Ok(());
        }
        // A wrapper draws arguments only in its reset, and they may decide how the episode starts.
        let mut unused = vec![0.0; self.spec.observations.len()];
        for (env, copy) in self.envs.iter_mut().zip(0..) {
            env.reset(seed.wrapping_add(copy), &mut unused)?;
            if !lockstep.has_new_arguments() {
                return Ok(());
            }
        }
        lockstep.restart(seed)
    }

    /// Starts an episode in a copy that is not playing, and returns whether it could. A batched simulator may take
    /// further steps to start one, and then this must be tried again after each.
    pub fn start(&mut self, copy: usize, seed: u64, observation: &mut [f32]) -> Result<bool, Error> {
        if self.lockstep.as_ref().is_none_or(|lockstep| lockstep.has_started(copy)) {
            checked_reset(self.envs[copy].as_mut(), seed, observation)?;
            self.is_playing[copy] = true;
        }
        Ok(self.is_playing[copy])
    }

    /// Returns whether the next step counts for this copy. If not, the copy's rows mean nothing after it.
    pub fn is_playing(&self, copy: usize) -> bool {
        self.is_playing[copy]
    }

    /// Returns the seed to [restart](Self::restart) a batched simulator from, and the copy that then plays the episode
    /// with this seed. One that gives copy `i` its seed plus `i`, as Gymnasium's do, so plays a single copy's episode.
    pub fn place_of(seed: u64, copies: usize) -> (u64, usize) {
        let copy = seed % copies as u64;
        (seed - copy, copy as usize)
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
        if transitions.observations.is_empty() || self.is_in_lockstep() {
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
        let Transitions { actions, observations, steps } = transitions;
        if let Some(lockstep) = self.lockstep.as_mut().filter(|_| self.is_bare) {
            lockstep.step_all(Transitions { actions, observations, steps })?;
        } else {
            self.step_async(actions)?;
            let actions = actions.chunks_exact(self.spec.agents * self.spec.actions.len());
            let width = observations.len() / self.envs.len();
            for (copy, ((env, action), step)) in
                self.envs.iter_mut().zip(actions).zip(&mut *steps).enumerate()
            {
                if self.is_playing[copy] {
                    *step = checked_step(env.as_mut(), action, &mut observations[copy * width..][..width])?;
                }
            }
        }
        if self.is_in_lockstep() {
            self.is_playing
                .iter_mut()
                .zip(steps)
                .for_each(|(is_playing, step)| *is_playing &= !step.is_last());
        }
        Ok(())
    }

    fn step_async(&mut self, actions: &[f32]) -> Result<(), Error> {
        let actions = actions.chunks_exact(self.spec.agents * self.spec.actions.len());
        self.envs.iter_mut().zip(actions).try_for_each(|(env, action)| env.step_async(action))?;
        self.lockstep.as_mut().map_or(Ok(()), |lockstep| lockstep.advance())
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
    if are_finite(observation) { Ok(()) } else { Err(Error::NotFinite("observation")) }
}

/// Zero times a value is a zero unless the value is not finite. Joining those bits vectorises better than comparing does.
pub(crate) fn are_finite(values: &[f32]) -> bool {
    f32::from_bits(values.iter().fold(0, |bits, value| bits | (0.0 * value).to_bits())) == 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_value_that_is_not_finite_is_found_anywhere() {
        let finite = [0.0, -0.0, 1.0, -1.0, f32::MAX, f32::MIN, f32::MIN_POSITIVE / 2.0].repeat(10);
        assert!(are_finite(&finite));
        for fault in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            for index in 0..finite.len() {
                let mut values = finite.clone();
                values[index] = fault;
                assert!(!are_finite(&values), "{fault} at {index}");
            }
        }
    }
}
