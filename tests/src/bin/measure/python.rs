//! Measures the Python package, and a batched NumPy simulator.

use std::time::{Duration, Instant};

use end_to_end::{repository, succeed, with_package};
use rand::{RngExt, SeedableRng};
use serde::de::DeserializeOwned;
use simulator::Step;
use simulator::internal::{Interpreter, MakeEnv, Setup, Task, Transitions};

use crate::median;
use crate::peers::{print_header, race};

const COPIES: usize = 1024;
const STEPS: usize = 1000;
/// The bare loop too draws this many batches of actions beforehand, and goes round them.
const DRAWN: usize = 64;

fn script<T: DeserializeOwned>(line: &str) -> T {
    let mut command = with_package();
    // NumPy's own threads would only spin beside the trainer's.
    command.args(line.split(' ')).current_dir(repository("tests/peers")).env("OPENBLAS_NUM_THREADS", "1");
    serde_json::from_slice(&succeed(&mut command).stdout).unwrap()
}

pub fn act() {
    let times: Vec<(String, f64)> = script("act_from_python.py");
    println!("| Call | Nanoseconds | Our share of that |\n|---|---|---|");
    for (name, time) in &times {
        println!("| {name} | {time:.0} | {:.2} |", times[0].1 / time);
    }
}

/// Steps the copies as the trainer does, and so starts each next episode and checks each observation.
fn bridged_steps_per_second() -> f64 {
    let python = Some(repository(".tools/python/bin/python"));
    let interpreter = Interpreter { python, timeout: Duration::from_secs(30), copies: Some(COPIES) };
    let id = format!("gym:{}:Quadrotor", repository("examples/quadrotor/quadrotor.py").display());
    let mut batch = Task::open(&id, Setup::default(), &interpreter, &drop).unwrap().make_batch().unwrap();
    let [seen, done] = [&batch.spec().observations, &batch.spec().actions].map(Vec::len);
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    let drawn: Vec<f32> = (0..DRAWN * COPIES * done).map(|_| rng.random_range(-1.0..1.0)).collect();
    let mut observations = vec![0.0; COPIES * seen];
    let mut steps = vec![Step::default(); COPIES];
    batch.restart(0).unwrap();
    let start = Instant::now();
    for actions in drawn.chunks(COPIES * done).cycle().take(STEPS) {
        for (copy, observation) in observations.chunks_mut(seen).enumerate() {
            if !batch.is_playing(copy) {
                batch.start(copy, 0, observation).unwrap();
            }
        }
        batch.step(Transitions { actions, observations: &mut observations, steps: &mut steps }).unwrap();
    }
    (COPIES * STEPS) as f64 / start.elapsed().as_secs_f64()
}

pub fn batches() {
    let rounds =
        [(); 11].map(|()| [bridged_steps_per_second(), script(&format!("quadrotor.py bare {STEPS}"))]);
    println!("| Steps the quadrotors | Steps a second | The bridge's share of that |\n|---|---|---|");
    for (runner, name) in ["The bridge, to a worker", "A bare loop"].iter().enumerate() {
        let speed = median(rounds.iter().map(|round| round[runner]));
        let share = median(rounds.iter().map(|round| 100.0 * round[0] / round[runner]));
        println!("| {name} | {speed:.0} | {share:.0}% |");
    }
}

pub fn against_rsl_rl() {
    print_header();
    let run = |trainer: &'static str| move |seed| script(&format!("quadrotor.py {trainer} {seed} 64,64"));
    race("The NumPy quadrotor", &[("`pt.train`", &run("ours")), ("rsl_rl", &run("rsl_rl"))]);
}
