//! Every setting of a run. Each field is at once a flag, a config key, its default and its help.

mod file;
mod idle;
pub(crate) mod keys;
mod layers;
pub(crate) mod presets;
mod schedule;
mod updates;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use policy_toolchain::Activation;
use policy_toolchain::internal::{EnvFlags, GateFlags, HistoryFlags, check_is_plain};
use serde::{Deserialize, Serialize};
use simulator::tasks::babyai::Dialogue;
use simulator::tasks::chemistry::World;

use crate::algorithms::{AlgorithmChoice, bc, distill, dqn, grader, off_policy, on_policy, ppo, sac, vpg};
use crate::engine::{
    Architecture, DEFAULT_EPSILON, DeviceChoice, EngineChoice, Memory, Optimizer, OptimizerSettings,
};
pub(crate) use idle::Idle;
pub(crate) use layers::{Layers, flags_given};
pub(crate) use schedule::Schedule;

const MAX_THREADS: usize = 1024;
const MAX_ENVS: usize = 65_536;
const MAX_EVALUATION_EPISODES: usize = 10_000;
const MAX_NOISE_STEPS: usize = 1 << 22;
const MAX_HIDDEN_LAYERS: usize = 16;
const MAX_WIDTH: usize = 4096;
const MAX_MEMORY: usize = 2048;

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_display_order = 0)]
pub(crate) struct Config {
    /// One that `trainer envs` lists, or a Python one such as gym:FILE.py:ID
    #[arg(long, short, value_name = "ID", display_order = 0)]
    pub env: Option<String>,
    /// ppo (the default), a2c, dqn, vpg, sac, bc, or grader (chemistry's)
    #[arg(long, value_name = "A", default_value = "ppo", hide_possible_values = true, display_order = 0)]
    #[arg(alias = "agent", hide_default_value = true)]
    pub algo: AlgorithmChoice,
    /// The same seed gives the same policy
    #[arg(long, value_name = "N", default_value_t = 1, display_order = 0)]
    #[arg(value_parser = count)]
    pub seed: u64,
    /// Environment steps to train for [default: tuned for the environment]
    #[arg(long, value_name = "N", default_value_t = 1_000_000, hide_default_value = true, display_order = 0)]
    #[arg(aliases = ["timestep", "frames"], value_parser = count)]
    pub steps: u64,
    /// Stop early, once the mean return is clearly at least R
    #[arg(long, value_name = "R", allow_negative_numbers = true, display_order = 0)]
    pub stop_at_return: Option<f64>,
    /// What computes the networks: auto, torch or native
    #[arg(long, default_value = "auto", hide_possible_values = true, hide_short_help = true)]
    pub engine: EngineChoice,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// 0 uses every core. The result does not depend on it
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub threads: usize,
    /// Seconds between checkpoints
    #[arg(long, value_name = "S", default_value_t = 10.0, hide_short_help = true)]
    pub checkpoint_seconds: f64,
    /// Starts the name of the run's folder, and of a sender's and a receiver's files [default: the environment's]
    #[arg(long, hide_short_help = true)]
    pub name: Option<String>,
    /// Fine-tune: start from the networks of this run's folder or checkpoint
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    pub init_from: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub setup: EnvFlags,
    /// Take this times the squared change of each action off the training reward
    #[arg(
        long,
        value_name = "X",
        default_value_t = 0.0,
        help_heading = "Real machines",
        hide_short_help = true
    )]
    pub jerk_penalty: f64,
    #[command(flatten)]
    #[serde(flatten)]
    pub history: HistoryFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub monitoring: Monitoring,
    #[command(flatten)]
    #[serde(flatten)]
    pub learning: Learning,
    #[command(flatten)]
    #[serde(flatten)]
    pub minibatches: Minibatches,
    #[command(flatten)]
    #[serde(flatten)]
    pub on_policy: on_policy::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub ppo: ppo::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub vpg: vpg::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub off_policy: off_policy::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub dqn: dqn::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub sac: sac::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub bc: bc::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub distill: distill::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub grader: grader::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub trials: crate::chemistry::Trials,
    #[command(flatten)]
    #[serde(flatten)]
    pub overcooked: crate::overcooked::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub gate: GateFlags,
}

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(
    next_help_heading = "Logs and evaluation (from here on, `trainer presets ALGO-ENV` shows what replaces a default)"
)]
pub(crate) struct Monitoring {
    /// Rollouts between the log's rows; for DQN and SAC, hundreds of steps
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count, hide_short_help = true)]
    pub log_interval: u64,
    /// Also log for TensorBoard
    #[arg(long, hide_short_help = true)]
    pub tb: bool,
    /// Steps between evaluations
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = count, hide_short_help = true)]
    pub evaluate_every: u64,
    /// The episodes in each evaluation
    #[arg(long, value_name = "N", default_value_t = 10, hide_short_help = true)]
    #[arg(value_parser = size)]
    pub evaluation_episodes: usize,
    /// The episodes on which the exported policy is scored
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = size, hide_short_help = true)]
    pub scored_episodes: usize,
    /// Which checkpoint becomes the policy
    #[arg(long, default_value = "last", hide_short_help = true)]
    pub export: Export,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Export {
    Last,
    Best,
}

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Every algorithm but A2C and VPG")]
pub(crate) struct Minibatches {
    /// Samples for each gradient step
    #[arg(
        long,
        visible_alias = "minibatch-size",
        value_name = "N",
        default_value_t = 256,
        hide_short_help = true
    )]
    #[arg(value_parser = size)]
    pub batch_size: usize,
}

