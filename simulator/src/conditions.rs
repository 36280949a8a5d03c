//! What a real machine adds to any environment: noisy sensors, late motors and a slower controller.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use crate::draws::normal;
use crate::{Env, Error, Field, Spec, Step};

const MAX_STEPS: usize = 1000;
pub(crate) const SINGLE_AGENT_ONLY: &str =
    "`observation_noise`, `action_delay` and `action_repeat` are for environments of one agent";

/// A setting that is not given changes nothing.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Conditions {
    /// The deviation of Gaussian noise: one for every continuous field, or one for each field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observation_noise: Vec<f64>,
    /// In the environment's own steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_delay: Option<usize>,
    /// The environment's steps for each action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_repeat: Option<usize>,
}

impl Conditions {
    pub(crate) fn check(&self, spec: &Spec) -> Result<(), Error> {
        let (noise, fields) = (&self.observation_noise, spec.observations.len());
        let fault = if spec.agents > 1 && !self.are_ideal() {
            SINGLE_AGENT_ONLY.into()
        } else if spec.image.is_some() && !noise.is_empty() {
            "`observation_noise` is not for pictures, which stay whole bytes".into()
        } else if ![0, 1, fields].contains(&noise.len()) {
            format!("`observation_noise` must list one deviation, or one for each of the {fields} fields")
        } else if !noise.iter().all(|deviation| deviation.is_finite() && *deviation >= 0.0) {
            "`observation_noise` must be finite, and not negative".into()
        } else if self.action_delay > Some(MAX_STEPS) {
            format!("`action_delay` must be at most {MAX_STEPS}")
        } else if !(1..=MAX_STEPS).contains(&self.repeats()) {
            format!("`action_repeat` must be from 1 to {MAX_STEPS}")
        } else {
            return Ok(());
        };
        Err(Error::other(fault))
    }

    pub(crate) fn are_ideal(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn repeats(&self) -> usize {
        self.action_repeat.unwrap_or(1)
    }

    pub(crate) fn wrap(&self, env: Box<dyn Env>) -> Box<dyn Env> {
        if self.are_ideal() {
            return env;
        }
        let mut spec = env.spec();
        spec.period *= self.repeats() as u32;
        let noise = spec.observations.iter().zip(self.observation_noise.iter().cycle());
        Box::new(Conditioned {
            noise: noise
                .map(|(field, &noise)| if field.domain.choices().is_some() { 0.0 } else { noise })
                .collect(),
            delay: self.action_delay.unwrap_or(0),
            repeats: self.repeats(),
            pending_actions: VecDeque::new(),
            shaped_reward: 0.0,
            rng: Pcg64::seed_from_u64(0),
            spec,
            env,
        })
    }
}

struct Conditioned {
    env: Box<dyn Env>,
    spec: Spec,
    noise: Vec<f64>,
    delay: usize,
    repeats: usize,
    /// The actions that have been chosen and have yet to take effect, from the oldest.
    pending_actions: VecDeque<Vec<f32>>,
    /// The only agent's shaped reward, summed over the repeats of the latest action.
    shaped_reward: f64,
    rng: Pcg64,
}

impl Conditioned {
    fn add_noise(&mut self, observation: &mut [f32]) {
        for (value, deviation) in observation.iter_mut().zip(&self.noise) {
            *value += normal(&mut self.rng, *deviation) as f32;
        }
    }
}

#[warn(clippy::missing_trait_methods)]
impl Env for Conditioned {
    crate::forward_to_env!(mask, set_progress, is_controlled, teacher_action, frames, scene);

    fn spec(&self) -> Spec {
        self.spec.clone()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.env.reset(seed, observation)?;
        self.pending_actions =
            vec![self.spec.actions.iter().map(|field| field.domain.at_rest()).collect(); self.delay].into();
        // Not the seed itself, which the environment may give to a generator of the same kind.
        self.rng = Pcg64::seed_from_u64(!seed);
        self.add_noise(observation);
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        self.env.step_async(self.pending_actions.front().map_or(action, Vec::as_slice))
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let mut total = Step::default();
        self.shaped_reward = 0.0;
        for _ in 0..self.repeats {
            self.pending_actions.push_back(action.to_vec());
            let step = self.env.step(&self.pending_actions.pop_front().unwrap_or_default(), observation)?;
            self.shaped_reward += self.env.shaped_reward(0);
            total = Step {
                reward: total.reward + step.reward,
                lost_life: total.lost_life || step.lost_life,
                ..step
            };
            if step.is_last() {
                break;
            }
        }
        self.add_noise(observation);
        Ok(total)
    }

    fn shaped_reward(&self, _agent: usize) -> f64 {
        self.shaped_reward
    }
}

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
    /// Empty at the start of an episode.
    previous: Vec<f32>,
}

#[warn(clippy::missing_trait_methods)]
impl Env for JerkPenalty {
    crate::forward_to_env!(
        spec,
        mask,
        step_async,
        set_progress,
        shaped_reward,
        is_controlled,
        teacher_action,
        frames,
        scene
    );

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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Observes its action, pays it, and ends after five steps.
    struct Mirror(u32);

    impl Env for Mirror {
        fn spec(&self) -> Spec {
            let fields = vec![Field::continuous("push", "", -4.0, 4.0)];
            Spec::new("", Duration::from_secs(1), fields.clone(), fields)
        }

        fn reset(&mut self, _: u64, observation: &mut [f32]) -> Result<(), Error> {
            (self.0, observation[0]) = (0, 0.0);
            Ok(())
        }

        fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
            (self.0, observation[0]) = (self.0 + 1, action[0]);
            Ok(Step::new(action[0].into(), false, self.0 == 5))
        }
    }

    /// Of two episodes, which must be the same.
    fn rewards(mut env: Box<dyn Env>, actions: [f32; 3]) -> [f64; 3] {
        let [first, second] = [(); 2].map(|()| {
            env.reset(0, &mut [0.0]).unwrap();
            actions.map(|action| env.step(&[action], &mut [0.0]).unwrap().reward)
        });
        assert_eq!(first, second);
        first
    }

    #[test]
    fn a_delay_counts_the_steps_within_a_repeat_and_a_repeat_ends_with_its_episode() {
        let conditions =
            Conditions { action_delay: Some(1), action_repeat: Some(2), ..Conditions::default() };
        assert_eq!(
            rewards(conditions.wrap(Box::new(Mirror(0))), [1.0, 2.0, 4.0]),
            [0.0 + 1.0, 1.0 + 2.0, 2.0]
        );
    }

    #[test]
    fn a_jerk_costs_its_square_in_halves_of_the_range() {
        assert_eq!(
            rewards(with_jerk_penalty(Box::new(Mirror(0)), 8.0), [4.0, 2.0, 2.0]),
            [4.0, 2.0 - 2.0, 2.0]
        );
    }

    #[test]
    fn noise_has_its_deviation_and_follows_the_seed() {
        let mut env =
            Conditions { observation_noise: vec![3.0], ..Conditions::default() }.wrap(Box::new(Mirror(0)));
        let mut first = |seed| {
            let mut observation = [0.0];
            env.reset(seed, &mut observation).unwrap();
            observation[0]
        };
        assert_eq!(first(7), first(7));
        let deviation = ((0..4000).map(|seed| first(seed).powi(2)).sum::<f32>() / 4000.0).sqrt();
        assert!((deviation - 3.0).abs() < 0.1, "{deviation}");
    }
}
