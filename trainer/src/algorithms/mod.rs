//! The algorithms. The on-policy ones share one loop, and the off-policy ones another.
//!
//! Each has an [`AlgorithmEntry`] in its own file, and a line in [`BUILT_IN`].

mod a2c;
mod actor;
mod context;
#[cfg(feature = "torch")]
mod device_steps;
pub(crate) mod distill;
mod dqn;
mod entry;
mod gradient_steps;
mod off_policy;
pub(crate) mod on_policy;
mod ppo;
mod sac;
mod settings;
mod supervised;
mod td3;
mod vpg;

use std::any::Any;

use anyhow::Result;
use policy_toolchain::Score;
use policy_toolchain::{FloatPolicy, Observer};
use simulator::internal::EnvFactory;

use crate::checkpoint::Checkpoint;
use crate::nn::{Module, Observations};
use crate::rollout::VecEnv;
pub(crate) use actor::{exported_columns, exported_outputs};
pub(crate) use context::{AlgorithmConfig, Context};
pub(crate) use entry::{AlgorithmEntry, RunSize, UpdateSchedule};
pub(crate) use settings::{CriticRate, Learning, Minibatches};
pub(crate) use supervised::{Criterion, Dataset};

/// The algorithms that `--algo` names, besides those that a task brings. The first is the default.
pub(crate) const BUILT_IN: &[&AlgorithmEntry] = &[
    &ppo::ENTRY,
    &a2c::ENTRY,
    &dqn::ENTRY,
    &vpg::ENTRY,
    &sac::ENTRY,
    &td3::ENTRY,
    // This one needs a teacher, which `trainer distill` gives it.
    &distill::ENTRY,
];

/// Named numbers for the log. An algorithm gives the same names each time, with NaN for one not yet known.
pub(crate) type Metrics = Vec<(&'static str, f32)>;

/// An algorithm in the middle of a run, with its networks and its random numbers.
pub(crate) trait Algorithm: Any {
    /// Gathers some experience and learns from it. A run can be stored between any two calls.
    fn iterate(&mut self, envs: &mut VecEnv) -> Result<Metrics>;

    /// Returns the network that is exported.
    fn actor(&self) -> &Module;

    /// Returns the policy as it stands, with its normaliser.
    fn policy(&self) -> Result<FloatPolicy>;

    /// Returns the network's inputs that have hardly varied, each with its mean.
    fn quiet_columns(&self) -> Vec<(usize, f32)> {
        Vec::new()
    }

    /// Returns what the engine's own network gives for raw observations, which is the reference for every export.
    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>>;

    /// Stores all that exporting needs.
    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()>;

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    /// Stores the experience that only resuming needs, such as a replay buffer.
    fn save_experience(&self, _checkpoint: &mut Checkpoint) -> Result<()> {
        Ok(())
    }

    fn restore_experience(&mut self, _checkpoint: &Checkpoint) -> Result<()> {
        Ok(())
    }

    /// Hears that the episodes it was playing have been dropped, so that the next steps do not follow from the last.
    fn cut_episodes(&mut self) {}

    /// Takes another run's networks and normaliser to fine-tune, and keeps this run's random numbers.
    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    /// Returns something that the user should know of the latest iteration.
    fn take_note(&mut self) -> Option<String> {
        None
    }

    /// Returns a warning if training that ended after this many steps cannot have taught the policy anything.
    fn warning_at_end(&self, _steps: u64) -> Option<String> {
        None
    }

    /// Plays these episodes, if the algorithm acts by other means than its policy, as a planner does.
    fn evaluate(&self, _make: &EnvFactory, _seeds: &[u64]) -> Option<Result<Score>> {
        None
    }

    /// Does any work that the policy needs between training and its export.
    fn prepare_export(&mut self, _observer: &dyn Observer) -> Result<()> {
        Ok(())
    }
}
