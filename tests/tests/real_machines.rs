//! Tests noise, delay, history, smoothness, fine-tuning, and flash and RAM budgets.

use end_to_end::{Workshop, mean_return};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Agent, CHIPS, HostAgent};

const BRIEF: &str = "--steps 2048 --force";

#[test]
fn a_policy_with_a_history_has_the_hosts_bits_on_every_core() {
    let workshop = Workshop::default();
    let flags = "--action-delay 3 --observation-noise 0.002 --action-history 3 --observation-history 2";
    workshop.run(&format!("trainer --env CartPole-v1 {flags} --steps 600000 --out run"));

    // Firmware declares the plain observation.
    assert!(workshop.run("policy inspect run/model.policy").contains("Policy<4, 1,"));
    let play =
        |target: &str| workshop.json(&format!("policy eval run/model.policy --episodes 2 --on {target}"));
    for chip in CHIPS {
        assert_eq!(play(&format!("qemu:{}", chip.name)), play("host"));
    }
    assert!(mean_return(&play("tract")) > 475.0);
    assert_ne!(play("host --action-delay 0"), play("host"));
}

#[test]
fn a_continuous_history_passes_the_gate_and_comes_back_from_onnx() {
    let workshop = Workshop::default();
    let flags = "--env Pendulum-v1 --action-delay 2 --action-repeat 2 --observation-history 3 --action-history 2 --history-padding zeros";
    let outcome = workshop.json(&format!("trainer {flags} --steps 400000 --out run"));
    assert!(outcome["gate"] == "passed" && mean_return(&outcome) > -250.0, "{outcome}");
    assert_eq!(workshop.json("policy inspect run/model.policy")["period_seconds"], 0.1);
    let score = workshop.json("policy eval run/model.policy");
    assert_eq!(score["mean_length"], 100.0);
    let float = workshop.json(&format!("policy eval run/model.onnx {flags}"));
    assert!((mean_return(&float) - mean_return(&score)).abs() < 5.0, "{float} and {score}");
}

/// Returns the mean change of the torque from one step to the next.
fn jerkiness(workshop: &Workshop, run: &str) -> f32 {
    let file = PolicyFile::read(workshop.path(run).join("model.policy")).unwrap();
    let (mut env, mut agent) = (simulator::make("Pendulum-v1").unwrap(), HostAgent::new(file.model()));
    let (mut observation, mut action, mut torques) = ([0.0; 3], [0.0], Vec::new());
    for step in 0..4000 {
        if step % 200 == 0 {
            env.reset(step, &mut observation).unwrap();
            agent.reset(step).unwrap();
        }
        agent.act(&observation, None, &mut action).unwrap();
        env.step(&action, &mut observation).unwrap();
        torques.push(action[0]);
    }
    torques.array_windows().map(|[before, now]| (now - before).abs()).sum::<f32>() / torques.len() as f32
}

#[test]
fn a_penalty_smooths_the_actions_and_stays_out_of_the_score() {
    let workshop = Workshop::default();
    let train = "trainer --env Pendulum-v1 --steps 500000 --action-history 1 --weights int16";
    workshop.run(&format!("{train} --out free"));
    let outcome = workshop.json(&format!("{train} --jerk-penalty 40 --out smooth"));
    let [free, smooth] = ["free", "smooth"].map(|run| jerkiness(&workshop, run));
    assert!(smooth < 0.7 * free, "{smooth} against {free}");
    let again = workshop.json(&format!("policy eval smooth/model.policy --seed {}", 5u64 << 40));
    assert_eq!(mean_return(&again), mean_return(&outcome));
}

#[test]
fn fine_tuning_starts_from_the_other_runs_networks() {
    let workshop = Workshop::default();
    for (algo, env, goal) in
        [("ppo", "CartPole-v1", 400.0), ("dqn", "CartPole-v1", 400.0), ("sac", "Pendulum-v1", -300.0)]
    {
        workshop.run(&format!(
            "trainer --env {env} --algo {algo} --hidden 48,48 --stop-at-return {goal} --force --out {algo}"
        ));
        let tuned = workshop.json(&format!(
            "trainer --env {env} --init-from {algo} --observation-noise 0.001 --steps 64 --envs 2 --learning-rate 1e-6 --force --out {algo}-2"
        ));
        assert!(mean_return(&tuned) > goal && tuned["steps"] == 64, "{algo}: {tuned}");
    }
    workshop.fails(
        "trainer --env CartPole-v1 --init-from ppo --hidden 8",
        "`hidden` = [48, 48], which fine-tuning cannot change",
    );
    workshop.fails("trainer --env Acrobot-v1 --init-from ppo", "trained for other spaces");
    workshop.fails("trainer --env CartPole-v1 --init-from ppo/model.policy", "name a run's folder");
    std::fs::remove_dir_all(workshop.path("ppo")).unwrap();
    workshop.run("trainer --resume ppo-2 --steps 128 --force");
}

#[test]
fn a_budget_is_checked_to_the_byte_before_training() {
    let workshop = Workshop::default();
    for (run, flags) in [
        ("plain", "--env CartPole-v1"),
        ("mindful", "--env Pendulum-v1 --observation-history 4 --action-history 2"),
    ] {
        workshop.run(&format!("trainer {flags} {BRIEF} --weights int8 --out {run}"));
        let contents = workshop.json(&format!("policy inspect {run}/model.policy"));
        let [flash, ram] = ["flash_bytes", "ram_bytes"].map(|key| contents[key].as_u64().unwrap());
        workshop.fails(
            &format!("trainer {flags} --max-flash {}", flash - 1),
            &format!("needs {flash} bytes of flash"),
        );
        workshop
            .fails(&format!("trainer {flags} --max-ram {}", ram - 1), &format!("needs {ram} bytes of RAM"));
        // The gate may not widen the weights past the budget either.
        workshop
            .run(&format!("trainer {flags} {BRIEF} --max-flash {flash} --set max_ram=1KiB --out {run}-2"));
        assert_eq!(workshop.read(&format!("{run}-2/model.policy")).len() as u64, flash);
    }
    assert!(!workshop.path("runs").exists());
}

#[test]
fn mistakes_are_named() {
    let workshop = Workshop::default();
    for (flags, cause) in [
        ("--observation-noise 0.1,0.1", "one for each of the 4 fields"),
        ("--action-repeat 0", "`action_repeat` must be from 1"),
        ("--action-delay 99999999", "`action_delay` must be at most"),
        ("--observation-history 0", "`observation_history` must be from 1"),
        ("--set jerk_penalty=-1", "`jerk_penalty` must be finite, and not negative"),
        ("--max-flash 12parsecs", "write a size as"),
    ] {
        workshop.fails(&format!("trainer --env CartPole-v1 {flags}"), cause);
    }
}
