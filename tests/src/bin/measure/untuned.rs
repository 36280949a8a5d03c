//! Measures the default on machines that have no preset.
//!
//! It takes hours, so each run's return is kept in `target/bench/untuned`. Delete that folder to measure again.

use std::fs;

use end_to_end::benchmarks::{FIRST_SEED, random_score};
use end_to_end::{Workshop, mean_return, repository};
use rayon::prelude::*;
use simulator::internal::{Interpreter, Setup, Task};

use crate::median;
use crate::peers::peer;

const STEPS: &str = "2000000";
const SEEDS: [u32; 3] = [1, 2, 3];
const EPISODES: u64 = 100;

/// Each is what follows `gym:`, from the repository's root.
const TUNED_ON: [&str; 10] = [
    "examples/balancer/balancer.py:Balancer-v0",
    "tests/machines/pendulums.py:Furuta",
    "tests/machines/pendulums.py:CartSwingUp",
    "tests/machines/flying.py:Quadrotor",
    "tests/machines/flying.py:RandomisedQuadrotor",
    "tests/machines/plants.py:CurrentLoop",
    "tests/machines/plants.py:Oven",
    "MountainCarContinuous-v0",
    "InvertedDoublePendulum-v5",
    "Reacher-v5",
];
const HELD_OUT: [&str; 4] = [
    "tests/machines/held_out.py:Levitator",
    "tests/machines/held_out.py:Crane",
    "tests/machines/held_out.py:Tanks",
    "InvertedPendulum-v5",
];
/// One seed of each is run on every machine. In tuning, settings like each were the best on some.
const OTHER_SETTINGS: [(&str, &str); 3] = [
    ("tanh", "--activation tanh --held-noise-share 0"),
    ("calm", "--learning-rate 1e-3 --held-noise-share 0"),
    ("busy", "--envs 32 --rollout-steps 128 --batch-size 512 --epochs 8 --held-noise-share 0"),
];

#[derive(Clone, Copy)]
enum Player {
    Random,
    Default(u32),
    Other(&'static str, &'static str),
    Peer,
}

fn players() -> impl Iterator<Item = Player> {
    let others = OTHER_SETTINGS.map(|(name, flags)| Player::Other(name, flags));
    [Player::Random].into_iter().chain(SEEDS.map(Player::Default)).chain(others).chain([Player::Peer])
}

fn name_of(machine: &str) -> &str {
    machine.rsplit(':').next().unwrap()
}

fn id_of(machine: &str) -> String {
    if machine.contains(".py") { repository(machine).display().to_string() } else { machine.into() }
}

fn play(machine: &str, player: Player) -> f64 {
    let id = id_of(machine);
    let python = repository(".tools/peers/bin/python");
    let train = |flags: &str| {
        let workshop = Workshop::default();
        // The mountain car alone has a preset, which `--preset ppo` sets aside.
        let outcome = workshop.json(&format!("trainer --env gym:{id} --preset ppo --python {} --threads 1 --scored-episodes 1 {flags} --out run", python.display()));
        assert!(outcome["steps"].as_u64() >= STEPS.parse().ok(), "{outcome}");
        eprintln!("{machine} {flags}: the gate says {}", outcome["gate"]);
        mean_return(&workshop.json(&format!("policy eval run --episodes {EPISODES} --seed {FIRST_SEED}")))
    };
    match player {
        Player::Random => {
            let interpreter = Interpreter {
                python: Some(python.clone()),
                timeout: std::time::Duration::from_secs(30),
                copies: None,
            };
            let task = Task::open(&format!("gym:{id}"), Setup::default(), &interpreter, &drop).unwrap();
            random_score(&task, EPISODES).mean_return
        }
        Player::Default(seed) => train(&format!("--seed {seed}")),
        Player::Other(_, flags) => {
            train(&format!("{flags} --evaluate-every 1e9 --gate-steps 5000 --weights int16 --force"))
        }
        Player::Peer => peer("python", &["untuned.py", &id, STEPS, "1"]),
    }
}

fn return_of(machine: &str, player: Player) -> f64 {
    let label = match player {
        Player::Random => "random".into(),
        Player::Default(seed) => format!("default-{seed}"),
        Player::Other(name, _) => format!("{name}-1"),
        Player::Peer => "peer-1".into(),
    };
    let folder = repository("target/bench/untuned");
    let path = folder.join(format!("{}-{label}", name_of(machine)));
    if !path.exists() {
        fs::create_dir_all(folder).unwrap();
        fs::write(&path, play(machine, player).to_string()).unwrap();
    }
    fs::read_to_string(path).unwrap().trim().parse().unwrap()
}

pub fn table() {
    let machines = || TUNED_ON.into_iter().chain(HELD_OUT);
    let runs = players().flat_map(|player| machines().map(move |machine| (machine, player)));
    runs.collect::<Vec<_>>()
        .into_iter()
        .par_bridge()
        .for_each(|(machine, player)| _ = return_of(machine, player));

    println!(
        "| Machine | Random play | Our best | Our default | Of the way | Stable-Baselines3 | Of the way |\n|---|---|---|---|---|---|---|"
    );
    for machine in machines() {
        let [random, theirs] = [Player::Random, Player::Peer].map(|player| return_of(machine, player));
        let ours = players().filter(|player| matches!(player, Player::Default(_) | Player::Other(..)));
        let best = ours.map(|player| return_of(machine, player)).fold(f64::MIN, f64::max);
        let default = median(SEEDS.into_iter().map(|seed| return_of(machine, Player::Default(seed))));
        let [our_share, their_share] = [default, theirs].map(|own| 100.0 * (own - random) / (best - random));
        let note = if HELD_OUT.contains(&machine) { " (held out)" } else { "" };
        println!(
            "| {}{note} | {random:.1} | {best:.1} | {default:.1} | {our_share:.1}% | {theirs:.1} | {their_share:.1}% |",
            name_of(machine)
        );
    }
}
