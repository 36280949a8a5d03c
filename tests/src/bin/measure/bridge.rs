//! Measures the overhead of stepping a Python environment through the bridge.

use std::time::{Duration, Instant};

use end_to_end::{Workshop, repository};
use rand::{RngExt, SeedableRng};
use simulator::internal::{Batch, Interpreter, Setup, Task, Transitions};
use simulator::{Env, Step};

use crate::median;
use crate::peers::{Run, peer, print_header, race, stable_baselines};

const COPIES: usize = 16;
const CORES: usize = 2;
const STEPS: usize = 2000;
/// These flags match Stable-Baselines3's PPO defaults, on eight parallel environments.
const CART_POLE: &str = "--env gym:CartPole-v1 --preset ppo-base --steps 98304 --envs 8 --rollout-steps 2048 --batch-size 64 \
    --epochs 10 --learning-rate 3e-4 --learning-rate-schedule none --activation tanh --gamma 0.99 --gae-lambda 0.95 \
    --clip-range 0.2 --normalize-advantages minibatch --normalize-observations false --normalize-rewards false";

fn step_at_random(copies: Vec<Box<dyn Env>>) {
    let (count, mut batch, mut rng) = (copies.len(), Batch::new(copies), rand_pcg::Pcg64::seed_from_u64(0));
    let (mut observations, mut steps) = (vec![0.0; 8 * count], vec![Step::new(0.0, true, false); count]);
    for _ in 0..STEPS {
        for copy in (0..count).filter(|&copy| steps[copy].is_last()) {
            batch.env(copy).reset(rng.random(), &mut observations[8 * copy..][..8]).unwrap();
        }
        let actions: Vec<f32> = (0..count).map(|_| rng.random_range(0..4u8).into()).collect();
        batch
            .step_sequentially(Transitions {
                actions: &actions,
                observations: &mut observations,
                steps: &mut steps,
            })
            .unwrap();
    }
}

/// Measures the bridge's speed as the trainer uses it, with a thread and a worker for each core.
fn bridged_steps_per_second(task: &Task) -> f64 {
    let groups: Vec<_> = (0..CORES).map(|_| task.copies(COPIES / CORES, 1).unwrap()).collect();
    let start = Instant::now();
    std::thread::scope(|scope| {
        groups.into_iter().for_each(|copies| drop(scope.spawn(|| step_at_random(copies))))
    });
    (COPIES * STEPS) as f64 / start.elapsed().as_secs_f64()
}

pub fn run() {
    let python = repository(".tools/peers/bin/python");
    let interpreter =
        Interpreter { python: Some(python.clone()), timeout: Duration::from_secs(30), copies: None };
    let task = Task::open("gym:LunarLander-v3", Setup::default(), &interpreter, &drop).unwrap();
    let bare = |processes: usize| {
        peer::<f64>("python", &["bare_loop.py", &processes.to_string(), &STEPS.to_string()])
    };
    let rounds = [(); 11].map(|()| [bridged_steps_per_second(&task), bare(CORES), bare(1)]);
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
