//! How a sender and a receiver learn from one rollout, in which they take turns.

use std::sync::Arc;

use anyhow::Result;
use simulator::tasks::babyai::{Dialogue, Role};

use super::turns::Turns;
use crate::algorithms::Metrics;
use crate::algorithms::on_policy::{Gae, OnPolicyHooks, Rollout};
use crate::nn::{Model, ModelBuilder};
use crate::rollout::VecEnv;

pub(super) struct PairLearning(pub Dialogue);

impl OnPolicyHooks for PairLearning {
    fn actor_critic(&self, builder: &ModelBuilder) -> Result<Arc<dyn Model>> {
        Ok(Arc::new(Turns::new(self.0, builder)?))
    }

    fn advantages(&self, gae: Gae, rollout: &Rollout, values: &[f32]) -> Vec<f32> {
        two_track_advantages(gae, rollout, values, !self.0.protocol.conventional)
    }

    fn metrics(&self, rollout: &Rollout, envs: &VecEnv) -> Metrics {
        vec![
            ("sender_entropy", entropy(rollout, Role::Sender)),
            ("receiver_entropy", entropy(rollout, Role::Receiver)),
            ("success_rate", envs.recent_share_rewarded()),
        ]
    }
}

/// Estimates the entropy of one role's policy from the actions that it drew.
fn entropy(rollout: &Rollout, role: Role) -> f32 {
    let steps = rollout.steps.iter().zip(&rollout.log_probabilities);
    let own = steps.filter(|(step, _)| step.is_some_and(|step| step.turn == role as u8));
    own.clone().map(|(_, log_probability)| -log_probability).sum::<f32>() / own.count() as f32
}

/// Computes [`Gae::advantages`] with a track for each role, whose next value and advantage are those of its own
/// next turn.
///
/// The other role's turns in between only add their rewards and discounts. If `borrows` is set, the sender's
/// advantage comes from the receiver's track, as its message changes only what the receiver can achieve.
fn two_track_advantages(gae: Gae, rollout: &Rollout, values: &[f32], borrows: bool) -> Vec<f32> {
    let Gae { gamma, lambda, reward_scale } = gae;
    let mut bootstrap_values = values.iter().rev().copied();
    let mut advantages = vec![0.0; rollout.steps.len()];
    for trajectory in rollout.trajectories().rev() {
        let mut next_tracks: Option<[(f32, f32); 2]> = None;
        for t in trajectory.rev() {
            let Some(step) = rollout.steps[t] else { continue };
            let next = match next_tracks {
                _ if step.terminated => [(0.0, 0.0); 2],
                Some(next) if !step.truncated => next,
                _ => {
                    [(bootstrap_values.next().expect("each step that was cut off has a value after it"), 0.0);
                        2]
                }
            };
            let reward = step.reward as f32 * reward_scale;
            let mut tracks =
                next.map(|(value, advantage)| (reward + gamma * value, gamma * lambda * advantage));
            let own = usize::from(step.turn);
            let (target, discounted_advantage) = tracks[if borrows { Role::Receiver as usize } else { own }];
            advantages[t] = target - values[t] + discounted_advantage;
            tracks[own] = (values[t], advantages[t]);
            next_tracks = Some(tracks);
        }
    }
    advantages
}

#[cfg(test)]
mod tests {
    use simulator::Step;

    use super::*;

    #[test]
    fn a_sender_borrows_the_receivers_estimates_or_keeps_its_own() {
        let mut message = Step::default();
        message.turn = Role::Sender as u8;
        let steps = [message, Step::default(), message, Step::new(8.0, true, false)].map(Some).to_vec();
        let rollout = Rollout { steps, length: 4, ..Rollout::default() };
        let gae = Gae { gamma: 0.5, lambda: 0.5, reward_scale: 1.0 };
        let [borrowed, own] =
            [true, false].map(|borrows| two_track_advantages(gae, &rollout, &[1.0, 2.0, 3.0, 4.0], borrows));

        // The sender's second turn is one more discount between the receiver's two.
        let receiver = [0.25 * 4.0 - 2.0 + 0.0625 * 4.0, 8.0 - 4.0];
        let sender = [0.5 * 2.0 - 1.0 + 0.25 * receiver[0], 0.5 * 4.0 - 3.0 + 0.25 * receiver[1]];
        assert_eq!(borrowed, [sender[0], receiver[0], sender[1], receiver[1]]);
        let second = 0.5 * 8.0 - 3.0;
        assert_eq!(own, [0.25 * 3.0 - 1.0 + 0.0625 * second, receiver[0], second, receiver[1]]);
    }
}
