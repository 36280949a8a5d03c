//! A run gives the same bytes however it is stopped, and no failure costs what it has saved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use end_to_end::{Workshop, largest_difference, repository};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const LANDER: &str = "trainer --env LunarLander-v2 --steps 150000 --envs 6 --rollout-steps 100 --epochs 2";
/// This run's replay buffer fills and wraps.
const PENDULUM: &str = "trainer --env Pendulum-v1 --algo sac --steps 10000 --envs 4 --buffer-size 3000 \
    --updates-per-step 0.5 --batch-size 64";
const CAR: &str = "trainer --env MountainCar-v0 --algo dqn --steps 30000 --buffer-size 5000 --noise-steps 3 \
    --log-interval 2 --evaluate-every 1000 --evaluation-episodes 2 --export best";
const PENALIZED: &str = "trainer --env Pendulum-v1 --steps 60000 --envs 6 --rollout-steps 100 --epochs 2 \
    --surrogate-objective kl-penalty --gsde true --noise-steps 7 --initial-deviation 0.1";
const BRIEF_EXPORT: &str = "--gate-steps 2000 --scored-episodes 2 --weights int16 --force";
const BRIEF: &str = "trainer --env CartPole-v1 --steps 2048 --out run";

fn trainings() -> [String; 5] {
    let on_torch = format!("{LANDER} --engine torch");
    [LANDER, &on_torch, PENDULUM, CAR, PENALIZED].map(|line| format!("{line} {BRIEF_EXPORT}"))
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let contents = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { [(path.clone(), std::fs::read(path).unwrap())].into() }
    };
    std::fs::read_dir(folder).unwrap().flat_map(|entry| contents(entry.unwrap().path())).collect()
}

/// Returns the rows of a run's log without the column of seconds.
fn log(workshop: &Workshop, run: &str) -> Vec<String> {
    let text = String::from_utf8(workshop.read(&format!("{run}/log.csv"))).unwrap();
    text.lines()
        .map(|line| {
            line.split(',').enumerate().filter(|(column, _)| *column != 4).map(|(_, cell)| cell).collect()
        })
        .collect()
}

fn rows(workshop: &Workshop) -> usize {
    std::fs::read_to_string(workshop.path("run/log.csv")).map_or(0, |log| log.lines().skip(1).count())
}

