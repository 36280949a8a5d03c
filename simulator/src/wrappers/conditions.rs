//! What a real machine adds to any environment: noisy sensors, late motors and a slower controller.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use crate::draws::normal;
use crate::{Env, Error, Spec, Step};

const MAX_STEPS: usize = 1000;
pub(crate) const SINGLE_AGENT_ONLY: &str =
    "`observation_noise`, `action_delay` and `action_repeat` are for environments of one agent";

/// The noise, delay and action repeat to add to an environment. A setting that is not given changes nothing.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Conditions {
    /// Gaussian noise has these standard deviations: one for all continuous fields, or one for each field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observation_noise: Vec<f64>,
    /// An action takes effect after this many of the environment's own steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_delay: Option<usize>,
    /// Each action is held for this many of the environment's steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_repeat: Option<usize>,
}

impl Conditions {
    pub(crate) fn check(&self, spec: &Spec) -> Result<(), Error> {
        let noise = &self.observation_noise;
        let fields = spec.observations.len();
        let fault = if spec.agents > 1 && !self.are_ideal() {
            SINGLE_AGENT_ONLY.into()
        } else if spec.image.is_some() && !noise.is_empty() {
            "`observation_noise` is not for pictures, which stay whole bytes".into()
        } else if spec.batched_copies.is_some() && self.repeats() > 1 {
            "`action_repeat` is not for a batched simulator, whose copies end at different steps: repeat the step inside it".into()
        } else if ![0, 1, fields].contains(&noise.len()) {
            format!("`observation_noise` must list one deviation, or one for each of the {fields} fields")
        } else if !noise.iter().all(|std| std.is_finite() && *std >= 0.0) {
            "`observation_noise` must be finite, and not negative".into()
        } else if self.action_delay > Some(MAX_STEPS) {
            format!("`action_delay` must be at most {MAX_STEPS}")
        } else if !(1..=MAX_STEPS).contains(&self.repeats()) {
            format!("`action_repeat` must be from 1 to {MAX_STEPS}")
        } else {
            return Ok(());
        };
        Err(Error::option(fault))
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
        for (value, std) in observation.iter_mut().zip(&self.noise) {
            *value += normal(&mut self.rng, *std) as f32;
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
        self.pending_actions = vec![self.spec.resting_action(); self.delay].into();
        // The seed is inverted, as the environment may give the seed itself to a generator of the same kind.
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
