//! The flags that set an environment up. They convert to [`EnvOptions`], which opens it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use simulator::internal::Setup;

use crate::environment::{DEFAULT_TIMEOUT, EnvOptions, TrainingSetup, TrustedCode};
use crate::key::{FreeOnResume, Operational};
use crate::tasks::TaskFlags;

const REAL_MACHINES: &str = "Real machines";

/// The flags that set an environment up.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Python environments")]
pub struct EnvFlags {
    /// The interpreter for gym: environments, and the only one that loads TorchScript [default for environments: the one that the policy was made with, or one with Gymnasium]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    #[arg(add = FreeOnResume, add = Operational)]
    python: Option<PathBuf>,
    /// An argument of a native or a Python environment, such as g=9.81 for Pendulum-v1; may be repeated
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Environment arguments", hide_short_help = true)]
    env_arg: Vec<String>,
    /// The Python file that gives an mjcf: environment its start, its reward and its end
    #[arg(long, value_name = "FILE.py", hide_short_help = true)]
    task: Option<String>,
    /// Count a wrapper as a part of the environment, though it changes observations or actions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', hide_short_help = true)]
    allow_wrapper: Vec<String>,
    /// How long a batch of steps may take before it counts as a hang
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT, hide_short_help = true)]
    #[arg(add = FreeOnResume, add = Operational)]
    env_timeout: f64,
    /// The time between two of the policy's actions [default: the environment's, or else unknown]
    #[arg(long, value_name = "SECONDS", help_heading = REAL_MACHINES, hide_short_help = true)]
    // A checkpoint records the period and guards it, and lets one that was unknown be stated.
    #[arg(add = FreeOnResume)]
    period: Option<f64>,
    /// Draw an argument of the environment, or a condition below such as action_delay, for each episode; may be repeated. none drops a policy's own ranges
    #[arg(long, alias = "randomise", value_name = "KEY=LOW..HIGH", help_heading = REAL_MACHINES, hide_short_help = true)]
    randomize: Vec<String>,
    /// The standard deviation of Gaussian noise, in each field's units: one for all, or one for each
    #[arg(long, value_name = "X,...", value_delimiter = ',', help_heading = REAL_MACHINES, hide_short_help = true)]
    observation_noise: Vec<f64>,
    /// An offset in the sensors, in each field's units: one for all, or one for each
    #[arg(long, value_name = "X,...", value_delimiter = ',', help_heading = REAL_MACHINES, hide_short_help = true)]
    #[arg(allow_hyphen_values = true)]
    observation_bias: Vec<f64>,
    /// Round each reading to a multiple of this, as an encoder does: one for all, or one for each
    #[arg(long, value_name = "X,...", value_delimiter = ',', help_heading = REAL_MACHINES, hide_short_help = true)]
    observation_resolution: Vec<f64>,
    /// The probability that a reading is lost, and the one before it is seen again
    #[arg(long, value_name = "P", help_heading = REAL_MACHINES, hide_short_help = true)]
    observation_dropout: Option<f64>,
    /// What continuous actions are multiplied by: one for all, or one for each
    #[arg(long, value_name = "X,...", value_delimiter = ',', help_heading = REAL_MACHINES, hide_short_help = true)]
    action_gain: Vec<f64>,
    /// The time constant with which the actuators follow continuous actions
    #[arg(long, value_name = "SECONDS", help_heading = REAL_MACHINES, hide_short_help = true)]
    action_lag: Option<f64>,
    /// The number of the environment's steps before an action takes effect
    #[arg(long, value_name = "N", help_heading = REAL_MACHINES, hide_short_help = true)]
    #[arg(value_parser = |text: &str| text.parse::<usize>().or(Err("give a whole number of steps, and not seconds")))]
    action_delay: Option<usize>,
    /// Hold each action for this many steps, which lengthens the control period
    #[arg(long, value_name = "N", help_heading = REAL_MACHINES, hide_short_help = true)]
    action_repeat: Option<usize>,
    /// Evaluate the policy on sampled actions, instead of its likeliest ones
    #[arg(long, value_name = "BOOL", help_heading = "Evaluation", hide_short_help = true)]
    pub sample_actions: Option<bool>,
    /// The research tasks have flags of their own.
    #[command(flatten)]
    #[serde(flatten)]
    pub tasks: TaskFlags,
    /// If these flags were read from settings, this is the code that the user has named. Otherwise all were typed.
    #[arg(skip)]
    #[serde(skip, default = "nothing_trusted")]
    trusted: Option<Box<TrustedCode>>,
    /// A run may ask for this many copies, which a batched simulator must know when it is made.
    #[arg(skip)]
    #[serde(skip)]
    pub copies: Option<usize>,
    /// A run has these from flags of its own.
    #[arg(skip)]
    #[serde(skip)]
    pub training: TrainingSetup,
}

fn nothing_trusted() -> Option<Box<TrustedCode>> {
    Some(Box::default())
}

impl EnvFlags {
    /// Converts the flags to the options that open an environment.
    pub fn options(&self) -> EnvOptions {
        let flags = self.clone();
        EnvOptions {
            python: flags.python,
            env_arg: flags.env_arg,
            allow_wrapper: flags.allow_wrapper,
            env_timeout: flags.env_timeout,
            period: flags.period,
            observation_noise: flags.observation_noise,
            action_delay: flags.action_delay,
            action_repeat: flags.action_repeat,
            task: flags.task,
            observation_bias: flags.observation_bias,
            observation_resolution: flags.observation_resolution,
            observation_dropout: flags.observation_dropout,
            action_gain: flags.action_gain,
            action_lag: flags.action_lag,
            randomize: flags.randomize,
            training: flags.training,
            sample_actions: flags.sample_actions,
            tasks: flags.tasks,
            trusted: flags.trusted.map(|trusted| *trusted),
            copies: flags.copies,
            remembered_python: None,
        }
    }

    /// Returns the flags that a policy file records.
    pub fn setup(&self) -> Setup {
        self.options().setup()
    }

    /// Says which code the user has named, for flags that were read from settings.
    pub fn trust(&mut self, code: TrustedCode) {
        self.trusted = Some(Box::new(code));
    }
}
