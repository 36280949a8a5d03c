//! The options that set an environment up, and how they lie over those that a policy has stored.

use std::path::PathBuf;

use simulator::internal::{Condition, Conditions, Range, Setup};

use super::TrustedCode;
use crate::error::{Error, ErrorKind, Result};
use crate::tasks::{PLUGINS, TaskFlags, set_flag};

pub(crate) const DEFAULT_TIMEOUT: f64 = 30.0;
/// The options that set an environment up. Each has the name of its flag.
///
/// An option that is left out takes the value that the policy was made with, or else the environment's default.
///
/// ```
/// let mut options = policy_toolchain::EnvOptions::default();
/// options.env_arg.push("g=9.81".into());
/// options.action_delay = Some(1);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EnvOptions {
    /// This interpreter runs Python environments. Without it, a policy's is the one that it was made with on this machine.
    /// Failing that, one with Gymnasium is installed in the user's cache.
    pub python: Option<PathBuf>,
    /// The environment gets these arguments, each as `KEY=VALUE`, after any that the policy has stored.
    pub env_arg: Vec<String>,
    /// An `mjcf:` environment takes its start, its reward and its end from this Python file.
    pub task: Option<String>,
    /// The Python wrappers with these names count as a part of the environment.
    pub allow_wrapper: Vec<String>,
    /// A batch of Python steps that takes longer than this many seconds counts as a hang. The default is 30.
    pub env_timeout: f64,
    /// This many seconds pass between two of the policy's actions.
    pub period: Option<f64>,
    /// Gaussian noise with these standard deviations is added to observations. Give one for all fields, or one for each.
    pub observation_noise: Vec<f64>,
    /// An action takes effect after this many of the environment's steps.
    pub action_delay: Option<usize>,
    /// Each action is held for this many of the environment's steps.
    pub action_repeat: Option<usize>,
    /// These offsets are added to observations. Give one for all fields, or one for each.
    pub observation_bias: Vec<f64>,
    /// Observations are rounded to multiples of these. Give one for all fields, or one for each.
    pub observation_resolution: Vec<f64>,
    /// A reading is lost with this probability, and the one before it is seen again.
    pub observation_dropout: Option<f64>,
    /// Continuous actions are multiplied by these. Give one for all fields, or one for each.
    pub action_gain: Vec<f64>,
    /// Continuous actions pass through a first-order filter with this time constant, in seconds.
    pub action_lag: Option<f64>,
    /// These arguments and conditions are drawn for each episode. Each is `KEY=LOW..HIGH`, and `none` drops the stored ones.
    pub randomize: Vec<String>,
    /// If this is true, the policy samples its actions instead of taking its likeliest ones.
    pub sample_actions: Option<bool>,
    /// The research tasks have options of their own.
    #[doc(hidden)]
    pub tasks: TaskFlags,
    /// If the options were read from stored settings, this is the code that the user has named.
    /// Otherwise all that they name is trusted.
    pub(crate) trusted: Option<TrustedCode>,
    /// A batched simulator that can be made in any size gets this many copies.
    pub(crate) copies: Option<usize>,
    /// Only a run has these.
    pub(crate) training: TrainingSetup,
    /// The policy was made with this interpreter, which this user named then.
    pub(crate) remembered_python: Option<PathBuf>,
}

/// The part of an environment's setup that only a run can choose. Each field is that of the [`Setup`].
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct TrainingSetup {
    pub curriculum: Vec<String>,
    pub privileged: Vec<String>,
    pub reveal_privileged: bool,
}

impl Default for EnvOptions {
    fn default() -> Self {
        Self {
            python: None,
            env_arg: Vec::new(),
            allow_wrapper: Vec::new(),
            env_timeout: DEFAULT_TIMEOUT,
            period: None,
            observation_noise: Vec::new(),
            action_delay: None,
            action_repeat: None,
            task: None,
            observation_bias: Vec::new(),
            observation_resolution: Vec::new(),
            observation_dropout: None,
            action_gain: Vec::new(),
            action_lag: None,
            randomize: Vec::new(),
            training: TrainingSetup::default(),
            sample_actions: None,
            tasks: TaskFlags::default(),
            trusted: None,
            copies: None,
            remembered_python: None,
        }
    }
}

