//! Where a task adds to the settings, and changes how they are resolved.

use std::sync::Arc;

use anyhow::Result;
use simulator::Spec;

use super::Config;
use crate::algorithms::AlgorithmEntry;
use crate::algorithms::on_policy::OnPolicyHooks;
use crate::nn::Architecture;
use crate::settings::{Group, IdleSettings};

/// What a task tells the config. An ordinary environment needs none of this.
pub(crate) trait TaskConfig: Sync {
    /// Returns the name under which the preset `ALGO-NAME` holds the task's tuned values.
    fn name(&self) -> &'static str;

    /// Whether this environment is one of the task's.
    fn owns(&self, spec: &Spec) -> bool;

    /// Returns the task's presets, as TOML tables.
    fn presets(&self) -> &'static str;

    /// Returns the task's own settings.
    fn settings(&self) -> &'static [TaskGroup] {
        &[]
    }

    /// Returns the algorithms that only this task can use.
    fn algorithms(&self) -> &'static [&'static AlgorithmEntry] {
        &[]
    }

    /// Returns the values that the task adds to `--network`.
    fn architectures(&self) -> &'static [Architecture] {
        &[]
    }

    /// Returns the algorithm for the task's environments when the user names none.
    fn default_algorithm(&self) -> Option<&'static str> {
        None
    }

    /// Returns what `--network auto` comes to for one of the task's environments.
    fn default_architecture(&self, _spec: &Spec) -> Option<&'static Architecture> {
        None
    }

    /// Returns what this algorithm needs, in words, if the task rules it out.
    fn unmet_need(&self, _algorithm: &AlgorithmEntry) -> Option<&'static str> {
        None
    }

    /// Checks a config for one of the task's environments, spells out its defaults, and sets its [`Overrides`].
    fn complete(&self, _config: &mut Config, _spec: &Spec) -> Result<()> {
        Ok(())
    }

    /// Fails if a config for some other environment sets this task's keys.
    fn check_unused(&self, _config: &Config, _spec: &Spec) -> Result<()> {
        Ok(())
    }

    /// Records the settings that have no effect because of this task. It is called for every run.
    fn find_idle(&self, _config: &Config, _idle: &mut IdleSettings) {}
}

/// A group of a task's settings.
pub(crate) struct TaskGroup {
    pub group: Group,
    /// The algorithms to which it applies, unless that is all of them.
    pub algorithms: Option<&'static [&'static str]>,
}

/// What a task has changed about a run, beyond its keys.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub episode_budget: Option<EpisodeBudget>,
    /// Whether `steps` only follows from that budget, and was nobody's choice.
    pub has_derived_steps: bool,
    /// Whether the environment's shaped rewards follow `shaping_horizon`.
    pub has_shaped_rewards: bool,
    pub on_policy: Option<Arc<dyn OnPolicyHooks>>,
}

/// The length of a run that is counted in episodes, and not in steps.
#[derive(Clone, Copy)]
pub(crate) struct EpisodeBudget {
    pub episodes: u64,
    /// The episodes between evaluations.
    pub evaluate_every: u64,
}
