//! All that an algorithm is told of its run.

use std::sync::Arc;

use policy_toolchain::Observer;
use rand_pcg::Pcg64;
use simulator::Spec;
use simulator::internal::Setup;

use super::on_policy::OnPolicyHooks;
use super::{CriticRate, Learning};
use crate::nn::{Engine, EngineRequest, ModelBuilder, OptimizerSettings};
use crate::settings::{Settings, Values};

/// The settings that all algorithms have, and those that this one's entry lists.
#[derive(Clone)]
pub(crate) struct AlgorithmConfig {
    /// The environment steps that the run is to take.
    pub total_steps: u64,
    pub learning: Learning,
    pub models: ModelBuilder,
    pub own: Values,
    /// Whether the networks start from another run's.
    pub is_fine_tuning: bool,
    /// Whether the run is measured in episodes, so that an iteration must end when an episode does.
    pub counts_episodes: bool,
    pub hooks: Option<Arc<dyn OnPolicyHooks>>,
}

impl AlgorithmConfig {
    /// Returns one of the groups that the algorithm's entry lists.
    pub(crate) fn settings<T: Settings>(&self) -> &T {
        self.own.get()
    }

    /// Returns the share of the run that `steps` are.
    pub(crate) fn progress(&self, steps: u64) -> f64 {
        steps as f64 / self.total_steps as f64
    }

    /// Returns the critic's own learning rate, if it has one.
    pub(crate) fn value_learning_rate(&self) -> Option<f64> {
        self.own.find::<CriticRate>()?.value_learning_rate
    }

    /// Returns the optimiser's settings once `steps` are done, with the learning rate's schedule applied.
    pub(crate) fn optimizer(&self, steps: u64) -> OptimizerSettings {
        let learning = &self.learning;
        OptimizerSettings {
            optimizer: learning.optimizer,
            learning_rate: learning.learning_rate_schedule.at(learning.learning_rate, self.progress(steps)),
            epsilon: learning.optimizer_epsilon,
            max_norm: learning.max_gradient_norm as f32,
        }
    }
}

/// What an algorithm is built from.
pub(crate) struct Context<'a> {
    pub config: AlgorithmConfig,
    /// The environment as the networks see it.
    pub spec: &'a Spec,
    /// The options that the environment was opened with.
    pub setup: Setup,
    pub engine: Engine,
    /// What the user asked for, by which any further network chooses its engine.
    pub engine_request: EngineRequest,
    /// All of the algorithm's randomness comes from this.
    pub rng: Pcg64,
    pub observer: &'a dyn Observer,
}

#[cfg(test)]
impl<'a> Context<'a> {
    /// Parses `KEY=VALUE` words. No preset applies, and the run has a million steps.
    pub(crate) fn for_test(
        entry: &super::AlgorithmEntry,
        spec: &'a Spec,
        engine: Engine,
        words: &str,
    ) -> Self {
        use crate::nn::{DeviceChoice, EngineChoice, NetworkSettings};
        use crate::settings::Group;

        let groups = [&[Group::of::<NetworkSettings>(), Group::of::<Learning>()], entry.settings].concat();
        let values = Values::from_words(&groups, words);
        let config = AlgorithmConfig {
            total_steps: 1_000_000,
            learning: values.get::<Learning>().clone(),
            models: ModelBuilder::for_test(spec, values.get()),
            own: values.only(entry.settings),
            is_fine_tuning: false,
            counts_episodes: false,
            hooks: None,
        };
        Self {
            config,
            spec,
            setup: Setup::default(),
            engine,
            engine_request: EngineRequest { engine: EngineChoice::Auto, device: DeviceChoice::Cpu },
            rng: rand::SeedableRng::seed_from_u64(1),
            observer: &policy_toolchain::Silent,
        }
    }
}
