//! The score table gives a target for each tuned pair of an environment and an algorithm.

use crate::Workshop;

/// These algorithms are the table's columns.
pub const ALGORITHMS: [&str; 6] = ["ppo", "a2c", "dqn", "vpg", "sac", "td3"];

/// A row holds an environment and, for each algorithm with a tuned preset, our target and the
/// Stable-Baselines3 Zoo's score if it has one.
pub type Row = (&'static str, [Option<(f64, Option<f64>)>; 6]);

const fn beside(target: f64, zoo: f64) -> Option<(f64, Option<f64>)> {
    Some((target, Some(zoo)))
}

const fn alone(target: f64) -> Option<(f64, Option<f64>)> {
    Some((target, None))
}

/// Each row gives one environment's targets. The Zoo's scores are from its `benchmark.md` at commit 0088472.
#[rustfmt::skip]
pub const TABLE: [Row; 7] = [
    ("CartPole-v1", [beside(500.0, 500.0), beside(495.0, 500.0), beside(495.0, 500.0), alone(495.0), alone(475.0), None]),
    ("MountainCar-v0", [beside(-105.0, -110.4), beside(-112.0, -111.3), beside(-103.0, -100.8), alone(-120.0), None, None]),
    ("Acrobot-v1", [beside(-75.0, -73.5), beside(-85.0, -83.4), beside(-77.0, -76.6), alone(-90.0), None, None]),
    ("LunarLander-v2", [beside(275.0, 242.1), beside(200.0, 155.8), beside(240.0, 154.4), alone(200.0), None, None]),
    ("MountainCarContinuous-v0", [beside(92.0, 88.3), beside(91.0, 91.2), None, alone(90.0), beside(94.0, 94.7), beside(92.0, 93.5)]),
    ("Pendulum-v1", [beside(-155.0, -172.2), beside(-170.0, -163.0), None, None, beside(-148.0, -157.0), beside(-155.0, -151.9)]),
    ("LunarLanderContinuous-v2", [beside(275.0, 270.9), beside(200.0, 84.2), None, None, beside(270.0, 260.4), beside(250.0, 207.5)]),
];

/// Returns the mean return of a policy file over the thousand episodes from seed 1,000,000.
pub fn score(workshop: &Workshop, file: &str) -> f64 {
    workshop.json(&format!("policy eval {file} --episodes 1000 --seed 1000000"))["mean_return"]
        .as_f64()
        .unwrap()
}

/// Returns the median score of default runs with seeds 1, 2 and 3, and the seconds that the slowest took.
pub fn measure_cell(env: &str, algorithm: &str) -> (f64, f64) {
    let mut runs = [1, 2, 3].map(|seed| {
        let workshop = Workshop::default();
        let (outcome, cost) =
            workshop.watch(&format!("trainer --env {env} --algo {algorithm} --seed {seed} --out run"));
        let score = score(&workshop, "run/model.policy");
        eprintln!(
            "{env} {algorithm} seed {seed}: {score:.1} in {:.0} s, gate {}",
            cost.seconds, outcome["gate"]
        );
        (score, cost.seconds)
    });
    runs.sort_by(|left, right| left.0.total_cmp(&right.0));
    (runs[1].0, runs.iter().map(|run| run.1).fold(0.0, f64::max))
}
