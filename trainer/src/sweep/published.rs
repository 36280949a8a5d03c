//! The scores that other projects have published for the suite's tasks. The suite's own repository has none.

use serde::Serialize;

const ZOO: &str = "RL Baselines3 Zoo, benchmark.md at commit 0088472";
const CLEANRL: &str = "CleanRL, documentation of PPO";

#[derive(Serialize)]
pub(super) struct Published {
    pub mean_return: f64,
    pub std_return: f64,
    pub steps: u64,
    pub source: &'static str,
}

/// A score is the algorithm, the mean return, its standard deviation, and the training steps in thousands.
type Score = (&'static str, f64, f64, u64);

#[rustfmt::skip]
const SCORES: &[(&str, &str, &[Score])] = &[
    (ZOO, "CartPole-v1", &[("a2c", 500.0, 0.0, 500), ("dqn", 500.0, 0.0, 50), ("ppo", 500.0, 0.0, 100)]),
    (ZOO, "MountainCar-v0", &[("a2c", -111.3, 24.1, 1000), ("dqn", -100.8, 9.9, 120), ("ppo", -110.4, 19.5, 1000)]),
    (ZOO, "Acrobot-v1", &[("a2c", -83.4, 17.2, 500), ("dqn", -76.6, 11.8, 100), ("ppo", -73.5, 18.2, 1000)]),
    (ZOO, "LunarLander-v2", &[("a2c", 155.8, 80.4, 200), ("dqn", 154.4, 79.2, 100), ("ppo", 242.1, 31.8, 1000)]),
    (ZOO, "MountainCarContinuous-v0", &[("a2c", 91.2, 0.3, 100), ("ppo", 88.3, 2.6, 20), ("sac", 94.7, 1.1, 50)]),
    (ZOO, "BipedalWalker-v3", &[("a2c", 299.8, 23.5, 5000), ("ppo", 213.3, 129.5, 5000), ("sac", 297.7, 33.1, 500)]),
    (ZOO, "HalfCheetahBulletEnv-v0", &[("a2c", 2107.0, 36.0, 2000), ("ppo", 2925.0, 64.0, 2000), ("sac", 2792.0, 12.0, 1000)]),
    (ZOO, "AntBulletEnv-v0", &[("a2c", 2497.0, 37.0, 2000), ("ppo", 2866.0, 56.0, 2000), ("sac", 3073.0, 175.0, 1000)]),
    (ZOO, "HopperBulletEnv-v0", &[("a2c", 815.0, 314.0, 2000), ("ppo", 2575.0, 223.0, 2000), ("sac", 2603.0, 164.0, 1000)]),
    (ZOO, "Walker2DBulletEnv-v0", &[("a2c", 858.0, 333.0, 2000), ("ppo", 2110.0, 14.0, 2000), ("sac", 2292.0, 14.0, 1000)]),
    (ZOO, "PongNoFrameskip-v4", &[("a2c", 17.3, 3.2, 10_000), ("dqn", 20.6, 0.6, 10_000), ("ppo", 21.0, 0.1, 10_000)]),
    (ZOO, "BreakoutNoFrameskip-v4", &[("a2c", 279.8, 122.2, 10_000), ("dqn", 358.3, 62.0, 10_000), ("ppo", 398.0, 33.3, 10_000)]),
    (ZOO, "SpaceInvadersNoFrameskip-v4", &[("a2c", 627.2, 202.0, 10_000), ("dqn", 622.7, 201.6, 10_000), ("ppo", 960.3, 425.4, 10_000)]),
    (ZOO, "QbertNoFrameskip-v4", &[("a2c", 3882.0, 1223.0, 10_000), ("dqn", 9497.0, 5400.0, 10_000), ("ppo", 15627.0, 3314.0, 10_000)]),
    (ZOO, "Pendulum-v1", &[("a2c", -163.0, 103.2, 1000), ("ppo", -172.2, 104.2, 100), ("sac", -157.0, 88.7, 20)]),
    (ZOO, "LunarLanderContinuous-v2", &[("a2c", 84.2, 145.9, 5000), ("ppo", 270.9, 32.1, 1000), ("sac", 260.4, 65.5, 500)]),
    (CLEANRL, "procgen-starpilot-easy", &[("ppo", 30.99, 1.96, 25_000)]),
    (CLEANRL, "procgen-bossfight-easy", &[("ppo", 8.85, 0.33, 25_000)]),
    (CLEANRL, "procgen-bigfish-easy", &[("ppo", 16.46, 2.71, 25_000)]),
];

pub(super) fn find(env: &str, algo: &str) -> Option<Published> {
    let &(source, _, scores) = SCORES.iter().find(|(_, task, _)| *task == env)?;
    let &(_, mean_return, std_return, thousands) = scores.iter().find(|score| score.0 == algo)?;
    Some(Published { mean_return, std_return, steps: 1000 * thousands, source })
}