#[derive(Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Learning")]
pub(crate) struct Learning {
    /// The convolutions that read a picture. auto is nature, or microrts for a small one, or mlp for none
    #[arg(long, default_value = "auto", hide_short_help = true)]
    pub network: Architecture,
    /// Blind the first convolution to an even background, and multiply what is left by this
    #[arg(long, value_name = "X", hide_short_help = true)]
    pub contrast: Option<f64>,
    /// The width of each hidden layer, after any convolutions
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        default_value = "64,64",
        hide_short_help = true
    )]
    #[arg(value_parser = size)]
    pub hidden: Vec<usize>,
    /// For PPO, A2C and distillation, a recurrent layer after the first hidden one
    #[arg(long, default_value = "none", hide_short_help = true)]
    pub memory: Memory,
    /// Its width
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = size, hide_short_help = true)]
    pub memory_size: usize,
    /// The function after each hidden layer
    #[arg(long, default_value = "relu", hide_short_help = true)]
    pub activation: HiddenActivation,
    /// Copies of the environment that are stepped together
    #[arg(long, visible_alias = "n-actors", value_name = "N", default_value_t = 8, hide_short_help = true)]
    #[arg(value_parser = size)]
    pub envs: usize,
    /// The rule for each gradient step
    #[arg(long, default_value = "adam", hide_short_help = true)]
    pub optimizer: Optimizer,
    /// What it adds to the gradient's running size before dividing by it
    #[arg(long, value_name = "X", default_value_t = DEFAULT_EPSILON, hide_short_help = true)]
    pub optimizer_epsilon: f64,
    /// Its step size
    #[arg(
        long,
        visible_alias = "stepsize",
        value_name = "X",
        default_value_t = 1e-3,
        hide_short_help = true
    )]
    pub learning_rate: f64,
    /// How that changes over the run
    #[arg(long, default_value = "linear", hide_short_help = true)]
    pub learning_rate_schedule: Schedule,
    /// Each network's gradient is shrunk to this norm; inf leaves it alone
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub max_gradient_norm: f64,
    /// Steps for which exploration keeps its random numbers [default: 1, or with gSDE a rollout]
    #[arg(long, value_name = "N", hide_short_help = true)]
    #[arg(value_parser = size)]
    pub noise_steps: Option<usize>,
    /// The discount for each step
    #[arg(long, value_name = "X", default_value_t = 0.99, hide_short_help = true)]
    pub gamma: f64,
    /// Scale observations by their running mean and deviation, inside the exported policy too
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true, hide_short_help = true)]
    pub normalize_observations: bool,
    /// Learn from the sign of each reward. Logs and scores keep the reward itself
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = false, hide_short_help = true)]
    pub clip_rewards: bool,
    /// Learn as if each lost life of an Atari game ended it. Logs and scores are of whole games
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = false, hide_short_help = true)]
    pub episodic_life: bool,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HiddenActivation {
    Relu,
    Tanh,
    LeakyRelu,
}

/// The slope of a leaky ReLU below zero.
pub(crate) const LEAKY_RELU_SLOPE: f32 = 0.2;

impl From<HiddenActivation> for Activation {
    fn from(activation: HiddenActivation) -> Self {
        match activation {
            HiddenActivation::Relu => Self::Relu,
            HiddenActivation::Tanh => Self::Tanh,
            HiddenActivation::LeakyRelu => Self::LeakyRelu(LEAKY_RELU_SLOPE),
        }
    }
}

/// People write a count as 1e6 or 1_000_000.
pub(crate) fn count(text: &str) -> Result<u64> {
    let digits = text.replace('_', "");
    let number: f64 = digits.parse()?;
    ensure!(number.fract() == 0.0 && number >= 0.0, "it must be a whole number, and not negative");
    // A float would round a large seed.
    let whole = digits.parse().unwrap_or(number as u64);
    ensure!(i64::try_from(whole).is_ok(), "it must be at most {}", i64::MAX);
    Ok(whole)
}

pub(crate) fn size(text: &str) -> Result<usize> {
    Ok(count(text)?.try_into()?)
}

/// A choice as it is typed.
pub(crate) fn name_of(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is hidden").get_name().to_owned()
}

