use crate::image::Frame;
use crate::scene::Scene;
use crate::{Error, Spec};

/// A task that a policy acts in, with Gymnasium's meaning of `reset` and `step`.
///
/// Observations and actions hold one `f32` for each field of the [`Spec`]; a discrete value is its
/// index. An episode must depend on its seed and its actions alone: that is what lets a run resume
/// exactly, and lets two policies be compared on the same episodes. Every episode must end.
///
/// With several [agents](Spec::agents), both buffers hold the first one's values and then the next one's, and
/// the reward is the team's.
pub trait Env: Send {
    /// What the environment observes and accepts.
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

    /// Tells of the action that the next `step` will bring, so that copies in another process can step together.
    #[doc(hidden)]
    fn step_async(&mut self, _action: &[f32]) -> Result<(), Error> {
        Ok(())
    }

    /// Tells what share of a training run has passed, before each of its episodes.
    #[doc(hidden)]
    fn set_progress(&mut self, _progress: f64) {}

    /// What this agent is to learn from beyond the latest step's reward. No score counts it.
    #[doc(hidden)]
    fn shaped_reward(&self, _agent: usize) -> f64 {
        0.0
    }

    /// Whether this agent's actions count in this episode. If not, the environment has a player of its own there.
    #[doc(hidden)]
    fn is_controlled(&self, _agent: usize) -> bool {
        true
    }

    /// What a teacher would have this agent do next, if there is one.
    #[doc(hidden)]
    fn teacher_action(&self, _agent: usize) -> &[f32] {
        &[]
    }

    /// The observed pictures as bytes, from the oldest. One that has them accepts an empty `observation`.
    #[doc(hidden)]
    fn frames(&self) -> &[Frame] {
        &[]
    }

    /// A picture of the current state. Only the native environments have one.
    #[doc(hidden)]
    fn scene(&self) -> Option<Scene> {
        None
    }
}

/// What one step earned, and whether it ended the episode.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The reward for this step.
    pub reward: f64,
    /// The task itself ended: no reward can follow.
    pub terminated: bool,
    /// A limit cut the episode short: more reward would have followed.
    pub truncated: bool,
    /// The game took a life, and goes on.
    #[doc(hidden)]
    pub lost_life: bool,
    /// Whose turn the step was, where agents take turns. It is 0 in an ordinary environment.
    #[doc(hidden)]
    pub turn: u8,
}

impl Step {
    /// A step with this reward and ending.
    pub fn new(reward: f64, terminated: bool, truncated: bool) -> Self {
        Self { reward, terminated, truncated, ..Self::default() }
    }

    /// Whether the episode ended, for either reason.
    pub fn is_last(&self) -> bool {
        self.terminated || self.truncated
    }
}
