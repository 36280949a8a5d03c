//! What the trainer knows of an algorithm before it starts one.

use anyhow::Result;
use simulator::{Field, Spec};

use super::{Algorithm, AlgorithmConfig, Context, Minibatches};
use crate::settings::{Group, IdleSettings, Values};

/// Settings that are whole numbers, by their keys.
pub(crate) type Counts = Vec<(&'static str, u64)>;

/// An algorithm's line in the registry. Most fields come from its family, as in `..on_policy::FAMILY`.
pub(crate) struct AlgorithmEntry {
    /// The value of `--algo`.
    pub name: &'static str,
    /// TOML tables: `NAME` holds its defaults, `NAME-pixels` those for convolutions, and `NAME-ENV` tuned values.
    pub presets: &'static str,
    /// The settings that it has, beyond those that all algorithms have.
    pub settings: &'static [Group],
    pub build: fn(Context) -> Result<Box<dyn Algorithm>>,
    /// Returns what the algorithm needs, in words, if an environment with this spec does not offer it.
    pub unmet_need: fn(&Spec) -> Option<&'static str>,
    /// Whether its networks can have convolutions for this spec's actions.
    pub can_convolve: fn(&Spec) -> bool,
    /// Checks what no one group of settings can check alone.
    pub validate: fn(&AlgorithmConfig) -> Result<()>,
    /// Records its settings that have no effect on this run.
    pub find_idle: fn(&AlgorithmConfig, &Spec, &mut IdleSettings),
    /// Returns how often it updates its policy, if that is counted in steps.
    pub update_schedule: fn(&AlgorithmConfig) -> Option<UpdateSchedule>,
    /// Returns the defaults that follow a run's length, in an environment that has no tuned values.
    pub counts_for_run: fn(RunSize) -> Counts,
    /// Returns the defaults that change when a batched simulator has more copies than these settings were made for.
    /// It is given the copies, and the usual steps.
    pub counts_for_copies: fn(&Values, u64, u64) -> Counts,
    /// Returns how many samples one gradient step takes.
    pub batch_size: fn(&AlgorithmConfig) -> usize,
    /// Whether these settings call for libtorch, even with a small policy.
    pub needs_torch: fn(&AlgorithmConfig) -> bool,
    /// Returns the name of its learning curve in a shared log, if that is not the algorithm's name.
    pub curve_label: fn(&AlgorithmConfig) -> Option<String>,
    pub supports_memory: bool,
    /// Whether it has a critic apart from its policy, which then reads any privileged fields.
    pub has_critic: bool,
    /// Whether it can train a task's own network: see [`OnPolicyHooks`](super::on_policy::OnPolicyHooks).
    pub supports_hooks: bool,
    pub learns_from_reward: bool,
    /// Whether, on the torch engine, one half of the copies can step while the network acts for the other.
    pub acts_in_halves: bool,
    /// Whether `--algo` alone can start it, so that the help and the errors may suggest it.
    pub is_suggested: bool,
}

/// The length of a run, with what has been chosen of its rollouts.
pub(crate) struct RunSize {
    pub steps: u64,
    pub envs: Option<u64>,
    pub rollout_steps: Option<u64>,
}

/// How often an algorithm's policy changes.
pub(crate) struct UpdateSchedule {
    /// The environment steps before the first update.
    pub warmup: u64,
    /// The environment steps from one update to the next.
    pub interval: u64,
    /// Whether fewer `envs` would shorten the interval in proportion.
    pub grows_with_envs: bool,
    /// Names the settings that decide the interval.
    pub cause: String,
}

impl AlgorithmEntry {
    /// The base for an algorithm of neither family. It must replace the first four fields.
    pub(crate) const BASE: Self = Self {
        name: "",
        presets: "",
        settings: &[],
        build: |_| anyhow::bail!("the algorithm's entry has no `build`"),
        unmet_need: |spec| {
            let discrete = spec.actions.iter().filter(|field| is_discrete(field)).count();
            (discrete > 0 && discrete < spec.actions.len())
                .then_some("actions that are all discrete or all continuous")
        },
        can_convolve: |_| true,
        validate: |_| Ok(()),
        find_idle: |_, _, _| {},
        update_schedule: |_| None,
        counts_for_run: |_| Vec::new(),
        counts_for_copies: |_, _, _| Vec::new(),
        batch_size: |config| config.own.find::<Minibatches>().map_or(1, |minibatches| minibatches.batch_size),
        needs_torch: |_| false,
        curve_label: |_| None,
        supports_memory: false,
        has_critic: false,
        supports_hooks: false,
        learns_from_reward: true,
        acts_in_halves: false,
        is_suggested: true,
    };
}

pub(super) fn is_discrete(field: &Field) -> bool {
    field.domain.choices().is_some()
}

pub(super) fn has_discrete_actions(spec: &Spec) -> bool {
    spec.actions.iter().all(is_discrete)
}
