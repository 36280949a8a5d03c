//! The learned model as an environment, in which a student can play without a real episode.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::tasks::chemistry::Colours;
use simulator::{Env, Error, Spec, Step};

use super::model::Model;

pub(super) struct ModelEnv {
    model: Arc<Model>,
    /// The states that real episodes have reached.
    seen: Arc<[Colours]>,
    /// The state and the goal.
    halves: [Colours; 2],
    steps: usize,
}

impl ModelEnv {
    pub(super) fn boxed(model: Arc<Model>, seen: Arc<[Colours]>) -> Box<dyn Env> {
        Box::new(Self { model, seen, halves: Default::default(), steps: 0 })
    }
}

impl Env for ModelEnv {
    fn spec(&self) -> Spec {
        self.model.size.spec()
    }

    /// Half the starts and goals are states that real episodes reached, and the rest are uniformly random.
    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let size = self.model.size;
        let mut rng = Pcg64::seed_from_u64(seed);
        for half in &mut self.halves {
            half[..size.objects].fill_with(|| rng.random_range(0..size.colours as u8));
            *half = *self.seen.choose(&mut rng).filter(|_| rng.random()).unwrap_or(half);
        }
        self.steps = 0;
        size.observe(self.halves, observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let successors =
            self.model.successors(&self.halves[0]).map_err(|error| Error::Other(error.into()))?;
        (self.halves[0], self.steps) = (successors[action[0] as usize], self.steps + 1);
        self.model.size.observe(self.halves, observation);
        let has_met_goal = self.halves[0] == self.halves[1];
        Ok(Step::new(f64::from(has_met_goal), has_met_goal, self.steps > self.model.size.walk()))
    }
}
