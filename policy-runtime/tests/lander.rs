//! The shipped lander, flown in the simulator.

use policy_runtime::internal::checksum;
use policy_runtime::{Policy, include_policy};

/// The mean return, and a CRC of every observation and action.
fn fly(episodes: u64) -> (f64, u32) {
    let mut lander: Policy<8, 1, 256> = include_policy!("../../models/LunarLander-v2.policy").unwrap();
    let mut env = simulator::make("LunarLander-v2").unwrap();
    let (mut observation, mut trajectory, mut total) = ([0.0; 8], Vec::new(), 0.0);
    for seed in 0..episodes {
        env.reset(seed, &mut observation).unwrap();
        lander.reset();
        loop {
            let action = lander.act(&observation).unwrap();
            trajectory.extend(observation.into_iter().chain(action));
            let step = env.step(&action, &mut observation).unwrap();
            total += step.reward;
            if step.is_last() {
                break;
            }
        }
    }
    (total / episodes as f64, checksum(bytemuck::cast_slice(&trajectory)))
}

#[test]
fn it_flies_the_pinned_trajectory() {
    assert_eq!(fly(10).1, 528_708_565);
}

#[test]
fn it_scores_270_from_under_16_kib() {
    let (mean_return, _) = fly(100);
    assert!(mean_return >= 270.0, "{mean_return}");
    assert!(include_bytes!("../../models/LunarLander-v2.policy").len() < 16 * 1024);
}
