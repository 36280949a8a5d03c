use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use simulator::internal::{Conditions, Interpreter, Setup, Task};

use crate::file::PolicyFile;

const LONGEST_TIMEOUT: f64 = 1e6;

/// The flags that set an environment up.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Python environments")]
pub struct EnvFlags {
    /// The interpreter for gym: environments [default: one of our own, with Gymnasium]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    python: Option<PathBuf>,
    /// A keyword argument for the environment; may be repeated
    #[arg(long, value_name = "KEY=VALUE", hide_short_help = true)]
    env_arg: Vec<String>,
    /// Count a wrapper as a part of the machine, though it changes observations or actions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', hide_short_help = true)]
    allow_wrapper: Vec<String>,
    /// How long a batch of steps may take before it counts as a hang
    #[arg(long, value_name = "SECONDS", default_value_t = 30.0, hide_short_help = true)]
    env_timeout: f64,
    /// The deviation of Gaussian noise, in each field's units: one for all, or one for each
    #[arg(long, value_name = "X,...", value_delimiter = ',', help_heading = REAL_MACHINES, hide_short_help = true)]
    observation_noise: Vec<f64>,
    /// The environment's steps before an action takes effect
    #[arg(long, value_name = "N", help_heading = REAL_MACHINES, hide_short_help = true)]
    action_delay: Option<usize>,
    /// Hold each action for this many steps, which lengthens the control period
    #[arg(long, value_name = "N", help_heading = REAL_MACHINES, hide_short_help = true)]
    action_repeat: Option<usize>,
    /// Judge the policy on actions that it draws, and not on its likeliest ones
    #[arg(long, value_name = "BOOL", help_heading = "Evaluation", hide_short_help = true)]
    sample_actions: Option<bool>,
}

const REAL_MACHINES: &str = "Real machines";

impl EnvFlags {
    /// The flags that a policy file records.
    pub fn setup(&self) -> Setup {
        self.over(Setup::default())
    }

    fn over(&self, stored: Setup) -> Setup {
        let Conditions { observation_noise, action_delay, action_repeat } = stored.conditions;
        let given = !self.observation_noise.is_empty();
        Setup {
            // Of two arguments with one key, the later wins.
            env_arg: [&stored.env_arg[..], &self.env_arg].concat(),
            allow_wrapper: [&stored.allow_wrapper[..], &self.allow_wrapper].concat(),
            conditions: Conditions {
                observation_noise: if given { self.observation_noise.clone() } else { observation_noise },
                action_delay: self.action_delay.or(action_delay),
                action_repeat: self.action_repeat.or(action_repeat),
            },
            sample_actions: self.sample_actions.unwrap_or(stored.sample_actions),
        }
    }

    /// The environment with this id.
    pub fn open(&self, id: &str) -> Result<Task<'static>> {
        self.open_with(id, self.setup())
    }

    fn open_with(&self, id: &str, setup: Setup) -> Result<Task<'static>> {
        ensure!(
            (0.001..=LONGEST_TIMEOUT).contains(&self.env_timeout),
            "`env_timeout` must be from 0.001 to {LONGEST_TIMEOUT}"
        );
        let interpreter =
            Interpreter { python: self.python.clone(), timeout: Duration::from_secs_f64(self.env_timeout) };
        Ok(Task::open(id, setup, &interpreter)?)
    }

    /// The environment with this id, or else the policy's own, once it is known to fit. Where no flag
    /// says otherwise, it is set up as when the policy was made.
    pub fn open_for(&self, file: &PolicyFile, id: Option<&str>) -> Result<Task<'static>> {
        let (spec, mut stored) = (file.spec(), file.setup()?);
        let id = id.unwrap_or(&spec.id);
        ensure!(!id.is_empty(), "the policy names no environment: pass --env");
        if id != spec.id {
            stored = Setup { env_arg: Vec::new(), allow_wrapper: Vec::new(), ..stored };
        }
        let task = self.open_with(id, self.over(stored))?;
        let misfit = || format!("the policy does not fit {id}");
        file.check_picture(task.spec()).with_context(misfit)?;
        spec.check_interface(task.spec()).with_context(misfit)?;
        Ok(task)
    }
}
