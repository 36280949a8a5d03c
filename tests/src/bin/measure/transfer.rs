//! Measures what helps a policy on a real machine: randomisation, a privileged critic, and the speed of MuJoCo models.

use std::process::Command;
use std::time::Duration;

use end_to_end::corners::{MACHINES, survival};
use end_to_end::{Workshop, mean_return, repository, succeed};
use simulator::internal::{Interpreter, Setup, Task, cache};

use crate::median;
use crate::stepping::{CORES, STEPS, bridged_steps_per_second};

const FURUTA: &str = "trainer --config examples/furuta/furuta.toml";
/// The default has this many copies.
const COPIES: usize = 64;

/// Also writes the balancer's two figures into `docs/figures`.
pub fn corners() {
    println!(
        "| Machine | Policy | Nominal return | Survival at the corners | At the worst one |\n|---|---|---|---|---|"
    );
    for machine in MACHINES {
        let workshop = Workshop::with_examples();
        for (run, found) in ["nominal", "randomised"].into_iter().zip(machine.stress_both(&workshop, 1)) {
            let [all, worst] = survival(&found).map(|share| 100.0 * share);
            println!(
                "| {} | {run} | {:.0} | {all:.1}% | {worst:.0}% |",
                machine.name,
                mean_return(&found["nominal"])
            );
            if machine.name == "balancer" {
                let figure = workshop.read(&format!("{run}/model.stress.svg"));
                std::fs::write(repository(&format!("docs/figures/stress-{run}.svg")), figure).unwrap();
            }
        }
    }
}

pub fn privileged() {
    println!("| The critic reads | Return of each seed | Success of each seed |\n|---|---|---|");
    for (name, flags) in [("the state too", ""), ("the encoders alone", "--env-arg privileged=False")] {
        let outcomes = [1, 2, 3].map(|seed| {
            Workshop::with_examples()
                .json(&format!("{FURUTA} {flags} --seed {seed} --gate-steps 20000 --force"))
        });
        let each = |key: &str, factor: f64| {
            outcomes
                .each_ref()
                .map(|outcome| format!("{:.0}", factor * outcome[key].as_f64().unwrap()))
                .join(", ")
        };
        println!("| {name} | {} | {}% |", each("mean_return", 1.0), each("success_rate", 100.0));
    }
}

pub fn mjcf() {
    let model = repository("examples/furuta/furuta.xml");
    let setup = Setup {
        task: Some(repository("examples/furuta/task.py").display().to_string()),
        hides_marked_fields: true,
        ..Setup::default()
    };
    let interpreter = Interpreter { timeout: Duration::from_secs(30), ..Interpreter::default() };
    let task = Task::open(&format!("mjcf:{}", model.display()), setup, &interpreter, &drop).unwrap();
    let bare = || -> f64 {
        let mut command = Command::new(cache().unwrap().join("mujoco/bin/python"));
        command.arg(repository("tests/peers/bare_mujoco.py")).arg(&model);
        command.args([COPIES, STEPS, CORES].map(|count| count.to_string()));
        serde_json::from_slice(&succeed(&mut command).stdout).unwrap()
    };
    let rounds = [(); 11].map(|()| [bare(), bridged_steps_per_second(&task, COPIES)]);
    let [bare, bridged] = [0, 1].map(|runner| median(rounds.iter().map(|round| round[runner])));
    let share = median(rounds.iter().map(|[bare, bridged]| 100.0 * bridged / bare));
    println!(
        "| MuJoCo's bare batch, in steps a second | With the task and the bridge | Share |\n|---|---|---|"
    );
    println!("| {bare:.0} | {bridged:.0} | {share:.1}% |");
}
