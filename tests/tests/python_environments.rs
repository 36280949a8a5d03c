//! Tests the bridge to Gymnasium: spaces, arguments, faults, and the workers' lifetimes.

use std::process::{Child, Output, Stdio};

use end_to_end::{Workshop, mean_return, wait_until};

const COUNTER: &str = "trainer --python ./python --env gym:environments.py:Counter-v0 --out run";

#[test]
fn the_shipped_lander_scores_alike_in_gymnasium() {
    let workshop = Workshop::with_python();
    let score = |flags: &str| {
        mean_return(&workshop.json(&format!("policy eval lander.policy --episodes 200 {flags}")))
    };
    let (native, bridged) = (score(""), score("--env gym:LunarLander-v3 --python ./python"));
    assert!((native - bridged).abs() <= 10.0, "{native} against {bridged}");
}

#[test]
fn every_kind_of_space_is_learned_and_runs_on_a_chip() {
    let workshop = Workshop::with_python();
    for (sees, does) in [("box", "dict"), ("discrete", "multi"), ("multi", "box"), ("dict", "discrete")] {
        workshop.run(&format!(
            "trainer --python ./python --env gym:environments:Echo --env-arg sees={sees} --env-arg does={does} \
             --steps 16000 --rollout-steps 64 --hidden 16 --learning-rate 0.01 --gate-steps 2000 --out {sees}"
        ));
        // The policy file stores the environment's arguments.
        let play = |target| {
            workshop.json(&format!(
                "policy eval {sees}/model.policy --python ./python --episodes 30 --on {target}"
            ))
        };
        assert_eq!(mean_return(&play("host")), 1.0, "{sees} and {does}");
        assert_eq!(play("qemu:cortex-m0"), play("host"));
        assert_eq!(mean_return(&play("tract")), 1.0);
    }
    workshop.write("input.csv", "sign,gyro_1,gyro_0\n2,0.5,0.5\n0,0.5,0.5\n");
    assert_eq!(workshop.run("policy run dict/model.policy --input input.csv"), "2\n0\n");
}

#[test]
fn a_run_depends_neither_on_its_workers_nor_on_being_resumed() {
    let workshop = Workshop::with_python();
    let train = "trainer --python ./python --env gym:CartPole-v1 --env-arg max_episode_steps=30 --envs 5 --rollout-steps 40 \
        --learning-rate-schedule none --action-delay 1 --action-repeat 2 --action-history 1 --weights int16 --force \
        --gate-steps 1000";
    workshop.run(&format!("{train} --steps 4000 --threads 1 --out whole"));
    workshop.run(&format!("{train} --steps 2000 --threads 3 --out parts"));
    assert!(!workshop.notes("trainer --resume parts --steps 4000 --force").contains("did not replay"));
    assert_eq!(workshop.read("whole/model.policy"), workshop.read("parts/model.policy"));
}

#[test]
fn no_stored_transition_spans_two_episodes() {
    for id in ["Counter-v0", "Restarting-v0"] {
        let workshop = Workshop::with_python();
        workshop.run(&format!(
            "{} --algo dqn --steps 2000 --envs 4 --warmup-steps 1900 --gate-steps 300",
            COUNTER.replace("Counter-v0", id)
        ));
        let rows = workshop.tensor("run/checkpoints/step-0000002000.safetensors", "replay.rows");
        let mut endings = [0; 3];
        for &[episode, step, _, next_episode, next_step, _, ending] in rows.as_chunks().0 {
            assert_eq!((next_episode, next_step), (episode, step + 1.0));
            let (terminated, goes_on, truncated) = (0, 1, 2);
            let expected = if next_step == 3.0 + episode % 9.0 {
                terminated
            } else if next_step == 8.0 {
                truncated
            } else {
                goes_on
            };
            assert_eq!(ending, expected as f32);
            endings[expected] += 1;
        }
        assert!(endings.iter().all(|&count| count > 50), "{endings:?}");
    }
}

