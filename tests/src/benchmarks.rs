//! Defines the benchmark runs that are short enough for two cores, and scores them.

use std::time::Duration;

use anyhow::Result;
use policy_toolchain::Score;
use policy_toolchain::internal::{Agent, play_all};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::Deserialize;
use simulator::Field;
use simulator::internal::{Interpreter, Setup, Task};

use crate::Workshop;

/// Scoring starts at this seed. No run trains on these episodes or selects a policy by them.
pub const FIRST_SEED: u64 = 1_000_000;

/// A trial is one training run with seed 1, followed by an evaluation.
pub struct Trial {
    /// The id of the environment.
    pub env: &'static str,
    /// Extra flags for `trainer`. If there are none, the run uses the tuned settings.
    pub flags: &'static str,
    /// The number of episodes on which the quantized policy is scored.
    pub episodes: u64,
}

/// Each of these trials must reach the mean return beside it.
pub const GOALS: [(Trial, f64); 4] = [
    (Trial { env: "BipedalWalker-v3", flags: "", episodes: 100 }, 300.0),
    (Trial { env: "HopperBulletEnv-v0", flags: "", episodes: 100 }, 2000.0),
    (Trial { env: "Hopper-v5", flags: "--preset mujoco --gate-steps 100000", episodes: 100 }, 2000.0),
    (Trial { env: "PongNoFrameskip-v4", flags: "--preset short-atari", episodes: 20 }, -15.0),
];

/// Summarises the returns of some episodes.
#[derive(Deserialize, Debug)]
pub struct Returns {
    episodes: usize,
    /// The mean of the returns.
    pub mean_return: f64,
    /// The standard deviation of the returns.
    pub std_return: f64,
}

impl Trial {
    /// This Procgen trial is compared with random play.
    pub const PROCGEN: Self =
        Self { env: "procgen-starpilot-easy", flags: "--preset short-procgen", episodes: 200 };
    /// These microRTS trials train with action masks and without them.
    pub const MINING: [Self; 2] = [
        Self { env: "MicrortsMining-v1", flags: "--steps 100000", episodes: 100 },
        Self { env: "MicrortsMining-v1-NoMask", flags: "--steps 100000", episodes: 100 },
    ];

    /// Trains a policy, and returns the score of its quantized file.
    pub fn run(&self) -> Returns {
        let (workshop, Self { env, flags, episodes }) = (Workshop::default(), self);
        let outcome = workshop.json(&format!("trainer --env {env} {flags} --scored-episodes 1 --out run"));
        let score =
            workshop.json(&format!("policy eval run/model.policy --episodes {episodes} --seed {FIRST_SEED}"));
        eprintln!("{env}: {outcome}\n{score}");
        assert!(!flags.is_empty() || outcome["gate"] == "passed", "the default gate must settle {env}");
        serde_json::from_value(score).unwrap()
    }
}

impl Returns {
    /// Returns whether this mean exceeds the other by more than three standard errors of the difference.
    pub fn is_clearly_above(&self, other: &Self) -> bool {
        let variance = |returns: &Self| returns.std_return.powi(2) / returns.episodes as f64;
        self.mean_return - other.mean_return > 3.0 * (variance(self) + variance(other)).sqrt()
    }
}

/// Opens a task, and installs its simulator if need be.
pub fn open(env: &str) -> Task<'static> {
    Task::open(
        env,
        Setup::default(),
        &Interpreter { timeout: Duration::from_secs(30), ..Interpreter::default() },
        &drop,
    )
    .unwrap()
}

/// Scores random play on the trial's evaluation episodes.
pub fn random_return(trial: &Trial) -> Returns {
    let Score { episodes, mean_return, std_return, .. } = random_score(&open(trial.env), trial.episodes);
    Returns { episodes, mean_return, std_return }
}

/// Scores actions that are drawn uniformly from their spaces.
pub fn random_score(task: &Task, episodes: u64) -> Score {
    #[derive(Clone)]
    struct Dice<'a>(Pcg64, &'a [Field]);
    impl Agent for Dice<'_> {
        fn reset(&mut self, seed: u64) -> Result<()> {
            self.0 = Pcg64::seed_from_u64(seed);
            Ok(())
        }

        fn act(&mut self, _: &[f32], _: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
            action
                .iter_mut()
                .zip(self.1)
                .for_each(|(value, field)| *value = field.domain.sample(&mut self.0));
            Ok(())
        }
    }
    let dice = Dice(Pcg64::seed_from_u64(0), &task.spec().actions);
    Score::new(&play_all(task, &dice, FIRST_SEED..FIRST_SEED + episodes).unwrap())
}
