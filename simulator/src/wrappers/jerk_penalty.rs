//! A wrapper that penalises sudden changes of action.

use crate::{Env, Error, Field, Step};

/// Takes `weight` times the squared change of each action off the reward. A change counts in halves
/// of the action's range, and any other choice counts as 1.
pub fn with_jerk_penalty(env: Box<dyn Env>, weight: f64) -> Box<dyn Env> {
    if weight == 0.0 {
        return env;
    }
    Box::new(JerkPenalty { fields: env.spec().actions, env, weight, previous: Vec::new() })
}

struct JerkPenalty {
    env: Box<dyn Env>,
    fields: Vec<Field>,
    weight: f64,
    /// The previous action is empty at the start of an episode.
    previous: Vec<f32>,
}

#[warn(clippy::missing_trait_methods)]
impl Env for JerkPenalty {
    crate::forward_to_env!(all but reset and step);

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.previous.clear();
        self.env.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let mut step = self.env.step(action, observation)?;
        for ((now, before), field) in action.iter().zip(&self.previous).zip(&self.fields) {
            let (low, high) = field.domain.bounds();
            let change = match field.domain.choices() {
                Some(_) => f32::from(now != before),
                None if (high - low).is_normal() => 2.0 * (now - before) / (high - low),
                None => now - before,
            };
            step.reward -= self.weight * f64::from(change * change);
        }
        action.clone_into(&mut self.previous);
        Ok(step)
    }
}