impl EnvOptions {
    /// Sets an option of a research task, by the name and the value that `--help` lists under that task's heading.
    /// A switch takes `true` or `false`.
    ///
    /// ```
    /// let mut options = policy_toolchain::EnvOptions::default();
    /// assert!(options.set_task_option("no_such_option", "1").is_err());
    /// ```
    pub fn set_task_option(&mut self, key: &str, value: &str) -> Result<()> {
        if set_flag(&mut self.tasks, key, value)? {
            return Ok(());
        }
        Err(Error::message(ErrorKind::InvalidInput, format!("no task has the option `{key}`")))
    }

    /// Returns the options that a policy file records.
    #[doc(hidden)]
    pub fn setup(&self) -> Setup {
        self.over(Setup::default())
    }

    /// Returns the code that these options and this id would name on a command line.
    #[doc(hidden)]
    pub fn named_code(&self, id: Option<&str>) -> TrustedCode {
        TrustedCode {
            env: id.map(str::to_owned),
            env_arg: self.env_arg.clone(),
            task: self.task.clone(),
            randomize: [&self.randomize[..], &self.training.curriculum].concat(),
            python: self.python.clone(),
        }
    }

    /// Lays the options that are given over a stored setup.
    pub(super) fn over(&self, mut setup: Setup) -> Setup {
        // A stored period includes the stored repeats.
        let stored_repeats = setup.conditions.action_repeat.unwrap_or(1);
        let stretch = self.action_repeat.unwrap_or(stored_repeats) as f64 / stored_repeats as f64;
        setup.period = self.period.or(setup.period.map(|period| period * stretch));
        let conditions = self.conditions();
        setup.conditions.overlay(&conditions);
        self.replace_ranges(&mut setup, &conditions);
        setup.task = self.task.clone().or(setup.task);
        setup.privileged.extend_from_slice(&self.training.privileged);
        setup.reveal_privileged |= self.training.reveal_privileged;
        setup.env_arg.extend_from_slice(&self.env_arg);
        setup.allow_wrapper.extend_from_slice(&self.allow_wrapper);
        setup.sample_actions = self.sample_actions.unwrap_or(setup.sample_actions);
        for plugin in PLUGINS {
            plugin.apply_flags(&self.tasks, &mut setup);
        }
        setup
    }

    fn conditions(&self) -> Conditions {
        Conditions {
            observation_noise: self.observation_noise.clone(),
            observation_bias: self.observation_bias.clone(),
            observation_resolution: self.observation_resolution.clone(),
            observation_dropout: self.observation_dropout,
            action_delay: self.action_delay,
            action_repeat: self.action_repeat,
            action_gain: self.action_gain.clone(),
            action_lag: self.action_lag,
        }
    }

    /// Returns the keys that these options give both a value and a range.
    pub(super) fn keys_set_and_drawn(&self) -> impl Iterator<Item = &str> {
        let keys = self.randomize.iter().chain(&self.training.curriculum).map(|range| Range::key_of(range));
        keys.filter(|key| {
            self.env_arg.iter().any(|own| Range::key_of(own) == *key)
                || matches!(Condition::of_key(key), Some((condition, None)) if !self.conditions().values(condition).is_empty())
        })
    }

    /// A stored range gives way to any value or range that these options have for its key.
    fn replace_ranges(&self, setup: &mut Setup, conditions: &Conditions) {
        let is_given = |stored: &String| {
            let given = self.env_arg.iter().chain(&self.randomize).chain(&self.training.curriculum);
            Range::is_replaced(stored, given, |condition| !conditions.values(condition).is_empty())
        };
        let drops_all = self.randomize.iter().any(|range| range == Range::NONE);
        setup.randomize.retain(|stored| !drops_all && !is_given(stored));
        setup.curriculum.retain(|stored| !is_given(stored));
        setup.randomize.extend(self.randomize.iter().filter(|range| *range != Range::NONE).cloned());
        setup.curriculum.extend_from_slice(&self.training.curriculum);
    }
}
