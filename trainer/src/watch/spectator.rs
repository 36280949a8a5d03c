//! Plays a run's latest policy in real time, on a thread of its own, so training does not wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::{Agent, FloatAgent, Watched, frame_time, play};
use simulator::Env;
use simulator::internal::Scene;

use super::Screen;

pub(crate) struct Spectator {
    agent: Mutex<FloatAgent<'static>>,
    has_acted: AtomicBool,
}

/// Stops the spectator's thread, however the training ends.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Spectator {
    pub(crate) fn new(policy: FloatPolicy) -> Self {
        Self { agent: Mutex::new(FloatAgent::owning(policy)), has_acted: AtomicBool::new(false) }
    }

    /// Shows episodes for as long as `train` takes.
    pub(crate) fn watch<T>(
        &self,
        env: Box<dyn Env>,
        mut screen: Screen,
        train: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let is_over = AtomicBool::new(false);
        let spec = env.spec();
        let show = |scene: &Scene| {
            ensure!(!is_over.load(Ordering::Relaxed), "the run is over");
            screen.show(scene, frame_time(scene, &spec));
            Ok(())
        };
        let mut env = Watched { env, show };
        // An environment that cannot be drawn is refused before training.
        env.reset(0, &mut vec![0.0; spec.agents * spec.observations.len()])?;
        std::thread::scope(|scope| {
            let _stop = StopOnDrop(&is_over);
            // Whatever else can go wrong in these episodes also does in the run's own, which report it.
            scope.spawn(|| (0..).find(|&seed| play(&mut env, &mut &*self, seed).is_err()));
            train(self)
        })
    }

    /// Replaces the policy with `latest`, which is called at most once for each step that is shown.
    pub(crate) fn offer(&self, latest: impl FnOnce() -> Result<FloatPolicy>) -> Result<()> {
        if self.has_acted.swap(false, Ordering::Relaxed) {
            let policy = latest()?;
            self.agent().retrain(policy);
        }
        Ok(())
    }

    fn agent(&self) -> MutexGuard<'_, FloatAgent<'static>> {
        self.agent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Agent for &Spectator {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agent().reset(seed)
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.agent().select_agent(seat)
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.has_acted.store(true, Ordering::Relaxed);
        self.agent().act(observation, mask, action)
    }
}
