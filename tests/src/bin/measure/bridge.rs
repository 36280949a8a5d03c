//! Measures the overhead of stepping a Python environment through the bridge.

use std::time::Duration;

use end_to_end::{Workshop, repository};
use simulator::internal::{Interpreter, Setup, Task};

use crate::median;
use crate::peers::{Run, peer, print_header, race, stable_baselines};
use crate::stepping::{CORES, STEPS, bridged_steps_per_second};

const COPIES: usize = 16;
/// These flags match Stable-Baselines3's PPO defaults, on eight parallel environments.
const CART_POLE: &str = "--env gym:CartPole-v1 --preset ppo-base --steps 98304 --envs 8 --rollout-steps 2048 --batch-size 64 \
    --epochs 10 --learning-rate 3e-4 --learning-rate-schedule none --activation tanh --gamma 0.99 --gae-lambda 0.95 \
    --clip-range 0.2 --normalize-advantages minibatch --normalize-observations false --normalize-rewards false";

pub fn run() {
    let python = repository(".tools/peers/bin/python");
    let interpreter =
        Interpreter { python: Some(python.clone()), timeout: Duration::from_secs(30), copies: None };
    let task = Task::open("gym:LunarLander-v3", Setup::default(), &interpreter, &drop).unwrap();
    let bare = |processes: usize| {
        peer::<f64>("python", &["bare_loop.py", &processes.to_string(), &STEPS.to_string()])
    };
    let rounds = [(); 11].map(|()| [bridged_steps_per_second(&task, COPIES), bare(CORES), bare(1)]);
    println!("| Steps the landers | Steps a second | The bridge's share of that |\n|---|---|---|");
    for (runner, name) in ["The bridge", "A bare loop on each core", "One bare loop"].iter().enumerate() {
        let speed = median(rounds.iter().map(|round| round[runner]));
        let share = median(rounds.iter().map(|round| 100.0 * round[0] / round[runner]));
        println!("| {name} | {speed:.0} | {share:.0}% |");
    }

    println!();
    print_header();
    let ours = |seed| {
        let outcome = Workshop::default()
            .json(&format!("trainer {CART_POLE} --seed {seed} --python {}", python.display()));
        Run {
            seconds: outcome["train_seconds"].as_f64().unwrap(),
            mean_return: end_to_end::mean_return(&outcome),
        }
    };
    race(
        "`gym:CartPole-v1`",
        &[("`trainer`", &ours), ("Stable-Baselines3", &|seed| stable_baselines("cart_pole", seed))],
    );
}
