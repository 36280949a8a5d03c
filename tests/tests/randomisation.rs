//! Tests `--randomize` and `--curriculum`.

use end_to_end::{Workshop, mean_return};
use serde_json::{Value, json};

const SCALES: &str = "--env gym:varied.py:Scales --python ./python";
const BRIEFLY: &str = "--steps 4096 --gate-steps 300 --force";

fn mean_of(result: &Value, name: &str) -> f64 {
    result["info"][name]["mean"].as_f64().unwrap_or_else(|| panic!("{name} in {result}"))
}

/// Returns the mean of one name in each of training's rows of `info.csv`.
fn in_training(workshop: &Workshop, name: &str) -> Vec<f64> {
    let text = workshop.text("run/info.csv");
    let rows = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
    rows.filter(|row| row[1..3] == ["train", name]).map(|row| row[4].parse().unwrap()).collect()
}

#[test]
fn the_file_records_the_ranges_and_every_score_is_across_them() {
    let workshop = Workshop::with_python();
    let outcome = workshop
        .json(&format!("trainer {SCALES} --randomize mass=1..3 --randomize legs=3..4 {BRIEFLY} --out run"));
    assert_eq!(
        workshop.json("policy inspect run")["env_setup"]["randomize"],
        json!(["mass=1..3", "legs=3..4"])
    );
    let score = workshop.json("policy eval run");
    for result in [&outcome, &score] {
        assert!((mean_of(result, "terms/weight") - 20.0).abs() < 2.0, "{result}");
        assert!((mean_of(result, "legs") - 3.5).abs() < 0.15, "{result}");
    }
    // Uniform weights from 10 to 30 give five steps this deviation, and whole masses would give more.
    assert!((score["std_return"].as_f64().unwrap() - 28.9).abs() < 4.0, "{score}");
    let report: Value = serde_json::from_str(&workshop.text("run/quantization.json")).unwrap();
    assert!(
        (report["attempts"][0]["closed_loop"]["float_mean_return"].as_f64().unwrap() - 100.0).abs() < 20.0,
        "{report}"
    );

    for (flags, weight) in
        [("--env-arg mass=2.5", 25.0), ("--randomize none", 10.0), ("--randomize mass=0.1..0.1001", 1.0)]
    {
        let score = workshop.json(&format!("policy eval run --episodes 5 {flags}"));
        assert!((mean_of(&score, "terms/weight") - weight).abs() < 0.01, "{flags}: {score}");
    }
}

#[test]
fn a_curriculum_moves_in_training_and_every_score_is_at_its_end() {
    for algorithm in ["--steps 16384", "--algo sac --steps 800 --warmup-steps 700"] {
        let workshop = Workshop::with_python();
        let outcome = workshop.json(&format!("trainer {SCALES} --curriculum mass=3..1 {algorithm} --evaluate-every 400 --gate-steps 300 --force --out run"));
        let weights = in_training(&workshop, "terms/weight");
        assert!(
            weights[0] == 30.0 && weights.last() == Some(&10.0) && weights.is_sorted_by(|a, b| a >= b),
            "{weights:?}"
        );
        assert!(weights.iter().any(|weight| (15.0..25.0).contains(weight)), "{weights:?}");
        let rows = workshop.text("run/info.csv");
        let evaluations: Vec<_> =
            rows.lines().filter(|row| row.contains("evaluation,terms/weight")).collect();
        assert!(
            evaluations.len() > 1 && evaluations.iter().all(|row| row.ends_with(",10.0")),
            "{evaluations:?}"
        );
        assert_eq!(
            [&outcome, &workshop.json("policy eval run")].map(|result| mean_of(result, "terms/weight")),
            [10.0; 2]
        );
    }
}

#[test]
fn an_environments_own_curriculum_outlives_the_copies_that_a_draw_replaces() {
    let workshop = Workshop::with_python();
    let outcome = workshop.json(&format!(
        "trainer --env gym:varied.py:Veteran --python ./python --randomize mass=1..3 {BRIEFLY} --out run"
    ));
    assert!(*in_training(&workshop, "played").last().unwrap() > 30.0);
    assert!(
        mean_of(&outcome, "played") > 40.0 && (mean_of(&outcome, "terms/weight") - 20.0).abs() < 2.0,
        "{outcome}"
    );
}

