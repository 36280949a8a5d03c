//! Tests `trainer test`, with its rendering and its recordings.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use end_to_end::{Workshop, repository};
use serialport::{SerialPort, TTYPort};

const TEST: &str = "trainer test --trained-model-path lander.policy";

#[test]
fn it_plays_the_episodes_that_eval_does_unless_it_samples() {
    let workshop = Workshop::default();
    let [played, sampled] =
        ["", "--sample"].map(|flag| workshop.json(&format!("{TEST} --num-test-run 3 {flag}")));
    let expected = &workshop.json("policy eval lander.policy --episodes 3")["trajectory_hash"];
    assert!(played["trajectory_hash"] == *expected && sampled["trajectory_hash"] != *expected);
    assert_eq!(played["returns"].as_array().unwrap().len(), 3);
    assert_eq!(workshop.run(&format!("{TEST} --env LunarLander-v3")).lines().count(), 11);
    workshop.fails(&format!("{TEST} --env CartPole-v1"), "does not fit CartPole-v1");
    workshop.fails(&format!("{TEST} --record-video lander.policy"), "must end in .gif");
    std::fs::copy(repository("models/Pendulum-v1.policy"), workshop.path("sac.policy")).unwrap();
    workshop.fails("trainer test --trained-model-path sac.policy --sample", "stores no noise");
}

#[test]
fn every_task_is_recorded_with_a_frame_for_each_step() {
    let workshop = Workshop::default();
    // A BabyAI level needs a pair of agents, so babyai.rs tests its recording.
    let alone = simulator::internal::ids().filter(|id| simulator::tasks::babyai::Level::named(id).is_none());
    for id in alone.filter(|id| simulator::make(id).unwrap().spec().id == *id) {
        std::fs::copy(
            repository(&format!("models/{}.policy", id.trim_start_matches("overcooked:"))),
            workshop.path("model.policy"),
        )
        .unwrap();
        let steps = workshop.json("trainer test --trained-model-path . --num-test-run 1 --record-video")["mean_length"].clone();
        let bytes = workshop.read(&format!("{}.gif", id.replace(':', "-")));
        let frames: Vec<_> = gif::Decoder::new(&bytes[..]).unwrap().into_iter().map(Result::unwrap).collect();
        let changes =
            |frame: &&gif::Frame| frame.buffer.iter().any(|&index| Some(index) != frame.transparent);
        assert_eq!(frames.len() as f64, steps.as_f64().unwrap() + 1.0, "{id}");
        assert!(
            frames.iter().filter(changes).count() > 30.min(frames.len() / 2),
            "{id} must be seen to move"
        );
    }
}

/// Returns the first `bytes` bytes that a command draws on a terminal.
fn drawn(workshop: &Workshop, line: &str, bytes: u64) -> String {
    let (mut screen, port) = TTYPort::pair().unwrap();
    screen.set_timeout(Duration::from_secs(60)).unwrap();
    let terminal = File::options().write(true).open(port.name().unwrap()).unwrap();
    let mut child =
        workshop.command(line).env("TERM", "xterm").stdout(Stdio::null()).stderr(terminal).spawn().unwrap();
    let mut shown = Vec::new();
    screen.take(bytes).read_to_end(&mut shown).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    String::from_utf8_lossy(&shown).into_owned()
}

#[test]
fn a_terminal_shows_testing_and_training_and_a_file_gets_a_warning() {
    let workshop = Workshop::default();
    for (line, status) in [(TEST, "episode 1 of 10"), ("trainer --env CartPole-v1 --steps 1e9", "steps/s")] {
        let shown = drawn(&workshop, &format!("{line} --render"), 100_000);
        assert!(shown.matches('▀').count() > 5000 && shown.contains(status), "{shown}");
    }
    assert!(workshop.notes(&format!("{TEST} --render")).contains("no terminal"));
}

#[test]
fn a_python_environment_is_watched_and_recorded_in_the_interpreter_that_trained_it() {
    let workshop = Workshop::with_python();
    // Only this interpreter has the module.
    workshop.write(
        "python",
        workshop.text("python").replace("exec", "PYTHONPATH=\"$(dirname \"$0\")/hidden\" exec"),
    );
    std::fs::create_dir(workshop.path("hidden")).unwrap();
    workshop.write("hidden/cart.py", "from gymnasium.envs.classic_control import CartPoleEnv as Cart");
    let env = "--env gym:cart:Cart --env-arg max_episode_steps=6";
    workshop.run(&format!("trainer {env} --python ./python --steps 64 --gate-steps 400 --force --out run"));
    std::fs::rename(workshop.path("run/model.policy"), workshop.path("moved.policy")).unwrap();

    let test = "trainer test --trained-model-path moved.policy";
    workshop.run(&format!("{test} --num-test-run 1 --record-video cart.gif"));
    let bytes = workshop.read("cart.gif");
    assert_eq!(gif::Decoder::new(&bytes[..]).unwrap().into_iter().count(), 7);
    assert_eq!(workshop.json("policy eval moved.policy --episodes 1")["mean_length"], 6.0);
    workshop.run("trainer distill moved.policy --steps 64 --gate-steps 400 --force --out student");
    workshop.run("policy eval student --episodes 1");
    for line in [format!("{test} --num-test-run 999"), format!("trainer {env} --python ./python --steps 1e9")]
    {
        assert!(drawn(&workshop, &format!("{line} --render"), 50_000).matches('▀').count() > 2000);
    }
}
