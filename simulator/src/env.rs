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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Field;
    use crate::conditions::{Conditions, with_jerk_penalty};
    use crate::time_limit::TimeLimit;

    /// Answers no method as the default does. Its advice is the progress and the announced action.
    struct Probe {
        teacher_action: [f32; 2],
        frames: [Frame; 1],
    }

    #[warn(clippy::missing_trait_methods)]
    impl Env for Probe {
        fn spec(&self) -> Spec {
            Spec::new("Probe", Duration::ZERO, vec![Field::discrete("x", 2)], vec![Field::discrete("u", 2)])
        }

        fn reset(&mut self, _: u64, _: &mut [f32]) -> Result<(), Error> {
            Ok(())
        }

        fn step(&mut self, _: &[f32], _: &mut [f32]) -> Result<Step, Error> {
            Ok(Step::default())
        }

        fn mask(&self, allowed: &mut [bool]) {
            allowed.copy_from_slice(&[false, true]);
        }

        fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
            self.teacher_action[1] = action[0];
            Ok(())
        }

        fn set_progress(&mut self, progress: f64) {
            self.teacher_action[0] = progress as f32;
        }

        fn shaped_reward(&self, _: usize) -> f64 {
            3.0
        }

        fn is_controlled(&self, _: usize) -> bool {
            false
        }

        fn teacher_action(&self, _: usize) -> &[f32] {
            &self.teacher_action
        }

        fn frames(&self) -> &[Frame] {
            &self.frames
        }

        fn scene(&self) -> Option<Scene> {
            crate::make("CartPole-v1").unwrap().scene()
        }
    }

    #[test]
    fn wrappers_forward_every_method() {
        let probe = || Probe { teacher_action: [0.0; 2], frames: [[7].into_iter().collect()] };
        let repeating = Conditions { action_repeat: Some(2), ..Conditions::default() };
        for (name, mut env, shaped_reward) in [
            ("time limit", TimeLimit::boxed(probe(), 10), 3.0),
            ("jerk penalty", with_jerk_penalty(Box::new(probe()), 1.0), 3.0),
            ("action repeat", repeating.wrap(Box::new(probe())), 6.0),
        ] {
            let mut allowed = [true; 2];
            env.set_progress(0.5);
            env.reset(0, &mut [0.0]).unwrap();
            env.mask(&mut allowed);
            env.step_async(&[1.0]).unwrap();
            env.step(&[1.0], &mut [0.0]).unwrap();
            assert_eq!(allowed, [false, true], "{name}");
            assert_eq!(env.teacher_action(0), [0.5, 1.0], "{name}");
            assert_eq!(env.shaped_reward(0), shaped_reward, "{name}");
            assert!(!env.is_controlled(0) && env.frames().len() == 1 && env.scene().is_some(), "{name}");
        }
    }
}
