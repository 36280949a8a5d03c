//! Times other trainers and simulators against ours. They take turns, so that all meet the same machine load.

use std::process::Command;
use std::time::Instant;

use end_to_end::{Workshop, repository, succeed};
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::median;

const SEEDS: [u32; 5] = [1, 2, 3, 4, 5];

#[derive(Deserialize, Debug)]
pub struct Run {
    pub seconds: f64,
    pub mean_return: f64,
}

pub fn peer<T: DeserializeOwned>(program: &str, arguments: &[&str]) -> T {
    let mut command = Command::new(repository(".tools/peers/bin").join(program));
    command.args(arguments).current_dir(repository("tests/peers")).env("OPENBLAS_NUM_THREADS", "1");
    let printed = String::from_utf8(succeed(command.env("OMP_NUM_THREADS", "1")).stdout).unwrap();
    // RLtools prints notes of its own first.
    serde_json::from_str(printed.lines().last().unwrap_or_default()).unwrap()
}

pub fn stable_baselines(workload: &str, seed: u32) -> Run {
    peer("python", &["stable_baselines.py", workload, &seed.to_string()])
}

/// Times each runner on every seed, and prints a row of medians for each. The first runner must be ours.
pub fn race(workload: &str, runners: &[(&str, &dyn Fn(u32) -> Run)]) {
    let run_each = |seed| {
        let runs = runners.iter().map(|(name, run)| (name, run(seed)));
        runs.inspect(|(name, run)| eprintln!("{workload}, seed {seed}, {name}: {run:.2?}"))
            .map(|(_, run)| run)
            .collect()
    };
    let rounds: [Vec<Run>; 5] = SEEDS.map(run_each);
    let seconds = |runner: usize| median(rounds.iter().map(|runs| runs[runner].seconds));
    for (runner, (name, _)) in runners.iter().enumerate() {
        let mean_return = median(rounds.iter().map(|runs| runs[runner].mean_return));
        let (ours, theirs) = (seconds(0), seconds(runner));
        println!(
            "| {workload} | {name} | {theirs:.2} | {:.3} | {:.1} | {mean_return:.1} |",
            ours / theirs,
            theirs / ours
        );
    }
}

pub fn print_header() {
    println!(
        "| Workload | Trainer | Seconds | Our share of that | Times ours | Return |\n|---|---|---|---|---|---|"
    );
}

pub fn pendulum() {
    print_header();
    for algorithm in ["ppo", "sac"] {
        let ours = |seed| {
            let workshop = Workshop::default();
            let outcome = workshop
                .json(&format!("trainer --preset rltools-{algorithm} --seed {seed} --threads 1 --out run"));
            let score = workshop.json("policy eval run/model.policy --episodes 1000 --seed 1000000");
            Run {
                seconds: outcome["train_seconds"].as_f64().unwrap(),
                mean_return: score["mean_return"].as_f64().unwrap(),
            }
        };
        let rltools = |seed: u32| peer("rltools", &[algorithm, &seed.to_string()]);
        let baselines = |seed| stable_baselines(algorithm, seed);
        race(
            &format!("`rltools-{algorithm}`"),
            &[("`trainer`", &ours), ("RLtools", &rltools), ("Stable-Baselines3", &baselines)],
        );
    }
}

pub fn solve() {
    print_header();
    let ours = |seed| {
        let start = Instant::now();
        let outcome = Workshop::default()
            .json(&format!("trainer --env LunarLander-v2 --stop-at-return 200 --seed {seed}"));
        Run { seconds: start.elapsed().as_secs_f64(), mean_return: outcome["mean_return"].as_f64().unwrap() }
    };
    race(
        "lander to 200",
        &[("`trainer`", &ours), ("Stable-Baselines3", &|seed| stable_baselines("lander", seed))],
    );
}

fn native_steps_per_second() -> f64 {
    const STEPS: u32 = 1_000_000;
    let (mut env, mut observation) = (simulator::make("LunarLander-v2").unwrap(), [0.0; 8]);
    let (mut rng, start) = (rand_pcg::Pcg64::seed_from_u64(0), Instant::now());
    env.reset(rng.random(), &mut observation).unwrap();
    for _ in 0..STEPS {
        if env.step(&[rng.random_range(0..4u8).into()], &mut observation).unwrap().is_last() {
            env.reset(rng.random(), &mut observation).unwrap();
        }
    }
    f64::from(STEPS) / start.elapsed().as_secs_f64()
}

pub fn simulator() {
    let rounds = [(); 5].map(|()| [native_steps_per_second(), peer("python", &["envpool_speed.py"])]);
    let [ours, theirs] = [0, 1].map(|runner| median(rounds.iter().map(|round| round[runner])));
    println!(
        "| Native | EnvPool | Ratio |\n|---|---|---|\n| {ours:.0} | {theirs:.0} | {:.1} |",
        ours / theirs
    );
}
