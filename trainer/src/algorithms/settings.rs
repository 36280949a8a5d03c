//! The settings that several algorithms share.

use anyhow::Result;
use clap::ArgAction::Set;
use serde::{Deserialize, Serialize};
use simulator::Step;

use crate::nn::{DEFAULT_EPSILON, Optimizer};
use crate::settings::{DefinesNetwork, Schedule, Settings, ensure_setting, size};

const MAX_ENVS: usize = 65_536;
const MAX_NOISE_STEPS: usize = 1 << 22;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Learning")]
pub(crate) struct Learning {
    /// Copies of the environment that are stepped together
    #[arg(long, visible_alias = "n-actors", value_name = "N", default_value_t = 8, hide_short_help = true)]
    #[arg(value_parser = size)]
    pub envs: usize,
    /// The optimiser
    #[arg(long, default_value = "adam", hide_short_help = true)]
    pub optimizer: Optimizer,
    /// The optimiser's epsilon, which is added to the denominator of each step
    #[arg(long, value_name = "X", default_value_t = DEFAULT_EPSILON, hide_short_help = true)]
    pub optimizer_epsilon: f64,
    /// The optimiser's learning rate
    #[arg(long, visible_alias = "stepsize", value_name = "X", default_value_t = 1e-3)]
    #[arg(hide_short_help = true)]
    pub learning_rate: f64,
    /// How the learning rate changes: constant, falling to zero, or rising for a tenth of the run and then falling
    #[arg(long, default_value = "linear", hide_short_help = true)]
    pub learning_rate_schedule: Schedule,
    /// Clip each network's gradient to this norm; inf turns clipping off
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    pub max_gradient_norm: f64,
    /// Steps for which exploration noise is held before it is drawn again [default: 1, or with gSDE a rollout]
    #[arg(long, value_name = "N", value_parser = size, hide_short_help = true)]
    pub noise_steps: Option<usize>,
    /// The share of the first episodes that hold their noise for 4 to 32 steps, and so explore further. It is 0 by mid-run
    #[arg(long, value_name = "X", default_value_t = 0.0, hide_short_help = true)]
    pub held_noise_share: f64,
    /// The discount factor
    #[arg(long, value_name = "X", default_value_t = 0.99, hide_short_help = true)]
    pub gamma: f64,
    /// Normalise observations by their running mean and standard deviation, inside the exported policy too
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = true)]
    #[arg(hide_short_help = true, add = DefinesNetwork)]
    pub normalize_observations: bool,
    /// Let the networks act from -1 to 1, and stretch that to each action's bounds inside the exported policy
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = false)]
    #[arg(hide_short_help = true, add = DefinesNetwork)]
    pub scale_actions: bool,
    /// Learn from the sign of each reward. Logs and scores keep the reward itself
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = false, hide_short_help = true)]
    pub clip_rewards: bool,
    /// Learn as if each lost life of an Atari game ended it. Logs and scores are of whole games
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = false, hide_short_help = true)]
    pub episodic_life: bool,
}

impl Learning {
    /// Returns a step as it is learned from, with `clip_rewards` and `episodic_life` applied.
    pub(super) fn training_step(&self, mut step: Step) -> Step {
        step.terminated |= step.lost_life && self.episodic_life;
        if self.clip_rewards && step.reward != 0.0 {
            step.reward = step.reward.signum();
        }
        step
    }
}

impl Settings for Learning {
    fn validate(&self) -> Result<()> {
        ensure_setting!((1..=MAX_ENVS).contains(&self.envs), "envs", "must be from 1 to {MAX_ENVS}");
        ensure_setting!(self.optimizer_epsilon > 0.0, "optimizer_epsilon", "must be positive");
        ensure_setting!(self.max_gradient_norm > 0.0, "max_gradient_norm", "must be positive");
        ensure_setting!(
            self.noise_steps.is_none_or(|steps| (1..=MAX_NOISE_STEPS).contains(&steps)),
            "noise_steps",
            "must be from 1 to {MAX_NOISE_STEPS}"
        );
        ensure_setting!(
            self.learning_rate > 0.0 && self.learning_rate.is_finite(),
            "learning_rate",
            "must be positive and finite"
        );
        ensure_setting!(
            (0.0..=1.0).contains(&self.held_noise_share),
            "held_noise_share",
            "must be from 0 to 1"
        );
        ensure_setting!((0.0..=1.0).contains(&self.gamma), "gamma", "must be from 0 to 1");
        Ok(())
    }
}

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Algorithms that learn from minibatches")]
pub(crate) struct Minibatches {
    /// Samples for each gradient step
    #[arg(long, visible_alias = "minibatch-size", value_name = "N", default_value_t = 256)]
    #[arg(value_parser = size, hide_short_help = true)]
    pub batch_size: usize,
}

impl Settings for Minibatches {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.batch_size > 0, "batch_size", "must be at least 1");
        Ok(())
    }
}

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Algorithms with a critic")]
pub(crate) struct CriticRate {
    /// The critic's learning rate [default: --learning-rate]
    #[arg(long, value_name = "X", hide_short_help = true)]
    pub value_learning_rate: Option<f64>,
}

impl Settings for CriticRate {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            self.value_learning_rate.is_none_or(|rate| rate > 0.0 && rate.is_finite()),
            "value_learning_rate",
            "must be positive and finite"
        );
        Ok(())
    }
}