#[test]
fn a_randomised_run_is_repeatable_and_resumes_to_the_same_bytes() {
    let conditions = "--randomize action_delay=0..2 --randomize action_gain=0.8..1.2 --randomize observation_bias=-0.1..0.1 \
                      --randomize observation_dropout=0..0.2 --randomize observation_noise=0..0.1 --curriculum action_lag=0..0.1";
    for (env, arguments) in [
        ("--env Pendulum-v1", "--randomize m=0.5..1.5 --privileged m,action_gain"),
        ("--env Pendulum-v1 --algo td3 --warmup-steps 8000", "--randomize l=0.5..1.5"),
        (
            "--env gym:examples/balancer/balancer.py:Balancer-v0 --python ./python",
            "--randomize height=0.2..0.4 --randomize delay=0..3",
        ),
        (
            "--env mjcf:examples/furuta/furuta.xml --task examples/furuta/task.py",
            "--randomize rod.mass=0.02..0.03",
        ),
    ] {
        let workshop = Workshop::with_examples();
        let train = format!(
            "trainer {env} {arguments} {conditions} --steps 8192 --checkpoint-seconds 0 --gate-steps 500 --scored-episodes 2 --evaluation-episodes 2 --force"
        );
        workshop.run(&format!("{train} --out run"));
        workshop.run(&format!("{train} --out again --threads 1"));
        assert!(workshop.read("run/model.policy") == workshop.read("again/model.policy"), "{env}");
        workshop.check_resumes_exactly("run");
    }
}

#[test]
fn a_batched_simulator_gets_a_value_for_each_copy_even_of_how_it_starts() {
    let workshop = Workshop::with_python();
    let env = "--env gym:varied.py:ManyScales --python ./python";
    let outcome = workshop
        .json(&format!("trainer {env} --randomize mass=1..3 --randomize height=10..20 {BRIEFLY} --out run"));
    assert!(
        (mean_of(&outcome, "mass") - 2.0).abs() < 0.2 && (mean_of(&outcome, "start") - 15.0).abs() < 1.0,
        "{outcome}"
    );
    assert!((mean_return(&outcome) - 5.0 * (mean_of(&outcome, "mass") - 0.5)).abs() < 1e-6, "{outcome}");
    assert!(in_training(&workshop, "mass").iter().all(|mass| (mass - 2.0).abs() < 0.2));
    assert_eq!(workshop.json("policy eval run"), workshop.json("policy eval run"));
    workshop.fails(&format!("trainer {env} --randomize tare=0..1"), "set_arguments(copies, tare=None)");
}

#[test]
fn each_native_tasks_constants_change_its_episodes() {
    let workshop = Workshop::default();
    for model in [
        "CartPole-v1",
        "Acrobot-v1",
        "MountainCar-v0",
        "MountainCarContinuous-v0",
        "Pendulum-v1",
        "LunarLander-v2",
    ] {
        workshop.run(&format!("trainer --env {model} --steps 1 --gate-steps 200 --scored-episodes 1 --evaluation-episodes 1 --force --out {model}"));
        let hash = |flags: &str| {
            workshop.json(&format!("policy eval {model} --episodes 1 --sample-actions true {flags}"))["trajectory_hash"].clone()
        };
        let task = simulator::internal::Task::native(model, Default::default()).unwrap();
        assert!(task.spec().arguments.len() > 1, "{model}");
        for argument in &task.spec().arguments {
            let [same, more] = [1.0, 1.1].map(|factor| {
                hash(&format!("--env-arg {}={}", argument.name, factor * argument.value.unwrap()))
            });
            assert!(same == hash("") && more != same, "{model}: {}", argument.name);
        }
    }
}

#[test]
fn a_mistake_is_named_before_a_folder_is_made() {
    let workshop = Workshop::with_python();
    for (flags, cause) in [
        (format!("{SCALES} --randomize mas=1..2"), "no argument or condition `mas`; did you mean `mass`?"),
        (format!("{SCALES} --randomize mass=2..1"), "the range of `mass` is empty"),
        (format!("{SCALES} --curriculum mass=2..2"), "the range of `mass` is empty"),
        (format!("{SCALES} --randomize mass=1..4"), "with `mass` at 4"),
        (format!("{SCALES} --randomize mass=1..2 --curriculum mass=1..2"), "`mass` has two ranges"),
        ("--env Pendulum-v1 --randomize action_dealy=0..2".into(), "did you mean `action_delay`?"),
        ("--env Pendulum-v1 --randomize action_delay=0..1.5".into(), "whole number of steps"),
        (
            "--env Pendulum-v1 --randomize observation_bias.angular_velocty=0..1".into(),
            "did you mean `angular_velocity`?",
        ),
        ("--env Pendulum-v1 --randomize observation_dropout=0..1".into(), "is a probability"),
        ("--env Pendulum-v1 --randomize m=-1..1".into(), "`m` must be positive"),
        ("--env CartPole-v1 --randomize action_gain=0.5..1".into(), "needs continuous actions"),
        ("--env MountainCarContinuous-v0 --action-lag 0.1".into(), "pass --period"),
        ("--env overcooked:cramped_room --randomize action_delay=0..1".into(), "one agent"),
    ] {
        workshop.fails(&format!("trainer {flags}"), cause);
    }
    assert!(!workshop.path("runs").exists());
}

