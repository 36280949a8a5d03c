//! Measures PPO's speed on Pong, and where its time goes.

use std::time::Instant;

use end_to_end::Workshop;
use end_to_end::benchmarks::open;
use rand::{RngExt, SeedableRng};
use simulator::internal::{Batch, Task, Transitions};
use simulator::{Env, Step};

use crate::median;
use crate::peers::peer;

const PONG: &str = "PongNoFrameskip-v4";
const STEPS: usize = 8192;
const COPIES: usize = 8;
const CORES: usize = 2;

fn play_at_random(copies: Vec<Box<dyn Env>>) {
    let (count, mut batch, mut rng) = (copies.len(), Batch::new(copies), rand_pcg::Pcg64::seed_from_u64(0));
    let mut steps = vec![Step::new(0.0, true, false); count];
    for _ in 0..STEPS / COPIES {
        for copy in (0..count).filter(|&copy| steps[copy].is_last()) {
            batch.env(copy).reset(rng.random(), &mut []).unwrap();
        }
        let actions: Vec<f32> = (0..count).map(|_| rng.random_range(0..6u8).into()).collect();
        batch
            .step_sequentially(Transitions { actions: &actions, observations: &mut [], steps: &mut steps })
            .unwrap();
    }
}

/// Times a run's environment steps with no network, on a thread and a worker for each core.
fn emulator_seconds(task: &Task) -> f64 {
    let stacked = |env| task.adapter().adapt_as_bytes(env);
    let group = |_| task.copies(COPIES / CORES, 1).unwrap().into_iter().map(stacked).collect();
    let (groups, start): (Vec<_>, _) = ((0..CORES).map(group).collect(), Instant::now());
    std::thread::scope(|scope| {
        groups.into_iter().for_each(|copies| drop(scope.spawn(|| play_at_random(copies))))
    });
    start.elapsed().as_secs_f64()
}

pub fn run() {
    let task = open(PONG);
    let ours = || {
        let outcome = Workshop::default().json(&format!(
            "trainer --preset suite-ppo-{PONG} --steps {STEPS} --threads {CORES} --device cpu --evaluation-episodes 1 \
             --scored-episodes 1 --gate-steps 16 --force"
        ));
        outcome["train_seconds"].as_f64().unwrap()
    };
    let baselines =
        |layout| peer::<f64>("python", &["pong.py", layout, &STEPS.to_string(), &CORES.to_string()]);
    let rounds =
        [(); 3].map(|()| [ours(), emulator_seconds(&task), baselines("dummy"), baselines("subprocesses")]);
    println!("| Runs | Steps a second | Times our seconds |\n|---|---|---|");
    let names = [
        "`trainer`",
        "Its games alone",
        "Stable-Baselines3, `DummyVecEnv`",
        "Stable-Baselines3, `SubprocVecEnv`",
    ];
    for (runner, name) in names.iter().enumerate() {
        let speed = median(rounds.iter().map(|round| STEPS as f64 / round[runner]));
        println!(
            "| {name} | {speed:.0} | {:.2} |",
            median(rounds.iter().map(|round| round[runner] / round[0]))
        );
    }
}
