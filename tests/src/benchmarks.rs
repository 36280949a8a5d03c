//! The runs on the benchmark tasks that two cores can afford, and how they are scored.

use std::time::Duration;

use anyhow::Result;
use policy_toolchain::internal::{Agent, Score, play_all};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Deserialize;
use simulator::internal::{Interpreter, Setup, Task};

use crate::Workshop;

/// No run trains on these episodes, or selects by them.
const FIRST_SEED: u64 = 1_000_000;

/// A run with seed 1.
pub struct Trial {
    /// Its task.
    pub env: &'static str,
    /// Without them it has the tuned settings.
    pub flags: &'static str,
    /// How many its quantized policy plays.
    pub episodes: u64,
}

/// Each with the mean return that it must reach.
pub const GOALS: [(Trial, f64); 4] = [
    (Trial { env: "BipedalWalker-v3", flags: "", episodes: 100 }, 300.0),
    (Trial { env: "HopperBulletEnv-v0", flags: "", episodes: 100 }, 2000.0),
    (Trial { env: "Hopper-v5", flags: "--preset mujoco --gate-steps 100000", episodes: 100 }, 2000.0),
    (Trial { env: "PongNoFrameskip-v4", flags: "--preset short-atari", episodes: 20 }, -15.0),
];

/// Of some episodes.
#[derive(Deserialize, Debug)]
pub struct Returns {
    episodes: usize,
    /// Their mean.
    pub mean_return: f64,
    /// Their standard deviation.
    pub std_return: f64,
}

impl Trial {
    /// To be compared with random play.
    pub const PROCGEN: Self =
        Self { env: "procgen-starpilot-easy", flags: "--preset short-procgen", episodes: 200 };
    /// With masks, and without.
    pub const MINING: [Self; 2] = [
        Self { env: "MicrortsMining-v1", flags: "--steps 100000", episodes: 100 },
        Self { env: "MicrortsMining-v1-NoMask", flags: "--steps 100000", episodes: 100 },
    ];

    /// Trains, and then plays.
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
    /// By more than three standard errors of the difference.
    pub fn is_clearly_above(&self, other: &Self) -> bool {
        let variance = |returns: &Self| returns.std_return.powi(2) / returns.episodes as f64;
        self.mean_return - other.mean_return > 3.0 * (variance(self) + variance(other)).sqrt()
    }
}

/// Installs it if need be.
pub fn open(env: &str) -> Task<'static> {
    Task::open(env, Setup::default(), &Interpreter { python: None, timeout: Duration::from_secs(30) }, &drop)
        .unwrap()
}

/// On the trial's own episodes. Its task must have one discrete action.
pub fn random_return(trial: &Trial) -> Returns {
    #[derive(Clone)]
    struct Dice(Pcg64, u32);
    impl Agent for Dice {
        fn reset(&mut self, seed: u64) -> Result<()> {
            self.0 = Pcg64::seed_from_u64(seed);
            Ok(())
        }

        fn act(&mut self, _: &[f32], _: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
            action[0] = self.0.random_range(0..self.1) as f32;
            Ok(())
        }
    }
    let task = open(trial.env);
    let dice = Dice(Pcg64::seed_from_u64(0), task.spec().actions[0].domain.choices().unwrap());
    let played = play_all(&|| task.make(), &dice, FIRST_SEED..FIRST_SEED + trial.episodes).unwrap();
    let Score { episodes, mean_return, std_return, .. } = Score::new(&played);
    Returns { episodes, mean_return, std_return }
}
