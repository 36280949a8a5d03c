//! Tests GRADER's trials, from the original's command line to a policy on a chip.

use std::process::Command;

use end_to_end::chemistry::{GRAPHS, default_agent, mean};
use end_to_end::{Workshop, mean_return, python, repository, succeed};
use serde_json::Value;

/// These flags shorten a run whose exported policy does not matter.
const BRIEFLY: &str = "--distill-steps 512 --gate-steps 300 --scored-episodes 10 --weights int16 --force";

/// Checks a run's chi-square tests against SciPy, and returns its trials' rewards as NumPy reads them.
fn read_in_python(workshop: &Workshop, run: &str, rewards: &str, trials: usize) -> Vec<Vec<f64>> {
    let graph = format!("{run}/graph.json");
    let files = (0..trials).map(|trial| format!("{rewards}/tower.test.reward.{trial}.npy"));
    let (expected, rewards): (Vec<[f64; 3]>, _) =
        python("chemistry_run.py", [graph.clone()].into_iter().chain(files).map(|file| workshop.path(&file)));
    let findings: Value = serde_json::from_slice(&workshop.read(&graph)).unwrap();
    assert!(expected.len() >= 10);
    for (test, figures) in findings["tests"].as_array().unwrap().iter().zip(expected) {
        for (key, theirs) in ["statistic", "degrees_of_freedom", "p_value"].into_iter().zip(figures) {
            assert!(
                (test["result"][key].as_f64().unwrap() - theirs).abs() <= 1e-9 * theirs,
                "{key} {theirs}: {test}"
            );
        }
    }
    rewards
}

#[test]
fn the_originals_command_gives_rewards_a_graph_and_a_policy_for_a_chip() {
    let workshop = Workshop::default();
    let outcome = workshop.json(
        "trainer --env chemistry --exp_name trial --mode OOD-S --agent GRADER --grader_model causal --graph jungle \
         --trials 2 --shuffle-objects",
    );
    assert!(mean(&outcome["trial_returns"]) >= 0.95 && mean(&outcome["wrong_edges"]) <= 1.0, "{outcome}");
    let rewards = read_in_python(&workshop, "log/trial", "log/trial", 2);
    assert!(
        rewards
            .iter()
            .zip(outcome["trial_returns"].as_array().unwrap())
            .all(|(each, last)| each[19..] == [last.clone()])
    );
    assert!(workshop.text("log/trial/graph.svg").contains("discovered"));

    assert!(mean_return(&outcome) >= 0.9 && workshop.read("log/trial/model.policy").len() < 64 << 10);
    let play = |target: &str| workshop.json(&format!("policy eval log/trial --mode IID --on {target}"));
    assert!(mean_return(&play("host")) >= 0.9);
    assert_eq!(play("qemu:cortex-m4"), play("host"));
}

#[test]
fn the_papers_method_tests_as_scipy_does() {
    let workshop = Workshop::default();
    let flags =
        "--trials 1 --episodes 12 --test-every 6 --evaluation-episodes 2 --candidates 50 --fit-epochs 2";
    workshop.run(&format!(
        "trainer --env chemistry --preset grader-paper {flags} {BRIEFLY} --exp_name a --out run"
    ));
    assert_eq!(read_in_python(&workshop, "run", "run/log/a", 1)[0].len(), 2);
}

#[test]
fn every_model_learns_a_small_world() {
    for model in ["full", "mlp", "gnn", "oracle", "oracle --node-network gru"] {
        let flags = "--objects 3 --colours 3 --trials 1 --episodes 50 --test-every 50";
        let outcome = Workshop::default()
            .json(&format!("trainer --env chemistry {flags} {BRIEFLY} --grader_model {model}"));
        assert!(
            mean(&outcome["trial_returns"]) >= 0.9 && outcome["wrong_edges"].is_null(),
            "{model}: {outcome}"
        );
    }
}

#[test]
fn trials_depend_neither_on_threads_nor_on_being_resumed() {
    let workshop = Workshop::default();
    let train = format!("trainer --env chemistry --trials 2 --episodes 30 --checkpoint-seconds 0 {BRIEFLY}");
    workshop.run(&format!("{train} --threads 1 --out run"));
    let results = || {
        ["model.policy", "trials.json", "trials/1/graph.json"]
            .map(|name| workshop.read(&format!("run/{name}")))
    };
    let unbroken = results();
    for trial in ["run", "run/trials/1"] {
        let checkpoints = std::fs::read_dir(workshop.path(trial).join("checkpoints")).unwrap();
        std::fs::remove_file(checkpoints.map(|entry| entry.unwrap().path()).max().unwrap()).unwrap();
    }
    assert_eq!(
        workshop.notes("trainer --resume run --threads 3 --force").matches("resuming at step").count(),
        2
    );
    assert!(results() == unbroken);
    workshop.fails("trainer --resume run --trials 1", "`trials` cannot be 1");
}

