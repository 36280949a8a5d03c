//! Whole runs on the device, each of which must reach a return that the CPU is known to reach.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use policy_toolchain::Observer;
use serde::Serialize;

use super::{Check, TIME_LIMIT, options, request};
use crate::run::{self, Extras};

pub(super) struct Goal {
    pub name: &'static str,
    words: &'static str,
    min_return: f64,
}

/// The short form trains only to the first, whose policy also teaches the case of distillation.
pub(super) const GOALS: [Goal; 6] = [
    Goal { name: "PPO on CartPole", words: "env=CartPole-v1 steps=100000", min_return: 475.0 },
    Goal { name: "PPO on the lander", words: "preset=large-batch-lander", min_return: 200.0 },
    Goal { name: "PPO on the quadrotor", words: "preset=large-batch-quadrotor", min_return: 440.0 },
    Goal { name: "DQN on CartPole", words: "env=CartPole-v1 algo=dqn stop_at_return=300", min_return: 195.0 },
    Goal { name: "SAC on Pendulum", words: PENDULUM_SAC, min_return: -250.0 },
    Goal { name: "TD3 on Pendulum", words: PENDULUM_TD3, min_return: -250.0 },
];
const PENDULUM_SAC: &str = "env=Pendulum-v1 algo=sac steps=20000";
const PENDULUM_TD3: &str = "env=Pendulum-v1 algo=td3 steps=20000";

#[derive(Serialize)]
pub(super) struct Trained {
    pub name: &'static str,
    /// The quantized policy's mean return, on episodes that did not select it.
    pub mean_return: f64,
    pub min_return: f64,
    pub steps: u64,
    pub train_seconds: f64,
}

/// Ends training shortly before the check's time is up, which leaves enough to export the policy.
struct Deadline(std::time::Instant);

impl Observer for Deadline {
    fn should_end_training(&self) -> bool {
        self.0.elapsed() > TIME_LIMIT * 19 / 20
    }
}

/// Trains in a new folder within this one, and also returns the policy's file.
pub(super) fn train(check: &Check, goal: &Goal, folder: &Path) -> Result<(Trained, PathBuf)> {
    let &Goal { name, words, min_return } = goal;
    // The gate judges the quantizer and not the device, so its verdict is left out.
    let mut options = options(&format!("{words} force=true {}", check.on_device()));
    options.out = Some(folder.join(name));
    let deadline = Deadline(check.start);
    ensure!(!deadline.should_end_training(), "there was no time left for it");
    let outcome = run::train(check.registry, &request(None, &options, &Extras::default(), &deadline))?;
    ensure!(
        !deadline.should_end_training() || outcome.mean_return >= min_return,
        "the time ran out after {} steps",
        outcome.steps
    );
    let run::Outcome { mean_return, steps, train_seconds, policy, .. } = outcome;
    Ok((Trained { name, mean_return, min_return, steps, train_seconds }, policy))
}
