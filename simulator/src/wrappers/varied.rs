//! A wrapper that draws some arguments and conditions for each episode, from the episode's seed.

use std::sync::Arc;

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::variation::Draw;
use crate::{Env, Error, Field, Spec, Step};

/// This keeps the draws apart from those that the environment and its noise make of the same seed.
const STREAM: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct Varied {
    env: Box<dyn Env>,
    draws: Arc<[Draw]>,
    /// The values of these keys follow the environment's own observation.
    observed: Arc<[String]>,
    values: Vec<f32>,
    /// A copy that is not told otherwise is one that judges a policy, and so is at the end of any curriculum.
    progress: f64,
}

impl Varied {
    pub(crate) fn boxed(env: Box<dyn Env>, draws: Arc<[Draw]>, observed: Arc<[String]>) -> Box<dyn Env> {
        Box::new(Self { env, draws, values: vec![0.0; observed.len()], observed, progress: 1.0 })
    }

    /// Returns the field that observes a key's value.
    pub(crate) fn field(key: &str) -> Field {
        Field::continuous(key, "", f32::NEG_INFINITY, f32::INFINITY)
    }

    /// Writes the drawn values, and returns the part of the observation that is left for the environment.
    fn own_part<'a>(values: &[f32], observation: &'a mut [f32]) -> &'a mut [f32] {
        let (own, drawn) = observation.split_at_mut(observation.len() - values.len());
        drawn.copy_from_slice(values);
        own
    }
}

#[warn(clippy::missing_trait_methods)]
impl Env for Varied {
    crate::forward_to_env!(mask, step_async, shaped_reward, is_controlled, teacher_action, frames, scene);
    crate::forward_to_env!(set_argument, info, privileged);

    fn spec(&self) -> Spec {
        let mut spec = self.env.spec();
        spec.observations.extend(self.observed.iter().map(|key| Self::field(key)));
        spec
    }

    fn set_progress(&mut self, progress: f64) {
        self.progress = progress;
        self.env.set_progress(progress);
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let mut rng = Pcg64::seed_from_u64(seed ^ STREAM);
        for draw in self.draws.iter() {
            for (key, value) in draw.parts().iter().zip(draw.values(self.progress, &mut rng)) {
                self.env.set_argument(key, value)?;
                if let Some(index) = self.observed.iter().position(|observed| observed == key) {
                    self.values[index] = value as f32;
                }
            }
        }
        self.env.reset(seed, Self::own_part(&self.values, observation))
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.env.step(action, Self::own_part(&self.values, observation))
    }
}
