//! How a sender and a receiver learn from one rollout, in which they take turns.

use std::sync::Arc;

use anyhow::Result;
use simulator::tasks::babyai::{Dialogue, Role};

use super::turns::Turns;
use crate::algorithms::Metrics;
use crate::algorithms::on_policy::{Gae, Link, OnPolicyHooks, Rollout};
use crate::nn::{Model, ModelBuilder};
use crate::rollout::VecEnv;

pub(super) struct PairLearning(pub Dialogue);

impl OnPolicyHooks for PairLearning {
    fn actor_critic(&self, builder: &ModelBuilder) -> Result<Arc<dyn Model>> {
        Ok(Arc::new(Turns::new(self.0, builder)?))
    }

    fn links(&self, gae: Gae, rollout: &Rollout, observations: usize) -> Vec<Link> {
        two_track_links(gae, rollout, observations, !self.0.protocol.conventional)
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

/// Computes [`Gae::links`] with a track for each role, whose next value and advantage are those of its own
/// next turn.
///
/// The other role's turns in between only add their rewards and discounts. If `borrows` is set, the sender's
/// advantage comes from the receiver's track, as its message changes only what the receiver can achieve.
fn two_track_links(gae: Gae, rollout: &Rollout, observations: usize, borrows: bool) -> Vec<Link> {
    let Gae { gamma, lambda, reward_scale } = gae;
    let mut cut_off = (rollout.steps.len()..observations).rev();
    let mut links: Vec<_> = (0..rollout.steps.len()).map(Link::idle).collect();
    for trajectory in rollout.trajectories().rev() {
        let mut later_tracks: Option<[Link; 2]> = None;
        for t in trajectory.rev() {
            let Some(step) = rollout.steps[t] else { continue };
            let later = match later_tracks {
                _ if step.terminated => [Link { discount: 0.0, ..Link::idle(t) }; 2],
                Some(later) if !step.truncated => later,
                _ => {
                    [Link::idle(
                        cut_off.next().expect("each step that was cut off has an observation after it"),
                    ); 2]
                }
            };
            let mut tracks = later.map(|link| Link {
                reward: step.reward as f32 * reward_scale + gamma * link.reward,
                next: link.next,
                discount: gamma * link.discount,
                decay: gamma * lambda * link.decay,
            });
            let own = usize::from(step.turn);
            links[t] = tracks[if borrows { Role::Receiver as usize } else { own }];
            tracks[own] = Link { decay: 1.0, ..Link::idle(t) };
            later_tracks = Some(tracks);
        }
    }
    links
}

#[cfg(test)]
mod tests {
    use simulator::Step;

    use super::*;
    use crate::algorithms::on_policy::gae::advantages;

    #[test]
    fn a_sender_borrows_the_receivers_estimates_or_keeps_its_own() {
        let mut message = Step::default();
        message.turn = Role::Sender as u8;
        let steps = [message, Step::default(), message, Step::new(8.0, true, false)].map(Some).to_vec();
        let rollout = Rollout { steps, length: 4, ..Rollout::default() };
        let gae = Gae { gamma: 0.5, lambda: 0.5, reward_scale: 1.0 };
        let [borrowed, own] = [true, false]
            .map(|borrows| advantages(&two_track_links(gae, &rollout, 4, borrows), &[1.0, 2.0, 3.0, 4.0]));

        // The sender's second turn is one more discount between the receiver's two.
        let receiver = [0.25 * 4.0 - 2.0 + 0.0625 * 4.0, 8.0 - 4.0];
        let sender = [0.5 * 2.0 - 1.0 + 0.25 * receiver[0], 0.5 * 4.0 - 3.0 + 0.25 * receiver[1]];
        assert_eq!(borrowed, [sender[0], receiver[0], sender[1], receiver[1]]);
        let second = 0.5 * 8.0 - 3.0;
        assert_eq!(own, [0.25 * 3.0 - 1.0 + 0.0625 * second, receiver[0], second, receiver[1]]);
    }
}