/// Starts a run, and returns once its log has `wanted` rows.
fn start(workshop: &Workshop, line: &str, wanted: usize) -> Child {
    let mut child = workshop.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while rows(workshop) < wanted {
        assert!(child.try_wait().unwrap().is_none(), "the run ended too soon");
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

fn stop(mut child: Child, signal: Signal) -> Option<i32> {
    send(&child, signal);
    child.wait().unwrap().code()
}

#[test]
fn the_thread_count_changes_no_byte_and_the_seed_does() {
    for line in trainings() {
        let workshop = Workshop::default();
        let [one, two, five, other] = [(1, 1), (1, 2), (1, 5), (2, 2)].map(|(seed, threads)| {
            workshop.run(&format!("{line} --seed {seed} --threads {threads} --out {seed}-{threads}"));
            workshop.read(&format!("{seed}-{threads}/model.policy"))
        });
        assert!(one == two && one == five && one != other, "{line}");
    }
}

#[test]
fn a_run_that_is_killed_and_interrupted_ends_as_an_unbroken_one() {
    for line in trainings() {
        let workshop = Workshop::default();
        workshop.run(&format!("{line} --out unbroken"));

        // The run is stopped before any checkpoint, among frequent ones, by Ctrl-C, and past the last checkpoint.
        let resume = |flags: &str, rows| start(&workshop, &format!("trainer --resume run {flags}"), rows);
        assert_eq!(stop(start(&workshop, &format!("{line} --out run"), 3), Signal::SIGKILL), None);
        assert_eq!(stop(resume("--checkpoint-seconds 0", 20), Signal::SIGKILL), None);
        assert_eq!(stop(resume("--checkpoint-seconds 999", 35), Signal::SIGINT), Some(130));
        assert_eq!(stop(resume("--threads 1", rows(&workshop) + 3), Signal::SIGKILL), None);
        assert!(!workshop.path("run/model.policy").exists());

        workshop.run("trainer --resume run --force");
        for name in ["model.policy", "model.onnx", "quantization.json", "curve.svg", "evaluations.csv"] {
            let [resumed, unbroken] = ["run", "unbroken"].map(|run| workshop.read(&format!("{run}/{name}")));
            assert!(resumed == unbroken, "{name} differs after {line}");
        }
        assert_eq!(log(&workshop, "run"), log(&workshop, "unbroken"));
    }
}

#[test]
fn a_checkpoint_of_either_engine_resumes_on_the_other() {
    let ppo = ("--env CartPole-v1", "--steps 3072", 4096);
    let sac = ("--env Pendulum-v1 --algo sac --activation tanh", "--steps 300", 320);
    let dqn = (
        "--env Acrobot-v1 --algo dqn --activation tanh --warmup-steps 200 --target-every 50",
        "--steps 300",
        400,
    );
    let a2c =
        ("--env Acrobot-v1 --algo a2c --activation tanh --envs 4 --rollout-steps 8", "--steps 320", 384);
    for ((task, first_part, steps), [first, second]) in [ppo, sac, dqn, a2c]
        .into_iter()
        .flat_map(|case| [(case, ["native", "torch"]), (case, ["torch", "native"])])
    {
        let workshop = Workshop::default();
        let [stayed, moved] = [first, second].map(|engine| {
            let briefly = "--gate-steps 500 --scored-episodes 2 --evaluation-episodes 1 --force";
            workshop.run(&format!("trainer {task} {first_part} --engine {first} {briefly} --out {engine}"));
            let outcome = workshop
                .json(&format!("trainer --resume {engine} --steps {steps} --engine {engine} --force"));
            assert_eq!((&outcome["engine"], &outcome["steps"]), (&engine.into(), &steps.into()));
            workshop.tensor(&format!("{engine}/checkpoints/step-{steps:010}.safetensors"), "actor.parameters")
        });
        // A lost optimiser moment or target network would move a weight by about the learning rate in each update.
        let difference = largest_difference(&stayed, &moved);
        assert!(difference < 1e-4, "{task}, from {first}: {difference}");
    }
}

#[test]
fn a_folder_that_holds_a_run_is_left_alone() {
    let workshop = Workshop::default();
    workshop.run(BRIEF);
    let before = files(&workshop.path("run"));
    workshop.fails(&format!("{BRIEF} --seed 2"), "already holds another run");
    workshop.fails("trainer --resume run --seed 2", "`seed` = 1, which cannot change");
    workshop
        .fails("trainer --resume run --env LunarLander-v2", "`env` = \"CartPole-v1\", which cannot change");
    workshop.fails("trainer --resume run --steps 100", "already done 2048 steps");
    assert!(files(&workshop.path("run")) == before);

    let edited = String::from_utf8(workshop.read("run/config.toml")).unwrap().replace("seed = 1", "seed = 2");
    workshop.write("run/config.toml", edited);
    workshop.fails("trainer --resume run", "`seed` = 1, which cannot change");
}

#[test]
fn two_processes_cannot_share_a_run() {
    let workshop = Workshop::default();
    let first = start(&workshop, "trainer --env CartPole-v1 --steps 1000000000 --out run", 1);
    let second = workshop.command("trainer --resume run --steps 1").output().unwrap();
    stop(first, Signal::SIGKILL);
    assert!(String::from_utf8(second.stderr).unwrap().contains("still going"));
}

#[test]
fn a_diverging_run_stops_and_exports_nothing() {
    let workshop = Workshop::default();
    workshop.fails(&format!("{BRIEF} --learning-rate 1e30"), "training diverged");
    assert!(!workshop.path("run/model.policy").exists() && !workshop.path("run/checkpoints").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_stops_the_run_and_keeps_what_was_saved() {
    let workshop = Workshop::default();
    workshop.run(BRIEF);
    let saved = || {
        ["model.policy", "checkpoints/step-0000002048.safetensors"]
            .map(|name| workshop.read(&format!("run/{name}")))
    };
    let before = saved();
    for next_write in ["config.toml", "checkpoints/step-0000004096.safetensors", "model.policy"] {
        std::os::unix::fs::symlink("/dev/full", workshop.path(&format!("run/{next_write}.partial"))).unwrap();
        workshop
            .fails("trainer --resume run --steps 4096", &format!("{next_write}: No space left on device"));
        assert!(saved() == before);
    }
    assert_eq!(workshop.json("trainer --resume run")["steps"], 4096);
}

#[test]
fn a_damaged_checkpoint_is_named_and_kept() {
    let workshop = Workshop::default();
    workshop.run(BRIEF);
    let name = "run/checkpoints/step-0000002048.safetensors";
    let mut flipped = workshop.read(name);
    *flipped.iter_mut().nth_back(1003).unwrap() ^= 1;
    for damaged in [&flipped[..5000], &flipped] {
        workshop.write(name, damaged);
        let before = files(&workshop.path("run"));
        workshop.fails("trainer --resume run", name);
        assert!(files(&workshop.path("run")) == before);
    }
    std::fs::remove_file(workshop.path(name)).unwrap();
    workshop.fails("trainer --resume run", "a finished policy but no checkpoint");
}

#[test]
fn two_terminations_still_leave_a_checkpoint() {
    let workshop = Workshop::default();
    let child = start(&workshop, "trainer --env LunarLander-v2 --checkpoint-seconds 999 --out run", 1);
    send(&child, Signal::SIGTERM);
    assert_eq!(stop(child, Signal::SIGTERM), Some(130));
    assert!(
        files(&workshop.path("run/checkpoints")).keys().any(|path| path.to_str().unwrap().contains("step-"))
    );
}

#[test]
fn a_run_that_met_its_goal_trains_on_once_that_is_taken_back() {
    let workshop = Workshop::default();
    let steps = workshop.json("trainer --env CartPole-v1 --stop-at-return 20 --steps 4e4 --force --out run")
        ["steps"]
        .clone();
    assert!(steps.as_u64().unwrap() < 40_000);
    assert!(!String::from_utf8(workshop.read("run/config.toml")).unwrap().contains("force"));
    assert!(workshop.notes("trainer --resume run").contains("stop_at_return=none"));
    assert_eq!(workshop.json("trainer --resume run --set stop_at_return=none")["steps"], 40_000);
    assert!(workshop.notes("trainer --resume run --stop-at-return 501").contains("steps ran out"));
}

#[test]
fn a_lone_checkpoint_exports_the_runs_policy_and_never_over_an_earlier_export() {
    let workshop = Workshop::default();
    workshop.run("trainer --env Pendulum-v1 --algo td3 --steps 400 --warmup-steps 200 --hidden 8 --gate-steps 400 --out run");
    let export = "trainer export run/checkpoints/step-0000000400.safetensors --out exported";
    workshop.run(export);
    assert_eq!(workshop.read("exported/model.policy"), workshop.read("run/model.policy"));
    workshop.fails(export, "which a run would replace: choose another --out");
}

#[test]
fn runs_stored_in_version_1_resume_whole() {
    for (name, float_mean_return, more_steps) in [
        ("run-version-1", 391.67, 12_000),
        ("sac-run-version-1", -1239.995, 700),
        ("dqn-run-version-1", 13.91, 6000),
        ("distill-run-version-1", 308.28, 8192),
        ("pair-run-version-1", 0.438, 160_000),
    ] {
        let (workshop, golden) = (Workshop::default(), repository("tests/golden").join(name));
        std::fs::create_dir_all(workshop.path("run/checkpoints")).unwrap();
        for (path, contents) in files(&golden) {
            workshop.write(&format!("run/{}", path.strip_prefix(&golden).unwrap().display()), contents);
        }
        let rows = log(&workshop, "run");
        let found = workshop.json("trainer --resume run --force")["float_mean_return"].as_f64().unwrap();
        assert!((found - float_mean_return).abs() < 0.005, "{name}: {found}");
        let outcome = workshop.json(&format!("trainer --resume run --steps {more_steps} --force"));
        assert_eq!(outcome["steps"], more_steps);
        assert!(log(&workshop, "run").starts_with(&rows));
    }
}
