//! Whole runs on the device, each of which must reach a return that the CPU is known to reach.

use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::Observer;
use serde::Serialize;

use super::{Check, TIME_LIMIT, options, request};
use crate::run::{self, Extras};

pub(super) struct Goal {
    pub name: &'static str,
    words: &'static str,
    min_return: f64,
}

const GOALS: [Goal; 6] = [
    Goal { name: "PPO on CartPole", words: "env=CartPole-v1 steps=100000", min_return: 475.0 },
    Goal { name: "PPO on the lander", words: "preset=large-batch-lander", min_return: 200.0 },
    Goal { name: "PPO on the quadrotor", words: "preset=large-batch-quadrotor", min_return: 440.0 },
    Goal { name: "DQN on CartPole", words: "env=CartPole-v1 algo=dqn stop_at_return=400", min_return: 300.0 },
    Goal { name: "SAC on Pendulum", words: PENDULUM_SAC, min_return: -250.0 },
    Goal { name: "TD3 on Pendulum", words: PENDULUM_TD3, min_return: -250.0 },
];
const PENDULUM_SAC: &str = "env=Pendulum-v1 algo=sac steps=30000";
const PENDULUM_TD3: &str = "env=Pendulum-v1 algo=td3 steps=30000";

#[derive(Serialize)]
pub(super) struct Trained {
    pub name: &'static str,
    /// The quantized policy's mean return, on episodes that did not select it.
    pub mean_return: f64,
    pub min_return: f64,
    pub steps: u64,
    pub train_seconds: f64,
}

pub(super) fn goals(is_short: bool) -> &'static [Goal] {
    &GOALS[..if is_short { 1 } else { GOALS.len() }]
}

/// Ends training once the check has used this share of its time, which leaves the rest for its other parts.
struct Deadline(std::time::Instant);

impl Observer for Deadline {
    fn should_end_training(&self) -> bool {
        self.0.elapsed() > TIME_LIMIT * 3 / 4
    }
}

/// Trains in a new folder within this one, and also returns the policy's file.
pub(super) fn train(check: &Check, goal: &Goal, folder: &Path) -> Result<(Trained, PathBuf)> {
    let &Goal { name, words, min_return } = goal;
    let mut options = options(&format!("{words} {}", check.on_device()));
    options.out = Some(folder.join(name));
    let outcome =
        run::train(check.registry, &request(None, &options, &Extras::default(), &Deadline(check.start)))?;
    let run::Outcome { mean_return, steps, train_seconds, policy, .. } = outcome;
    Ok((Trained { name, mean_return, min_return, steps, train_seconds }, policy))
}
