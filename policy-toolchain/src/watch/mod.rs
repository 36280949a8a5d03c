//! Turns episodes into images as they are played.

mod gif;
mod paint;

use std::time::Duration;

use simulator::internal::Scene;
use simulator::{Env, Error, Spec, Step};

pub use gif::Gif;
pub use paint::paint;

/// Returns how long each step is shown.
pub fn frame_time(scene: &Scene, spec: &Spec) -> Duration {
    scene.time(spec.period, Duration::from_millis(70))
}

/// An environment wrapper that hands `show` the scene after each reset and step.
pub struct Watched<F> {
    /// This environment is played.
    pub env: Box<dyn Env>,
    /// An error from this ends the episode.
    pub show: F,
}

impl<F: FnMut(&Scene) -> anyhow::Result<()>> Watched<F> {
    fn show(&mut self) -> Result<(), Error> {
        let scene =
            self.env.scene().ok_or_else(|| Error::Other("the environment has no picture to show".into()))?;
        (self.show)(&scene).map_err(|error| Error::Other(error.into()))
    }
}

#[warn(clippy::missing_trait_methods)]
impl<F: FnMut(&Scene) -> anyhow::Result<()> + Send> Env for Watched<F> {
    simulator::forward_to_env!(all but reset and step);

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.env.reset(seed, observation)?;
        self.show()
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let step = self.env.step(action, observation)?;
        self.show().map(|()| step)
    }
}