#[test]
fn only_steps_that_someone_chose_cut_a_trial_short() {
    let (workshop, train) = (Workshop::default(), format!("trainer --env chemistry --trials 1 {BRIEFLY}"));
    workshop.run(&format!("{train} --episodes 2 --out first"));
    assert!(
        !workshop
            .notes("trainer --config first/config.toml --episodes 10 --force --out again")
            .contains("ended it")
    );
    assert!(workshop.text("again/trials.json").contains(r#""episodes": 10"#));
    assert!(workshop.notes(&format!("{train} --steps 30")).contains("of its 200 episodes"));
}

#[test]
fn a_sweep_tabulates_each_agent_beside_random_play() {
    let workshop = Workshop::default();
    workshop.write("brief.toml", "trials = 5\nepisodes = 20\ngate_steps = 300\nforce = true");
    workshop.run("trainer sweep -e chemistry -a grader sac -s 1 --config brief.toml --set objects=2,3 --set distill_steps=512");
    let mut table = csv::Reader::from_path(workshop.path("runs/benchmark/chemistry.csv")).unwrap();
    let rows: Vec<csv::StringRecord> = table.records().map(Result::unwrap).collect();
    let names: Vec<_> =
        rows.iter().map(|row| [&row[0], &row[1], &row[2], &row[5], &row[6]].join(" ")).collect();
    let expected = [2, 3]
        .map(|objects| ["grader", "random", "sac"].map(|agent| format!("IID chain {objects} {agent} 5")));
    assert_eq!(names, expected.concat());
    let figures = |row: usize| [8, 7, 9].map(|column| rows[row][column].parse::<f64>().unwrap());
    assert!((0..6).all(|row| figures(row).is_sorted()) && figures(0)[1] > figures(1)[2], "{rows:?}");
    assert!(workshop.read("runs/benchmark/chemistry.png").starts_with(b"\x89PNG"));
}

#[test]
fn trials_stored_in_version_1_are_reported_and_their_model_still_teaches() {
    let (workshop, job) = (Workshop::default(), "runs/benchmark/chemistry-grader-seed1");
    std::fs::create_dir(workshop.path("runs")).unwrap();
    let golden = repository("tests/golden/chemistry-version-1");
    succeed(Command::new("cp").arg("-r").arg(golden).arg(workshop.path("runs/benchmark")));
    let notes =
        workshop.notes(&format!("trainer sweep -e chemistry -a grader -s 1 --config {job}/given.toml"));
    assert!(notes.contains("1 of 1 jobs are finished"), "{notes}");
    let table = workshop.text("runs/benchmark/chemistry.csv");
    assert!(table.ends_with(",grader,1,1.0,,,0.0\nIID,chain,2,3,false,random,1,0.37,,,\n"), "{table}");

    let findings = || ["graph.json", "trials.json"].map(|name| workshop.text(&format!("{job}/{name}")));
    let stored = findings();
    let outcome = workshop.json(&format!("trainer --resume {job} --distill-steps 20000"));
    assert!(mean_return(&outcome) >= 0.99 && outcome["steps"] == 111, "{outcome}");
    assert_eq!(findings(), stored);
}

#[test]
fn a_mistake_gets_its_cause_and_leaves_no_folder() {
    let workshop = Workshop::default();
    for (flags, cause) in [
        ("chemistry --graph ring", "chain, collider, jungle, full"),
        ("chemistry --objects 13", "`objects` must be from 2 to 12"),
        ("chemistry --trials 0", "`trials` must be from 1"),
        ("chemistry --exp_name ../up", "cannot name a folder"),
        ("chemistry --agent SAC --planner beam", "means nothing to sac"),
        ("chemistry --grader_model gnn --engine native", "torch"),
        ("chemistry --export best", "tests choose nothing"),
        ("chemistry --stop-at-return 0.5", "tests choose nothing"),
        ("chemistry --action-delay 1", "`action_delay` must be left out"),
        ("CartPole-v1 --graph full", "chemistry"),
        ("CartPole-v1 --algo sac --trials 2", "are for chemistry"),
    ] {
        workshop.fails(&format!("trainer --env {flags}"), cause);
    }
    assert!(!workshop.path("runs").exists() && !workshop.path("log").exists());
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn the_default_agent_meets_its_marks_in_any_order_of_the_objects() {
    for graph in GRAPHS {
        for (mode, mark) in [("IID", 0.95), ("OOD-S", 0.8)] {
            for order in ["", "--shuffle-objects"] {
                let found = default_agent(&format!("--graph {graph} --mode {mode} {order}"));
                assert!(found.success >= mark && found.wrong_edges <= 1.0, "{graph} {mode}: {found:?}");
                assert!(
                    found.bytes < 64 << 10 && (mode != "IID" || found.distilled >= 0.9),
                    "{graph}: {found:?}"
                );
            }
        }
    }
}
