//! Tests recurrent policies, from training or from ONNX to the chips.

use std::collections::HashMap;

use end_to_end::{Workshop, largest_difference, mean_return, networks, python_script, succeed};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Agent, CHIPS, HostAgent};
use serde::de::DeserializeOwned;

const BRIEFLY: &str = "--gate-steps 800 --scored-episodes 2 --evaluation-episodes 1 --weights int16 --force";

fn write_rows(workshop: &Workshop, name: &str, rows: &[Vec<f32>]) {
    let line = |row: &Vec<f32>| row.iter().map(f32::to_string).collect::<Vec<_>>().join(",") + "\n";
    workshop.write(name, rows.iter().map(line).collect::<String>());
}

fn in_python<T: DeserializeOwned>(workshop: &Workshop, export: Option<&str>) -> T {
    let output = succeed(python_script("recurrent_exports.py").args(export).current_dir(workshop.path("")));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn actions(workshop: &Workshop, arguments: &str) -> Vec<f32> {
    let text = workshop.run(&format!("policy run {arguments} --input fresh.csv"));
    text.split([',', '\n']).filter_map(|number| number.parse().ok()).collect()
}

#[test]
fn only_a_policy_with_memory_balances_the_pole_without_velocities() {
    let workshop = Workshop::default();
    let blind = workshop.json("trainer --env CartPoleNoVel-v1 --memory none --gate-steps 5000 --force");
    assert!(mean_return(&blind) < 100.0, "{blind}");
    for cell in ["gru", "lstm"] {
        workshop
            .run(&format!("trainer --env CartPoleNoVel-v1 --memory {cell} --gate-steps 40000 --out {cell}"));
        let score = workshop.json(&format!("policy eval {cell}"));
        assert!(mean_return(&score) >= 475.0, "{cell}: {score}");
        let play = |target: &str| workshop.json(&format!("policy eval {cell} --episodes 2 --on {target}"));
        CHIPS.iter().for_each(|chip| assert_eq!(play(&format!("qemu:{}", chip.name)), play("host")));
        assert!(
            mean_return(&workshop.json(&format!("policy eval {cell} --episodes 20 --on tract"))) >= 475.0
        );

        // The hidden state is never reset in these 10,000 steps. The float policy only replays their observations.
        let file = PolicyFile::read(workshop.path(cell)).unwrap();
        let (mut env, mut agent) =
            (simulator::make("CartPoleNoVel-v1").unwrap(), HostAgent::new(file.model()));
        let (mut observation, mut seen, mut done) = (vec![0.0; 2], Vec::new(), Vec::new());
        env.reset(0, &mut observation).unwrap();
        for _ in 0..10_000 {
            let action = std::slice::from_mut(done.push_mut(0.0));
            agent.act(seen.push_mut(observation.clone()), None, action).unwrap();
            if env.step(action, &mut observation).unwrap().terminated {
                env.reset(seen.len() as u64, &mut observation).unwrap();
            }
        }
        write_rows(&workshop, "fresh.csv", &seen);
        let floats: Vec<f32> = in_python(&workshop, Some(&format!("{cell}/model.onnx")));
        let differing = floats
            .chunks(2000)
            .zip(done.chunks(2000))
            .map(|(a, b)| a.iter().zip(b).filter(|(a, b)| a != b).count());
        let differing: Vec<usize> = differing.collect();
        println!("{cell}: {score}, and of each 2,000 actions these differ: {differing:?}");
        assert!(differing.len() == 5 && differing.iter().all(|&count| count <= 20), "{cell}: {differing:?}");
    }
}

#[test]
fn pytorchs_layers_import_and_act_as_they_do_there() {
    let workshop = Workshop::default();
    write_rows(&workshop, "states.csv", &networks::observations(2000, 4, 0));
    write_rows(&workshop, "fresh.csv", &networks::observations(300, 4, 1));
    let expected: HashMap<String, Vec<f32>> = in_python(&workshop, None);
    for name in ["gru", "lstm", "stacked", "unbiased", "fading", "bent_before", "bent_after", "both_ways"] {
        let notes =
            workshop.notes(&format!("policy import {name}.onnx --calibration states.csv -o {name}.policy"));
        assert!(notes.contains("takes over the state"), "{notes}");
        for target in ["host", "tract"] {
            let difference = largest_difference(
                &actions(&workshop, &format!("{name}.policy --on {target}")),
                &expected[name],
            );
            assert!(difference < 5e-3, "{name} on {target}: {difference}");
        }
    }
    let stated = "policy import stated.onnx --calibration states.csv -o no.policy --state";
    workshop.fails(&format!("{stated} h=c_next,c=h_next"), "gives it back as `h_next`");
    workshop.fails(&format!("{stated} h=h_next,c=h_next"), "twice");
}

#[test]
fn a_run_resumes_exactly_and_its_onnx_comes_back() {
    for settings in [
        "Pendulum-v1 --memory lstm --gsde true",
        "Acrobot-v1 --memory gru --algo a2c --engine torch",
        "Pendulum-v1 --memory gru --layer-norm",
    ] {
        let workshop = Workshop::default();
        let flags = format!(
            "--env {settings} --memory-size 12 --envs 4 --rollout-steps 50 --steps 1000 --export last"
        );
        workshop.run(&format!("trainer {flags} {BRIEFLY} --checkpoint-seconds 0 --out run"));
        let unbroken = workshop.read("run/model.policy");
        std::fs::remove_file(workshop.path("run/checkpoints/step-0000001000.safetensors")).unwrap();
        assert!(workshop.notes("trainer --resume run --threads 1 --force").contains("resuming at step 800"));
        assert!(workshop.read("run/model.policy") == unbroken, "{settings}");

        let env = settings.split(' ').next().unwrap();
        workshop.run(&format!(
            "policy import run/model.onnx --env {env} --gate-steps 800 --weights int16 --force -o back.policy"
        ));
        write_rows(
            &workshop,
            "fresh.csv",
            &networks::observations(50, if env == "Pendulum-v1" { 3 } else { 6 }, 1),
        );
        assert!(
            largest_difference(&actions(&workshop, "back.policy"), &actions(&workshop, "run")) < 1e-3,
            "{settings}"
        );
    }
}

#[test]
fn each_cook_has_a_memory_of_its_own_and_convolutions_can_have_one() {
    let workshop = Workshop::default();
    let flags =
        "--encoding grid --memory gru --memory-size 8 --envs 2 --rollout-steps 40 --steps 160 --max-flash 1M";
    workshop.run(&format!("trainer --env overcooked:cramped_room {flags} {BRIEFLY} --out run"));
    let report: serde_json::Value = serde_json::from_slice(&workshop.read("run/quantization.json")).unwrap();
    assert_eq!(report["attempts"][0]["open_loop"]["passed"], true, "{report}");
    workshop.fails("policy eval run --on qemu:cortex-m4", "one for each seat");
    let play = |target| workshop.json(&format!("policy eval run --partner run --episodes 1 --on {target}"));
    assert_eq!(play("qemu:cortex-m4"), play("host"));
}

#[test]
fn settings_that_cannot_have_a_memory_are_refused() {
    for (flags, cause) in [
        ("--algo dqn", "for ppo, a2c and distill"),
        ("--algo vpg", "for ppo, a2c and distill"),
        ("--separate-critic true", "a part of the actor"),
        ("--memory-size 0", "from 1 to 2048"),
        ("--sequence-steps 0", "at least 1"),
        ("--max-ram 256", "bytes of RAM"),
    ] {
        Workshop::default().fails(&format!("trainer --env CartPole-v1 --memory lstm {flags}"), cause);
    }
}