#[test]
fn a_config_file_may_give_the_ranges_as_a_table() {
    let workshop = Workshop::default();
    workshop
        .write("run.toml", "env = 'Pendulum-v1'\nrandomize = { m = [0.5, 1.5], action_delay = '0..2' }\n");
    let notes = workshop.notes(&format!("trainer --config run.toml {BRIEFLY}"));
    assert!(
        notes.contains("`m` from 0.5 to 1.5")
            && notes.contains("`action_delay` from 0 to 2 in whole numbers"),
        "{notes}"
    );
}

#[test]
fn a_flag_replaces_a_config_files_range_for_its_own_key_alone() {
    let workshop = Workshop::default();
    let ranges =
        "m = [0.5, 1.5]\nl = [1, 2]\ng = [9, 11]\naction_delay = [0, 2]\naction_gain.torque = [1, 2]";
    workshop.write("run.toml", format!("env = 'Pendulum-v1'\n[randomize]\n{ranges}"));
    workshop.run(&format!(
        "trainer -c run.toml --action-delay 1 --env-arg m=2 --randomize l=2..3 {BRIEFLY} --out run"
    ));
    let setup = &workshop.json("policy inspect run")["env_setup"];
    assert_eq!(setup["randomize"], json!(["g=[9,11]", "action_gain.torque=[1,2]", "l=2..3"]));
    let notes = workshop.notes("policy eval run --episodes 1 --env-arg g=3 --randomize g=4..5");
    assert!(notes.contains("`g` has a value and a range"), "{notes}");
}

#[test]
fn a_flag_replaces_a_stored_configs_range_for_its_own_key_alone() {
    let workshop = Workshop::default();
    let ranges = "--randomize m=0.5..1.5 --randomize g=9..11 --randomize action_delay=0..2";
    workshop.run(&format!("trainer --env Pendulum-v1 {ranges} {BRIEFLY} --out first"));
    workshop.run(
        "trainer -c first/config.toml --action-delay 1 --env-arg m=2 --randomize l=2..3 --force --out run",
    );
    assert_eq!(workshop.json("policy inspect run")["env_setup"]["randomize"], json!(["g=9..11", "l=2..3"]));
    workshop.fails("trainer --resume first --randomize g=8..11", "cannot change on resume");
}

#[test]
fn the_flags_that_allow_a_strangers_run_change_none_of_its_ranges() {
    let theirs = Workshop::with_python();
    let ranges = "--randomize legs=3..4 --randomize action_delay=0..1 --curriculum mass=3..1";
    theirs.run(&format!("trainer {SCALES} {ranges} {BRIEFLY} --out run"));
    let run = theirs.path("run").display().to_string();
    let policy = theirs.read("run/model.policy");
    for (command, out) in
        [(format!("-c {run}/config.toml --out again"), "again"), (format!("--resume {run}"), &run)]
    {
        let ours = Workshop::with_python();
        let allowing = "--randomize 'legs=3..4' --curriculum 'mass=3..1'";
        ours.fails(&format!("trainer {command}"), allowing);
        ours.run(&format!("trainer {command} {SCALES} {} --force", allowing.replace('\'', "")));
        assert!(ours.read(&format!("{out}/model.policy")) == policy, "{command}");
    }
}

#[test]
fn a_strangers_file_cannot_set_an_argument_through_a_range() {
    let [theirs, ours] = [(); 2].map(|()| Workshop::with_python());
    theirs.run(&format!("trainer {SCALES} --randomize mass=1..2 {BRIEFLY} --out run"));
    ours.write("theirs.policy", theirs.read("run/model.policy"));
    ours.fails(&format!("policy eval theirs.policy {SCALES}"), "--randomize 'mass=1..2'");
    ours.run(&format!("policy eval theirs.policy {SCALES} --randomize mass=1..2"));
    ours.run("policy eval theirs.policy");
}
