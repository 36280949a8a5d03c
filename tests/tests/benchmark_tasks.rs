//! Tests the benchmark tasks on their real simulators.

use end_to_end::benchmarks::{GOALS, Trial, random_return};
use end_to_end::{Workshop, mean_return};

/// These flags give a few updates of any algorithm, and just enough evaluation to show that the export works.
const BRIEF: &str = "-s 1 --steps 192 --set envs=2 --set rollout_steps=32 --set batch_size=32 --set epochs=2 \
    --set value_steps=2 --set evaluation_episodes=1 --set scored_episodes=1 --set gate_steps=200 --set force=true";
const BRIEF_DQN: &str = "--set warmup_steps=64 --set train_every=32";

/// Runs a brief sweep, plays each job's policy, and returns the number of jobs.
fn sweep_and_play(workshop: &Workshop, flags: &str) -> usize {
    let summary = workshop.json(&format!("trainer sweep {BRIEF} {flags}"));
    let jobs = summary["jobs"].as_array().unwrap();
    for job in jobs {
        let file = job["policy"].as_str().unwrap();
        let score = workshop.json(&format!("policy eval {file} --episodes 1"));
        assert!(job["steps"] == 192 && score["mean_length"].as_f64().unwrap() >= 1.0, "{job}: {score}");
        let log = workshop.text(&format!("{}/log.csv", job["run_dir"].as_str().unwrap()));
        assert!(log.lines().count() > 1 && !log.contains("NaN"), "{job}: {log}");
        println!("{file}: {}", mean_return(&score));
    }
    jobs.len()
}

#[test]
fn an_atari_game_and_a_masked_micro_rts_task_train_export_and_play() {
    let workshop = Workshop::default();
    assert_eq!(sweep_and_play(&workshop, "-a ppo vpg -e PongNoFrameskip-v4 MicrortsMining-v1"), 2);
    let play = |target| {
        workshop.json(&format!(
            "policy eval runs/benchmark/MicrortsMining-v1-ppo-seed1/model.policy --episodes 1 --on {target}"
        ))
    };
    assert_eq!(play("qemu:cortex-m4"), play("host"));
    for task in ["PongNoFrameskip-v4", "MicrortsMining-v1"] {
        let test =
            format!("trainer test --trained-model-path runs/benchmark/{task}-ppo-seed1 --num-test-run 1");
        workshop.run(&format!("{test} --env-arg max_episode_steps=3 --record-video last.gif"));
        assert_eq!(gif::Decoder::new(&workshop.read("last.gif")[..]).unwrap().into_iter().count(), 4);
    }
}

#[test]
#[ignore = "it installs every simulator: `cargo xtask test --full` runs it"]
fn every_job_of_the_matrix_trains_exports_and_plays() {
    let workshop = Workshop::default();
    let mujoco =
        "HalfCheetah Hopper Humanoid InvertedDoublePendulum InvertedPendulum Reacher Swimmer Walker2d"
            .split(' ')
            .map(|robot| format!("{robot}-v2"));
    for (flags, jobs) in [
        (BRIEF_DQN, 49),
        ("--procgen", 4),
        ("--microrts", 3),
        ("--no-mask-microrts", 3),
        ("--microrts-ai", 2),
        ("-a ppo vpg -e MicrortsDefeatCoacAIShaped-v3 --set network=gridnet -p gridnet", 1),
        (&format!("-a ppo vpg -e {}", mujoco.collect::<Vec<_>>().join(" ")), 16),
    ] {
        assert_eq!(sweep_and_play(&workshop, flags), jobs, "{flags}");
    }
}

#[test]
#[ignore = "it installs every simulator: `cargo xtask test --full` runs it"]
fn each_simulator_replays_its_episodes_when_a_run_is_resumed() {
    // Two are left out: BipedalWalker's world keeps traces of earlier episodes, and microRTS's random enemy
    // does not always repeat itself.
    for env in [
        "HopperBulletEnv-v0",
        "Hopper-v5",
        "CarRacing-v3",
        "BreakoutNoFrameskip-v4",
        "procgen-bigfish-easy",
        "MicrortsDefeatCoacAIShaped-v3-diverseBots",
    ] {
        let workshop = Workshop::default();
        // The default preset has a schedule for its noise, which more steps would stretch.
        let train = format!(
            "trainer --env {env} --preset ppo-base --envs 2 --rollout-steps 100 --epochs 1 --hidden 16 --learning-rate-schedule none \
             --evaluation-episodes 1 --scored-episodes 1 --gate-steps 16 --weights int16 --force"
        );
        workshop.run(&format!("{train} --steps 800 --threads 1 --out whole"));
        workshop.run(&format!("{train} --steps 600 --out parts"));
        workshop.run("trainer --resume parts --steps 800 --force");
        assert!(workshop.read("whole/model.onnx") == workshop.read("parts/model.onnx"), "{env}");
    }
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn a_full_replay_buffer_of_pong_stays_under_1_gib() {
    let (outcome, cost) = Workshop::default().watch(
        "trainer --env PongNoFrameskip-v4 --algo dqn --steps 102000 --evaluate-every 1e6 --evaluation-episodes 1 \
         --scored-episodes 1 --gate-steps 200 --force",
    );
    println!("{:.0} MiB", cost.mebibytes);
    assert!(outcome["steps"] == 102_000 && (1.0..1024.0).contains(&cost.mebibytes));
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn the_robots_and_pong_reach_their_goals() {
    let misses = GOALS.iter().filter(|(trial, goal)| trial.run().mean_return < *goal);
    assert_eq!(misses.map(|(trial, _)| trial.env).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn a_procgen_game_is_played_clearly_better_than_at_random() {
    let (learned, random) = (Trial::PROCGEN.run(), random_return(&Trial::PROCGEN));
    assert!(learned.is_clearly_above(&random), "{learned:?} against {random:?}");
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn masks_beat_no_masks_at_mining() {
    let [masked, unmasked] = Trial::MINING.map(|trial| trial.run());
    assert!(masked.is_clearly_above(&unmasked), "{masked:?} against {unmasked:?}");
}