impl Config {
    fn validate(&self) -> Result<()> {
        let Learning { hidden, envs, learning_rate, gamma, .. } = &self.learning;
        ensure!(self.steps > 0, "`steps` must be at least 1");
        ensure!(self.stop_at_return.is_none_or(f64::is_finite), "`stop_at_return` must be finite");
        ensure!(self.threads <= MAX_THREADS, "`threads` must be at most {MAX_THREADS}");
        ensure!(self.checkpoint_seconds >= 0.0, "`checkpoint_seconds` must not be negative");
        ensure!(
            (0.0..f64::INFINITY).contains(&self.jerk_penalty),
            "`jerk_penalty` must be finite, and not negative"
        );
        ensure!(self.monitoring.log_interval > 0, "`log_interval` must be at least 1");
        ensure!(self.monitoring.evaluate_every > 0, "`evaluate_every` must be at least 1");
        let Monitoring { evaluation_episodes, scored_episodes, .. } = self.monitoring;
        for (key, episodes) in
            [("evaluation_episodes", evaluation_episodes), ("scored_episodes", scored_episodes)]
        {
            ensure!(
                (1..=MAX_EVALUATION_EPISODES).contains(&episodes),
                "`{key}` must be from 1 to {MAX_EVALUATION_EPISODES}"
            );
        }
        ensure!(
            hidden.len() <= MAX_HIDDEN_LAYERS && hidden.iter().all(|width| (1..=MAX_WIDTH).contains(width)),
            "`hidden` must list at most {MAX_HIDDEN_LAYERS} widths, each from 1 to {MAX_WIDTH}"
        );
        ensure!((1..=MAX_ENVS).contains(envs), "`envs` must be from 1 to {MAX_ENVS}");
        ensure!(
            self.learning.contrast.is_none_or(|gain| gain > 0.0 && gain.is_finite()),
            "`contrast` must be positive and finite"
        );
        ensure!(self.minibatches.batch_size > 0, "`batch_size` must be at least 1");
        ensure!(self.learning.optimizer_epsilon > 0.0, "`optimizer_epsilon` must be positive");
        ensure!(self.learning.max_gradient_norm > 0.0, "`max_gradient_norm` must be positive");
        ensure!(
            self.learning.noise_steps.is_none_or(|steps| (1..=MAX_NOISE_STEPS).contains(&steps)),
            "`noise_steps` must be from 1 to {MAX_NOISE_STEPS}"
        );
        ensure!(
            *learning_rate > 0.0 && learning_rate.is_finite(),
            "`learning_rate` must be positive and finite"
        );
        ensure!((0.0..=1.0).contains(gamma), "`gamma` must be from 0 to 1");
        ensure!(self.gate.max_loss.is_none_or(|loss| loss >= 0.0), "`max_loss` must not be negative");
        ensure!(
            (1..=MAX_MEMORY).contains(&self.learning.memory_size),
            "`memory_size` must be from 1 to {MAX_MEMORY}"
        );
        ensure!(
            self.learning.memory == Memory::None
                || [AlgorithmChoice::Ppo, AlgorithmChoice::A2c, AlgorithmChoice::Distill]
                    .contains(&self.algo),
            "`memory` is for ppo, a2c and distill: the other algorithms can have an `observation_history`"
        );
        self.name.iter().try_for_each(|name| check_is_plain(name).context("`name` cannot name a file"))?;
        self.overcooked.validate()?;
        crate::babyai::validate(self)?;
        match self.algo {
            AlgorithmChoice::Bc | AlgorithmChoice::Distill => Ok(()),
            AlgorithmChoice::Grader => self.grader.validate(),
            AlgorithmChoice::Ppo => self.on_policy.validate(*envs).and(self.ppo.validate()),
            AlgorithmChoice::A2c => self.on_policy.validate(*envs),
            AlgorithmChoice::Dqn => self.off_policy.validate().and(self.dqn.validate()),
            AlgorithmChoice::Vpg => self.on_policy.validate(*envs).and(self.vpg.validate()),
            AlgorithmChoice::Sac => self.off_policy.validate().and(self.sac.validate()),
        }
    }

    /// The level and the protocol, if the run trains a sender and a receiver.
    pub(crate) fn dialogue(&self) -> Option<Dialogue> {
        Dialogue::named(self.env.as_deref()?, self.setup.setup().tasks.babyai.protocol)
    }

    /// That of a run on Chemistry.
    pub(crate) fn world(&self) -> World {
        self.setup.setup().tasks.chemistry.world.unwrap_or_default()
    }

    /// The share of the run that `steps` are.
    pub(crate) fn progress(&self, steps: u64) -> f64 {
        steps as f64 / self.steps as f64
    }

    pub(crate) fn optimizer(&self, progress: f64) -> OptimizerSettings {
        let learning = &self.learning;
        OptimizerSettings {
            optimizer: learning.optimizer,
            learning_rate: learning.learning_rate_schedule.at(learning.learning_rate, progress),
            epsilon: learning.optimizer_epsilon,
            max_norm: learning.max_gradient_norm as f32,
        }
    }

    /// From `KEY=VALUE` words, with no environment's tuned values.
    #[cfg(test)]
    pub(crate) fn of(spec: &simulator::Spec, settings: &str) -> Self {
        let mut layers = Layers::new(Some("ppo"), None).unwrap();
        settings.split_whitespace().for_each(|setting| layers.add_setting(setting).unwrap());
        layers.resolve(spec).unwrap()
    }
}
