//! Measures the quadrotors: their speed, the race with RLtools, the default runs, and flights in other simulators.

use std::time::Instant;

use end_to_end::benchmarks::FIRST_SEED;
use end_to_end::flight::{fly, with_both_pilots};
use end_to_end::{Workshop, mean_return};
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::Value;
use simulator::Step;
use simulator::internal::{Batch, Setup, Task, Transitions};

use crate::median;
use crate::peers::peer;

const EPISODES: f64 = 1000.0;

pub fn all() {
    stepping();
    race();
    defaults();
    transfer();
}

/// Steps copies at random on one core, behind the wrapper that hides their privileged fields, and starts each next episode.
fn steps_per_second(id: &str, copies: usize) -> f64 {
    const STEPS: usize = 4_000_000;
    let task = Task::native(id, Setup { hides_marked_fields: true, ..Setup::default() }).unwrap();
    let mut batch = Batch::new(task.copies(copies, 1).unwrap());
    let width = batch.spec().observations.len();
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    let drawn: Vec<f32> = (0..101 * copies * 4).map(|_| rng.random_range(-1.0..1.0)).collect();
    let mut observations = vec![0.0; copies * width];
    let mut steps = vec![Step::new(0.0, true, false); copies];
    let start = Instant::now();
    for actions in drawn.chunks(copies * 4).cycle().take(STEPS / copies) {
        for copy in (0..copies).filter(|&copy| steps[copy].is_last()) {
            batch.start(copy, rng.random(), &mut observations[copy * width..][..width]).unwrap();
        }
        batch
            .step_sequentially(Transitions { actions, observations: &mut observations, steps: &mut steps })
            .unwrap();
    }
    STEPS as f64 / start.elapsed().as_secs_f64()
}

fn stepping() {
    println!("| Task | Million steps a second, alone | In a batch of 16 |\n|---|---|---|");
    for id in ["Quadrotor-v0", "Crazyflie-v0"] {
        let [alone, together] =
            [1, 16].map(|copies| median((0..5).map(|_| steps_per_second(id, copies))) / 1e6);
        println!("| `{id}` | {alone:.1} | {together:.1} |");
    }
}

#[derive(Deserialize, Debug)]
struct Run {
    seconds: f64,
    mean_return: f64,
    terminated_share: f64,
}

fn fresh_score(workshop: &Workshop, policy: &str, flags: &str) -> Value {
    workshop.json(&format!("policy eval {policy} --episodes {EPISODES} --seed {FIRST_SEED} {flags}"))
}

fn crashed_share(score: &Value) -> f64 {
    1.0 - score["full_episodes"].as_f64().unwrap() / EPISODES
}

fn race() {
    let ours = |seed: u32| {
        let workshop = Workshop::default();
        let outcome =
            workshop.json(&format!("trainer --preset rltools-l2f --seed {seed} --threads 1 --out run"));
        let score = fresh_score(&workshop, "run", "");
        let seconds = outcome["train_seconds"].as_f64().unwrap();
        Run { seconds, mean_return: mean_return(&score), terminated_share: crashed_share(&score) }
    };
    let round = |seed: u32| {
        let [with_blas, without] =
            ["rltools-flight", "rltools-flight-plain"].map(|program| peer(program, &[&seed.to_string()]));
        let runs: [Run; 3] = [ours(seed), with_blas, without];
        eprintln!("seed {seed}: {runs:.3?}");
        runs
    };
    let rounds: Vec<[Run; 3]> = (1..=10).map(round).collect();
    let typical =
        |runner: usize, figure: fn(&Run) -> f64| median(rounds.iter().map(|runs| figure(&runs[runner])));
    let [seconds, with_blas, without] = [0, 1, 2].map(|runner| typical(runner, |run| run.seconds));
    println!("\n| Trainer | Seconds | Return | Crashes |\n|---|---|---|---|");
    for (runner, name) in
        ["`trainer --preset rltools-l2f`", "RLtools with OpenBLAS", "RLtools without it"].iter().enumerate()
    {
        println!(
            "| {name} | {:.2} | {:.0} | {:.1}% |",
            typical(runner, |run| run.seconds),
            typical(runner, |run| run.mean_return),
            100.0 * typical(runner, |run| run.terminated_share)
        );
    }
    println!("\nWe take {:.2} of the faster one's time.", seconds / with_blas.min(without));
}

fn defaults() {
    println!("\n| Task | Seed | Seconds | Gate | Return | Crashes |\n|---|---|---|---|---|---|");
    for (id, seed) in [("Quadrotor-v0", 1), ("Quadrotor-v0", 2), ("Quadrotor-v0", 3), ("Crazyflie-v0", 1)] {
        let workshop = Workshop::default();
        let (outcome, cost) = workshop.watch(&format!("trainer --env {id} --seed {seed} --out run"));
        let score = fresh_score(&workshop, "run", "");
        println!(
            "| `{id}` | {seed} | {:.0} | {} | {:.1} | {:.1}% |",
            cost.seconds,
            outcome["gate"].as_str().unwrap(),
            mean_return(&score),
            100.0 * crashed_share(&score)
        );
    }
}

fn transfer() {
    const PILOTS: [&str; 2] = ["ours.policy", "raptor.policy"];
    let (workshop, _) = with_both_pilots();
    println!(
        "\n| Delay | Policy | M4 instructions | Return | Crashes | Mean distance, cm |\n|---|---|---|---|---|---|"
    );
    for (delay, pilot) in [0, 2].into_iter().flat_map(|delay| PILOTS.map(|pilot| (delay, pilot))) {
        let score = fresh_score(&workshop, pilot, &format!("--randomize none --action-delay {delay}"));
        println!(
            "| {} ms | {pilot} | {} | {:.1} | {:.1}% | {:.1} |",
            10 * delay,
            workshop.json(&format!("policy inspect {pilot}"))["instructions"]["cortex-m4"],
            mean_return(&score),
            100.0 * crashed_share(&score),
            100.0 * score["info"]["distance"]["mean"].as_f64().unwrap()
        );
    }

    println!(
        "\n| Simulator | Mass | Ours, 20 ms | RAPTOR, 20 ms | Ours, no delay | RAPTOR, no delay |\n|---|---|---|---|---|---|"
    );
    let columns: Vec<_> =
        [20, 0].into_iter().flat_map(|delay| PILOTS.map(|pilot| fly(&workshop, pilot, delay))).collect();
    for (row, first) in columns[0].iter().enumerate() {
        print!("| {} | {:.0}% |", first.simulator, 100.0 * first.mass_factor);
        for flights in columns.iter().map(|column| &column[row]) {
            let error = flights.median_error.map(|metres| format!(", {:.1} cm", 100.0 * metres));
            print!(" {}{} |", flights.stayed_up, error.unwrap_or_default());
        }
        println!();
    }
}