fn names(workshop: &Workshop, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(workshop.path(folder)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Starts a long run, and has its environment go wrong once there is a checkpoint.
fn go_wrong(workshop: &Workshop, fault: &str, flags: &str) -> Child {
    let line = format!(
        "{COUNTER} --env-arg fault={fault} --steps 1e9 --evaluate-every 1e9 --checkpoint-seconds 0 {flags}"
    );
    let child = workshop.command(&line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("there is a checkpoint", || workshop.path("run/curve.svg").exists());
    workshop.write("go-wrong", "");
    child
}

/// Checks that no process still runs in the workshop, as the workers, their watchdogs and their children all did.
fn check_nothing_lives_on(workshop: &Workshop) {
    assert!(names(workshop, "").iter().any(|name| name.ends_with(".pid")));
    let folder = workshop.path("").canonicalize().unwrap();
    let is_here = |process: std::io::Result<std::fs::DirEntry>| {
        process
            .and_then(|process| process.path().join("cwd").read_link())
            .is_ok_and(|current| current == folder)
    };
    wait_until("every worker has ended", || !std::fs::read_dir("/proc").unwrap().any(is_here));
}

#[test]
fn each_fault_is_explained_and_costs_no_checkpoint() {
    let cases: [(&str, &[&str]); 7] = [
        ("raises", &["Traceback", "environments.py", "in raises", "ValueError: the gearbox has jammed"]),
        ("hangs", &["has not answered for 5 s", "--env-timeout", "environments.py", "in hangs"]),
        ("exits", &["died (exit status: 7)"]),
        ("crashes", &["died (signal: 11", "in crashes"]),
        ("observes_nan", &["observed NaN as `observation_1`"]),
        ("pays_nan", &["NaN or infinite reward"]),
        ("changes_shape", &["has the shape (1,), and its space has (2,)"]),
    ];
    for (fault, clues) in cases {
        let workshop = Workshop::with_python();
        let flags = if fault == "hangs" { "--env-timeout 5" } else { "" };
        let Output { status, stdout, stderr } = go_wrong(&workshop, fault, flags).wait_with_output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.code() == Some(1) && stdout.is_empty(), "{fault}: {status}\n{stderr}");
        assert!(clues.iter().all(|clue| stderr.contains(clue)), "{fault}: {stderr}");
        check_nothing_lives_on(&workshop);

        std::fs::remove_file(workshop.path("go-wrong")).unwrap();
        let latest = names(&workshop, "run/checkpoints").into_iter().max().unwrap();
        let steps: u64 = latest.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
        let notes = workshop.notes(&format!(
            "trainer --resume run --steps {} --weights int16 --gate-steps 300 --force",
            steps + 8
        ));
        assert!(notes.contains(&format!("resuming at step {steps}")), "{notes}");
    }
}

#[test]
fn no_worker_outlives_a_killed_trainer_even_while_it_hangs() {
    let workshop = Workshop::with_python();
    let mut trainer = go_wrong(&workshop, "hangs", "--env-timeout 500");
    wait_until("a worker hangs", || workshop.path("hanging").exists());
    trainer.kill().unwrap();
    trainer.wait().unwrap();
    check_nothing_lives_on(&workshop);
}

#[test]
fn what_an_environment_prints_stays_out_of_the_result() {
    let workshop = Workshop::with_python();
    workshop.write("go-wrong", "");
    let Output { stdout, stderr, .. } = end_to_end::succeed(
        &mut workshop
            .command(&format!("{COUNTER} --env-arg fault=prints --steps 2048 --gate-steps 300 --json")),
    );
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&stdout).unwrap()["steps"], 2048);
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(
        ["from Python", "from native code", "prints goes to standard error"]
            .iter()
            .all(|text| stderr.contains(text))
    );
}

#[test]
fn a_dictionarys_units_go_by_key_and_an_ignored_seed_is_pointed_out() {
    let workshop = Workshop::with_python();
    let train = "trainer --python ./python --env gym:environments:Keyed --env-arg max_episode_steps=50 --steps 64 --out run";
    workshop.fails(
        &format!("{train} --env-arg units=['rad','rad/s']"),
        "must be a dict with keys among ['rate', 'tilt']",
    );
    let notes = workshop.notes(&format!("{train} --env-arg units={{'tilt':'rad'}}"));
    assert!(notes.contains("one seed starts two different episodes"), "{notes}");
    let tilt = &workshop.json("policy inspect run/model.policy")["observations"][1];
    assert_eq!([&tilt["name"], &tilt["unit"]], ["tilt", "rad"]);

    let tune = train.replace("--out", "--init-from");
    workshop.fails(
        &format!("{tune} --env-arg units={{'tilt':'deg'}}"),
        "learned on `tilt` [rad] where this environment has `tilt` [deg]",
    );
}

#[test]
fn mistakes_are_named() {
    let workshop = Workshop::with_python();
    workshop.write("broken.py", "import absent_package\n");
    let cases = [
        ("gym:CartPol-v1", "Did you mean: `CartPole`"),
        ("gym:environments.py:Countr-v0", "environments.py registers Counter-v0"),
        ("gym:environments.py", "lacks an id"),
        ("gym:absent.py:Robot-v0", "there is no file"),
        ("gym:broken.py:Robot-v0", "pass --python with an interpreter that has it"),
        ("gym:os:abort", "os registers nothing"),
        ("gym:CartPole-v1 --env-arg gravty=3", "unexpected keyword argument 'gravty'"),
        ("gym:CartPole-v1 --env-arg gravity", "is not KEY=VALUE"),
        ("CartPole-v1 --env-arg gravty=3", "did you mean `gravity`?"),
    ];
    for (env, cause) in cases {
        workshop.fails(&format!("trainer --python ./python --env {env}"), cause);
    }
    workshop.fails("trainer --python ./absent --env gym:CartPole-v1", "cannot run ./absent");
    workshop.fails(
        "policy eval lander.policy --python ./python --env gym:CartPole-v1",
        "observation has 8 values",
    );
    assert!(!workshop.path("runs").exists());
}
