use crate::image::Frame;
use crate::scene::Scene;
use crate::{Env, Error, Spec, Step};

/// Truncates another environment's episodes after a number of steps.
pub(crate) struct TimeLimit<E> {
    env: E,
    limit: u32,
    elapsed: u32,
}

impl<E: Env + 'static> TimeLimit<E> {
    pub(crate) fn boxed(env: E, limit: u32) -> Box<dyn Env> {
        Box::new(Self { env, limit, elapsed: 0 })
    }
}

#[warn(clippy::missing_trait_methods)]
impl<E: Env> Env for TimeLimit<E> {
    fn spec(&self) -> Spec {
        self.env.spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.elapsed = 0;
        self.env.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let mut step = self.env.step(action, observation)?;
        self.elapsed += 1;
        step.truncated |= self.elapsed >= self.limit;
        Ok(step)
    }

    fn scene(&self) -> Option<Scene> {
        self.env.scene()
    }

    fn mask(&self, allowed: &mut [bool]) {
        self.env.mask(allowed);
    }

    fn announce(&mut self, action: &[f32]) -> Result<(), Error> {
        self.env.announce(action)
    }

    fn coach(&mut self, progress: f64) {
        self.env.coach(progress);
    }

    fn bonus(&self, agent: usize) -> f64 {
        self.env.bonus(agent)
    }

    fn obeys(&self, agent: usize) -> bool {
        self.env.obeys(agent)
    }

    fn advice(&self, agent: usize) -> &[f32] {
        self.env.advice(agent)
    }

    fn frames(&self) -> &[Frame] {
        self.env.frames()
    }
}
