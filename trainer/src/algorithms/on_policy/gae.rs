//! Generalised advantage estimation (Schulman and others, 2016).

use super::Rollout;

/// The estimator's constants.
#[derive(Clone, Copy)]
pub(crate) struct Gae {
    pub gamma: f32,
    pub lambda: f32,
    /// Each reward is multiplied by this.
    pub reward_scale: f32,
}

impl Gae {
    /// Returns the advantage of each of the rollout's steps. `values` holds V(s) for each of its observations.
    ///
    /// With δₜ = rₜ + γ V(sₜ₊₁) − V(sₜ), the advantage is Âₜ = δₜ + γ λ Âₜ₊₁.
    pub(crate) fn advantages(self, rollout: &Rollout, values: &[f32]) -> Vec<f32> {
        let Self { gamma, lambda, reward_scale } = self;
        // `values` ends with V(sₜ₊₁) for each step that was cut off. The loop runs backwards, so it takes them from the end.
        let mut bootstrap_values = values.iter().rev().copied();
        let mut advantages = vec![0.0; rollout.steps.len()];
        for trajectory in rollout.trajectories().rev() {
            let mut next = None;
            for t in trajectory.rev() {
                let Some(step) = rollout.steps[t] else { continue };
                let (next_value, next_advantage) = match next {
                    _ if step.terminated => (0.0, 0.0),
                    Some(next) if !step.truncated => next,
                    // A time limit or the rollout's end cut the episode short, so its next state still has a value.
                    _ => (
                        bootstrap_values.next().expect("each step that was cut off has a value after it"),
                        0.0,
                    ),
                };
                let reward = step.reward as f32 * reward_scale;
                let delta = reward + gamma * next_value - values[t];
                advantages[t] = delta + gamma * lambda * next_advantage;
                next = Some((values[t], advantages[t]));
            }
        }
        advantages
    }
}

#[cfg(test)]
mod tests {
    use simulator::Step;

    use super::*;

    #[test]
    fn a_time_limit_is_bootstrapped_and_a_terminal_state_is_not() {
        // Two copies take three steps. At the second, one terminates and the other is cut short.
        let ends =
            [(false, false), (true, false), (false, false), (false, false), (false, true), (false, false)];
        let steps = ends.map(|(terminated, truncated)| Some(Step::new(2.0, terminated, truncated))).to_vec();
        let values = [1.0, 3.0, 5.0, 2.0, 4.0, 6.0, 20.0, 100.0, 40.0];
        let gae = Gae { gamma: 0.5, lambda: 0.5, reward_scale: 0.5 };
        let advantages = gae.advantages(&Rollout { steps, length: 3, ..Rollout::default() }, &values);

        let terminal = 1.0 - 3.0;
        let cut_short = 1.0 + 50.0 - 4.0;
        let first = [1.0 + 1.5 - 1.0 + 0.25 * terminal, 1.0 + 2.0 - 2.0 + 0.25 * cut_short];
        assert_eq!(advantages, [first[0], terminal, 1.0 + 10.0 - 5.0, first[1], cut_short, 1.0 + 20.0 - 6.0]);
    }
}
