//! Compares the native environments with Gymnasium's.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use end_to_end::{largest_difference, python, python_script};
use policy_runtime::{Policy, include_policy};
use serde::Deserialize;
use simulator::make;

const LANDERS: [&str; 2] = ["LunarLander-v3", "LunarLanderContinuous-v3"];

#[derive(Deserialize)]
struct Episode {
    seed: u64,
    first: Vec<f32>,
    steps: Vec<Recorded>,
}

#[derive(Deserialize)]
struct Recorded {
    action: Vec<f32>,
    observation: Vec<f32>,
    reward: f64,
    terminated: bool,
    truncated: bool,
}

/// Returns small and large seeds. The largest need more than one word of NumPy's entropy pool.
fn varied_seeds() -> impl Iterator<Item = u64> {
    (0..97).chain([1_000_000, 1 << 40, u64::MAX])
}

fn gymnasium(id: &str, player: &str, seeds: impl Iterator<Item = u64>) -> Vec<Episode> {
    let arguments = [id.to_owned(), player.to_owned()].into_iter().chain(seeds.map(|seed| seed.to_string()));
    python("gymnasium_episodes.py", arguments)
}

#[test]
fn the_classic_tasks_follow_gymnasium_to_the_end_of_each_episode() {
    let random =
        ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0"].map(|id| (id, "random"));
    // Random play all but never reaches these goals. The acrobot is too chaotic to follow for 500 steps.
    let pumping = ["MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"].map(|id| (id, "pumping"));
    for (id, player) in random.into_iter().chain(pumping) {
        let (mut env, mut worst_early, mut worst) = (make(id).unwrap(), 0f32, 0f32);
        for episode in gymnasium(id, player, varied_seeds()) {
            assert!(player == "random" || episode.steps.last().unwrap().terminated, "{id}");
            let mut observation = vec![0.0; episode.first.len()];
            env.reset(episode.seed, &mut observation).unwrap();
            assert!(largest_difference(&observation, &episode.first) <= f32::EPSILON, "{id}");
            for (time, recorded) in episode.steps.iter().enumerate() {
                let step = env.step(&recorded.action, &mut observation).unwrap();
                let difference = largest_difference(&observation, &recorded.observation);
                worst = worst.max(difference);
                worst_early = worst_early.max(if time < 50 { difference } else { 0.0 });
                assert!((step.reward - recorded.reward).abs() <= 1e-6, "{id}");
                assert_eq!((step.terminated, step.truncated), (recorded.terminated, recorded.truncated));
            }
        }
        println!("{id}, {player}: largest difference {worst_early:e} in 50 steps, {worst:e} in all");
        // Rounding adds up in the car, which is single precision, and chaos magnifies it in the acrobot.
        let limit = match id {
            "MountainCarContinuous-v0" => 1e-4,
            "Acrobot-v1" => 1e-3,
            _ => 1e-5,
        };
        assert!(worst_early <= 1e-6 && worst <= limit);
    }
}

#[test]
fn the_landers_follow_gymnasium_through_fifty_steps_of_free_flight() {
    for id in LANDERS {
        let (mut env, mut observation) = (make(id).unwrap(), [0.0; 8]);
        let (mut worst_first, mut worst, mut worst_reward) = (0f32, 0f32, 0f64);
        for episode in gymnasium(id, "random", varied_seeds()) {
            env.reset(episode.seed, &mut observation).unwrap();
            worst_first = worst_first.max(largest_difference(&observation, &episode.first));
            for recorded in &episode.steps[..50] {
                let step = env.step(&recorded.action, &mut observation).unwrap();
                worst = worst.max(largest_difference(&observation, &recorded.observation));
                worst_reward = worst_reward.max((step.reward - recorded.reward).abs());
            }
        }
        println!(
            "{id}: largest difference {worst_first:e} at first, {worst:e} later, {worst_reward:e} in reward"
        );
        // The physics is single precision, so "the same" means to its last few bits.
        assert!(worst_first <= 1e-6);
        assert!(worst <= 1e-3);
        assert!(worst_reward <= 1e-2);
    }
}

/// Returns the action of Gymnasium's landing heuristic, which leans towards the pad and sinks as it nears.
fn scripted_action([x, y, vx, vy, angle, spin, right_leg, left_leg]: [f32; 8], id: &str) -> Vec<f32> {
    let (turn, lift) = if right_leg + left_leg > 0.0 {
        (0.0, -0.5 * vy)
    } else {
        let lean = (0.5 * x + vx).clamp(-0.4, 0.4);
        (0.5 * (lean - angle) - spin, 0.5 * (0.55 * x.abs() - y) - 0.5 * vy)
    };
    match turn {
        _ if id.contains("Continuous") => {
            [20.0 * lift - 1.0, -20.0 * turn].map(|value| value.clamp(-1.0, 1.0)).into()
        }
        _ if lift > turn.abs().max(0.05) => vec![2.0],
        _ if turn < -0.05 => vec![3.0],
        _ if turn > 0.05 => vec![1.0],
        _ => vec![0.0],
    }
}

#[test]
fn one_scripted_controller_earns_the_same_here_and_in_gymnasium() {
    for id in LANDERS {
        let (mut env, mut native, mut real) = (make(id).unwrap(), 0.0, 0.0);
        for episode in &gymnasium(id, "scripted", 0..200) {
            let mut seen: &[f32] = &episode.first;
            for recorded in &episode.steps {
                let action = scripted_action(seen.try_into().unwrap(), id);
                assert!(largest_difference(&action, &recorded.action) < 1e-5, "not the same controller");
                seen = &recorded.observation;
                real += recorded.reward / 200.0;
            }

            let mut observation = [0.0; 8];
            env.reset(episode.seed, &mut observation).unwrap();
            loop {
                let step = env.step(&scripted_action(observation, id), &mut observation).unwrap();
                native += step.reward / 200.0;
                if step.is_last() {
                    break;
                }
            }
        }
        println!("{id}, scripted: {native:.2} native, {real:.2} in Gymnasium");
        assert!(real > 200.0, "the controller must land for the comparison to cover contacts");
        assert!((native - real).abs() <= 5.0);
    }
}

#[test]
fn the_shipped_policy_lands_in_gymnasium_too() {
    let mut lander: Policy<8, 1, 256> = include_policy!("../../models/LunarLander-v2.policy").unwrap();
    let mut remote = python_script("gymnasium_remote.py");
    let mut remote =
        remote.args(["LunarLander-v3", "100"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut mean_return = 0.0;
    for line in BufReader::new(remote.stdout.take().unwrap()).lines() {
        let (reward, observation): (f64, Option<[f32; 8]>) = serde_json::from_str(&line.unwrap()).unwrap();
        mean_return += reward / 100.0;
        if let Some(observation) = observation {
            writeln!(remote.stdin.as_ref().unwrap(), "{}", lander.act(&observation).unwrap()[0]).unwrap();
        }
    }
    println!("the shipped policy in Gymnasium: {mean_return:.1}");
    assert!(remote.wait().unwrap().success() && mean_return >= 270.0);
}
