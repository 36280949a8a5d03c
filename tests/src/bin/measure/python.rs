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
    // The tests hold PyTorch to one thread, but a peer in a race must have every core.
    serde_json::from_slice(&succeed(command.env_remove("OMP_NUM_THREADS")).stdout).unwrap()
}

pub fn act() {
    let times: Vec<(String, f64)> = script("act_from_python.py");
    println!("| Call | Nanoseconds | Our share of that |\n|---|---|---|");
    for (name, time) in &times {
        println!("| {name} | {time:.0} | {:.2} |", times[0].1 / time);
    }
}

/// Steps the copies as the trainer does, and so starts each next episode and checks each observation.
fn bridged_steps_per_second(substeps: u32) -> f64 {
    let python = Some(repository(".tools/python/bin/python"));
    let interpreter = Interpreter { python, timeout: Duration::from_secs(30), copies: Some(COPIES) };
    let id = format!("gym:{}:Quadrotor", repository("examples/quadrotor/quadrotor.py").display());
    let setup = Setup { env_arg: vec![format!("substeps={substeps}")], ..Setup::default() };
    let mut batch = Task::open(&id, setup, &interpreter, &drop).unwrap().make_batch().unwrap();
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
    println!(
        "| Substeps | A bare loop, in steps a second | The bridge | Its share | It adds, in µs a step |\n|---|---|---|---|---|"
    );
    for substeps in [1, 2] {
        let bare = || script::<f64>(&format!("quadrotor.py bare {STEPS} {substeps}"));
        let rounds = [(); 31].map(|()| [bare(), bridged_steps_per_second(substeps)]);
        let [bare, bridged] = [0, 1].map(|runner| median(rounds.iter().map(|round| round[runner])));
        let share = median(rounds.iter().map(|[bare, bridged]| 100.0 * bridged / bare));
        let added =
            median(rounds.iter().map(|[bare, bridged]| 1e6 * COPIES as f64 * (1.0 / bridged - 1.0 / bare)));
        println!("| {substeps} | {bare:.0} | {bridged:.0} | {share:.1}% | {added:.0} |");
    }
}

pub fn against_rsl_rl() {
    print_header();
    for (hidden, copies, updates) in [("64,64", 4096, 100), ("512,256,128", 4096, 3)] {
        let run = |trainer: &'static str| {
            move |seed| script(&format!("quadrotor.py {trainer} {seed} {hidden} {copies} {updates}"))
        };
        let runners: [(_, &dyn Fn(_) -> _); 3] =
            [("`torch`", &run("torch")), ("`native`", &run("native")), ("rsl_rl", &run("rsl_rl"))];
        race(&format!("{}, {updates} updates", hidden.replace(',', "-")), &runners);
    }
}
