//! The interface that every environment implements.

use crate::image::Frame;
use crate::scene::Scene;
use crate::{Error, Info, Spec};

/// A task that a policy acts in, with Gymnasium's meaning of `reset` and `step`.
///
/// Observations and actions hold one `f32` for each field of the [`Spec`]; a discrete value is its
/// index. An episode must depend on its seed and its actions alone: that is what lets a run resume
/// exactly, and lets two policies be compared on the same episodes. Every episode must end.
///
/// With several [agents](Spec::agents), both buffers hold the first one's values and then the next one's, and
/// the reward is the team's.
///
/// ```
/// use std::time::Duration;
///
/// use simulator::{Env, Error, Field, Spec, Step};
///
/// /// Pays for repeating the bit that it shows.
/// struct Echo(f32);
///
/// impl Env for Echo {
///     fn spec(&self) -> Spec {
///         Spec::new("Echo", Duration::ZERO, vec![Field::discrete("shown", 2)], vec![Field::discrete("said", 2)])
///     }
///
///     fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
///         self.0 = (seed % 2) as f32;
///         observation[0] = self.0;
///         Ok(())
///     }
///
///     fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
///         observation[0] = self.0;
///         Ok(Step::new(f64::from(action[0] == self.0), true, false))
///     }
/// }
///
/// let mut env = Echo(0.0);
/// env.reset(1, &mut [0.0])?;
/// assert_eq!(env.step(&[1.0], &mut [0.0])?.reward, 1.0);
/// # Ok::<(), Error>(())
/// ```
pub trait Env: Send {
    /// Returns what the environment observes and accepts.
    fn spec(&self) -> Spec;

    /// Starts the episode that `seed` names, and writes its first observation.
    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error>;

    /// Applies `action`, and writes the observation that follows, even if the episode ends there.
    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error>;

    /// Writes which choices the next step allows: those of the first action, then those of the next.
    ///
    /// It is called only if the spec is [masked](Spec::masked). Each action must keep at least one choice.
    fn mask(&self, allowed: &mut [bool]) {
        allowed.fill(true);
    }

    /// Sets one of the [arguments](Spec::with_argument) that the spec lists, from the next `reset` on.
    ///
    /// `--randomize`, `--curriculum` and `policy stress` call it. It may refuse a value with [`Error::InvalidOption`].
    fn set_argument(&mut self, name: &str, _value: f64) -> Result<(), Error> {
        Err(Error::option(format!("{} does not implement `set_argument` for `{name}`", self.spec().id)))
    }

    /// Adds the latest step's numbers to `info`, such as the terms of its reward or `is_success`. They reach the logs and
    /// the scores.
    fn info(&self, _info: &mut Info) {}

    /// Returns the present values of the spec's [hidden fields](Spec::privileged).
    #[doc(hidden)]
    fn privileged(&self) -> &[f32] {
        &[]
    }

    /// Hands over the action of the next `step` early, so that copies can step together, in SIMD lanes or in another process.
    ///
    /// It may begin the step. So it is called at most once before each `step`, and with the same action.
    #[doc(hidden)]
    fn step_async(&mut self, _action: &[f32]) -> Result<(), Error> {
        Ok(())
    }

    /// Sets the share of the training run that has passed. The trainer calls it before each episode.
    #[doc(hidden)]
    fn set_progress(&mut self, _progress: f64) {}

    /// Returns this agent's extra reward for the latest step, which training adds and no score counts.
    #[doc(hidden)]
    fn shaped_reward(&self, _agent: usize) -> f64 {
        0.0
    }

    /// Returns whether this agent's actions count in this episode. If they do not, the environment plays that agent itself.
    #[doc(hidden)]
    fn is_controlled(&self, _agent: usize) -> bool {
        true
    }

    /// Returns the action that a teacher would take next as this agent. It is empty if there is no teacher.
    #[doc(hidden)]
    fn teacher_action(&self, _agent: usize) -> &[f32] {
        &[]
    }

    /// Returns the observed images as bytes, oldest first. An environment that has them accepts an empty `observation`.
    #[doc(hidden)]
    fn frames(&self) -> &[Frame] {
        &[]
    }

    /// Draws the current state, if the environment can.
    #[doc(hidden)]
    fn scene(&self) -> Option<Scene> {
        None
    }
}

/// What one step earned, and whether it ended the episode.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The step earned this reward.
    pub reward: f64,
    /// The task itself ended: no reward can follow.
    pub terminated: bool,
    /// A limit cut the episode short: more reward would have followed.
    pub truncated: bool,
    /// The game took a life, and goes on.
    #[doc(hidden)]
    pub lost_life: bool,
    /// Where agents take turns, this is the number of the one that acted. It is 0 in an ordinary environment.
    #[doc(hidden)]
    pub turn: u8,
}

impl Step {
    /// Returns a step with this reward and ending.
    pub fn new(reward: f64, terminated: bool, truncated: bool) -> Self {
        Self { reward, terminated, truncated, ..Self::default() }
    }

    /// Returns whether the episode ended, for either reason.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.terminated || self.truncated
    }
}
