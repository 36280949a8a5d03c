//! The settings of a run as a whole, whatever its algorithm.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use policy_toolchain::internal::{TrainingSetup, check_is_plain};
use serde::{Deserialize, Serialize};

use crate::algorithms::BUILT_IN;
use crate::nn::{DeviceChoice, EngineChoice, EngineRequest};
use crate::settings::{
    DefinesNetwork, FreeOnResume, Operational, SettingError, Settings, count, ensure_setting, size,
};

const MAX_THREADS: usize = 1024;
const MAX_EVALUATION_EPISODES: usize = 10_000;

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_display_order = 0)]
pub(crate) struct RunSettings {
    /// An id that `trainer envs` lists, or one in Python: gym:FILE.py:ID
    #[arg(long, short, value_name = "ID", display_order = 0)]
    pub env: Option<String>,
    // The schema writes this flag's help, from the registry.
    #[arg(long, alias = "agent", value_name = "A", default_value = BUILT_IN[0].name, display_order = 0)]
    #[arg(hide_default_value = true, hide_possible_values = true, add = DefinesNetwork)]
    pub algo: String,
    /// The same seed gives the same policy
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count, display_order = 0)]
    pub seed: u64,
    /// Environment steps to train for [default: tuned for the environment]
    #[arg(long, value_name = "N", default_value_t = 1_000_000, hide_default_value = true, display_order = 0)]
    #[arg(aliases = ["timestep", "frames"], value_parser = count, add = FreeOnResume)]
    pub steps: u64,
    /// Stop early, once the mean return is clearly at least R
    #[arg(long, value_name = "R", allow_negative_numbers = true, display_order = 0, add = FreeOnResume)]
    pub stop_at_return: Option<f64>,
    /// What computes the networks: auto, torch or native
    #[arg(long, default_value = "auto", hide_possible_values = true, hide_short_help = true)]
    #[arg(add = FreeOnResume, add = Operational)]
    pub engine: EngineChoice,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto", add = FreeOnResume, add = Operational)]
    pub device: DeviceChoice,
    /// 0 uses every core. The result does not depend on it
    #[arg(long, value_name = "N", default_value_t = 0, add = FreeOnResume, add = Operational)]
    pub threads: usize,
    /// Seconds between checkpoints
    #[arg(long, value_name = "S", default_value_t = 10.0, hide_short_help = true)]
    #[arg(add = FreeOnResume, add = Operational)]
    pub checkpoint_seconds: f64,
    /// Starts the name of the run's folder, and of its policies' files if it has several [default: the environment's]
    #[arg(long, hide_short_help = true)]
    pub name: Option<String>,
    /// Fine-tune: start from the networks of this run's folder or checkpoint
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    pub init_from: Option<PathBuf>,
}

impl RunSettings {
    pub(crate) fn engine_request(&self) -> EngineRequest {
        EngineRequest { engine: self.engine, device: self.device }
    }
}

impl Settings for RunSettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.steps > 0, "steps", "must be at least 1");
        ensure_setting!(self.stop_at_return.is_none_or(f64::is_finite), "stop_at_return", "must be finite");
        ensure_setting!(self.threads <= MAX_THREADS, "threads", "must be at most {MAX_THREADS}");
        ensure_setting!(self.checkpoint_seconds >= 0.0, "checkpoint_seconds", "must not be negative");
        if let Some(name) = &self.name {
            check_is_plain(name).context(SettingError::new("name", "cannot name a file"))?;
        }
        Ok(())
    }
}

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Real machines")]
pub(crate) struct Transfer {
    /// Move an argument or a condition over the first three quarters of the run; may be repeated. Every score is at TO
    #[arg(long, value_name = "KEY=FROM..TO", hide_short_help = true)]
    pub curriculum: Vec<String>,
    /// Fields, or randomised keys, that only the critic reads
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', hide_short_help = true, add = DefinesNetwork)]
    pub privileged: Vec<String>,
    /// Train a teacher, which reads the privileged fields too. `trainer distill` makes a student of it that does not
    #[arg(long, hide_short_help = true, add = DefinesNetwork)]
    pub reveal_privileged: bool,
    /// Fields that wrap around. The policy takes their sines and cosines itself, so firmware passes the raw angles
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', hide_short_help = true, add = DefinesNetwork)]
    pub angle: Vec<String>,
    /// Take this times the squared change of each action off the training reward
    #[arg(long, value_name = "X", default_value_t = 0.0, hide_short_help = true)]
    pub jerk_penalty: f64,
}

impl Transfer {
    /// Returns the part that decides how the environment is opened.
    pub(crate) fn setup(&self) -> TrainingSetup {
        TrainingSetup {
            curriculum: self.curriculum.clone(),
            privileged: names(&self.privileged),
            reveal_privileged: self.reveal_privileged,
        }
    }

    pub(crate) fn angles(&self) -> Vec<String> {
        names(&self.angle)
    }
}

/// A config file may give several names as one text, as the flag does.
fn names(written: &[String]) -> Vec<String> {
    written.iter().flat_map(|text| text.split(',')).map(|name| name.trim().into()).collect()
}

impl Settings for Transfer {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            (0.0..f64::INFINITY).contains(&self.jerk_penalty),
            "jerk_penalty",
            "must be finite, and not negative"
        );
        Ok(())
    }
}

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(
    next_help_heading = "Logs and evaluation (from here on, `trainer presets ALGO-ENV` shows what replaces a default)"
)]
pub(crate) struct Monitoring {
    /// Rollouts between the log's rows; for an off-policy algorithm, hundreds of steps
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count, hide_short_help = true)]
    #[arg(add = FreeOnResume, add = Operational)]
    pub log_interval: u64,
    /// Also log for TensorBoard
    #[arg(long, hide_short_help = true, add = FreeOnResume, add = Operational)]
    pub tb: bool,
    /// Steps between evaluations
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = count, hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub evaluate_every: u64,
    /// The episodes in each evaluation
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = size, hide_short_help = true)]
    pub evaluation_episodes: usize,
    /// The episodes on which the exported policy is scored
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = size, hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub scored_episodes: usize,
    /// Which checkpoint becomes the policy
    #[arg(long, default_value = "last", hide_short_help = true, add = FreeOnResume)]
    pub export: Export,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Export {
    Last,
    Best,
}

impl Settings for Monitoring {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.log_interval > 0, "log_interval", "must be at least 1");
        ensure_setting!(self.evaluate_every > 0, "evaluate_every", "must be at least 1");
        for (key, episodes) in
            [("evaluation_episodes", self.evaluation_episodes), ("scored_episodes", self.scored_episodes)]
        {
            ensure_setting!(
                (1..=MAX_EVALUATION_EPISODES).contains(&episodes),
                key,
                "must be from 1 to {MAX_EVALUATION_EPISODES}"
            );
        }
        Ok(())
    }
}

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Tasks with shaped rewards")]
pub(crate) struct RewardShaping {
    /// The share of the run over which shaped rewards fade to nothing
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub shaping_horizon: f64,
}

impl Settings for RewardShaping {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            (0.0..=1.0).contains(&self.shaping_horizon),
            "shaping_horizon",
            "is a share of the run, and must be from 0 to 1"
        );
        Ok(())
    }
}
