//! Generalised advantage estimation (Schulman and others, 2016).

#[cfg(feature = "torch")]
use tch::Tensor;

use super::Rollout;
#[cfg(feature = "torch")]
use crate::nn::torch::Computed;
#[cfg(feature = "torch")]
use crate::nn::torch::transfer::{upload, upload_indices};

/// The estimator's constants.
#[derive(Clone, Copy)]
pub(crate) struct Gae {
    pub gamma: f32,
    pub lambda: f32,
    /// Each reward is multiplied by this.
    pub reward_scale: f32,
}

/// How a step's advantage follows from a later observation's value and advantage.
///
/// With δₜ = rₜ + γ V(sₜ₊₁) − V(sₜ), the advantage is Âₜ = δₜ + γ λ Âₜ₊₁. A link holds all of that but the values.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub reward: f32,
    /// The index of sₜ₊₁ among the rollout's observations.
    pub next: usize,
    /// This is γ, or zero where the task has ended.
    pub discount: f32,
    /// This is γ λ, or zero where no step follows.
    pub decay: f32,
}

impl Link {
    /// Returns the link of a step that the actor did not play, whose advantage is zero.
    pub(crate) fn idle(step: usize) -> Self {
        Self { reward: 0.0, next: step, discount: 1.0, decay: 0.0 }
    }
}

impl Gae {
    /// Returns a link for each step of a rollout that has this many observations.
    pub(crate) fn links(self, rollout: &Rollout, observations: usize) -> Vec<Link> {
        let Self { gamma, lambda, reward_scale } = self;
        // The observations end with sₜ₊₁ for each step that was cut off. The loop runs backwards, so it takes them from the end.
        let mut cut_off = (rollout.steps.len()..observations).rev();
        let mut links: Vec<_> = (0..rollout.steps.len()).map(Link::idle).collect();
        for trajectory in rollout.trajectories().rev() {
            let mut later = None;
            for t in trajectory.rev() {
                let Some(step) = rollout.steps[t] else { continue };
                let (next, discount, decay) = match later.replace(t) {
                    _ if step.terminated => (t, 0.0, 0.0),
                    Some(next) if !step.truncated => (next, gamma, gamma * lambda),
                    // A time limit or the rollout's end cut the episode short, so its next state still has a value.
                    _ => (
                        cut_off.next().expect("each step that was cut off has an observation after it"),
                        gamma,
                        0.0,
                    ),
                };
                links[t] = Link { reward: step.reward as f32 * reward_scale, next, discount, decay };
            }
        }
        links
    }
}

/// Returns each step's advantage. `values` holds V(s) for each observation.
pub(crate) fn advantages(links: &[Link], values: &[f32]) -> Vec<f32> {
    let mut advantages = vec![0.0; values.len()];
    for (t, &Link { reward, next, discount, decay }) in links.iter().enumerate().rev() {
        let delta = reward + discount * values[next] - values[t];
        advantages[t] = delta + decay * advantages[next];
    }
    advantages.truncate(links.len());
    advantages
}

/// Does what [`advantages`] does on the device, for trajectories of at most `length` steps.
///
/// Each round doubles the number of δ in every sum, as a loop over time would launch kernels for each step.
#[cfg(feature = "torch")]
pub(super) fn advantages_on_device(links: &[Link], length: usize, values: &Tensor) -> Computed {
    let column = |field: fn(&Link) -> f32| {
        upload(&Vec::from_iter(links.iter().map(field)), &[links.len()], values.device())
    };
    let next = upload_indices(links.iter().map(|link| link.next), values.device())?;
    let targets = column(|link| link.reward)?
        .f_addcmul(&column(|link| link.discount)?, &values.f_index_select(0, &next)?)?;
    let mut advantages = targets.f_sub(&values.f_narrow(0, 0, links.len() as i64)?)?;
    let mut decays = column(|link| link.decay)?;
    // An observation that no step followed has no advantage, and its decay of zero ignores any other.
    let mut next = next.f_clamp_max(links.len() as i64 - 1)?;
    for _ in 0..length.next_power_of_two().ilog2() {
        advantages = advantages.f_addcmul(&decays, &advantages.f_index_select(0, &next)?)?;
        decays = decays.f_mul(&decays.f_index_select(0, &next)?)?;
        next = next.f_index_select(0, &next)?;
    }
    Ok(advantages)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;
    use simulator::Step;

    use super::*;
    use crate::nn::oracle::assert_close;

    #[test]
    fn a_time_limit_is_bootstrapped_and_a_terminal_state_is_not() {
        // Two copies take three steps. At the second, one terminates and the other is cut short.
        let ends =
            [(false, false), (true, false), (false, false), (false, false), (false, true), (false, false)];
        let steps = ends.map(|(terminated, truncated)| Some(Step::new(2.0, terminated, truncated))).to_vec();
        let values = [1.0, 3.0, 5.0, 2.0, 4.0, 6.0, 20.0, 100.0, 40.0];
        let gae = Gae { gamma: 0.5, lambda: 0.5, reward_scale: 0.5 };
        let links = gae.links(&Rollout { steps, length: 3, ..Rollout::default() }, values.len());
        let advantages = advantages(&links, &values);

        let terminal = 1.0 - 3.0;
        let cut_short = 1.0 + 50.0 - 4.0;
        let first = [1.0 + 1.5 - 1.0 + 0.25 * terminal, 1.0 + 2.0 - 2.0 + 0.25 * cut_short];
        assert_eq!(advantages, [first[0], terminal, 1.0 + 10.0 - 5.0, first[1], cut_short, 1.0 + 20.0 - 6.0]);
    }

    #[test]
    fn the_device_gives_the_same_advantages_for_trajectories_of_any_length() {
        let mut rng = Pcg64::seed_from_u64(1);
        for (length, chance) in
            [1, 2, 3, 16, 17, 100].into_iter().flat_map(|length| [(length, 0.0), (length, 0.1)])
        {
            let mut step = |index: usize| {
                let step = Step::new(rng.random(), rng.random_bool(chance), rng.random_bool(chance));
                (index == 0 || !rng.random_bool(chance)).then_some(step)
            };
            let steps = (0..5 * length).map(&mut step).collect();
            let values: Vec<f32> = (0..10 * length).map(|_| rng.random()).collect();
            let gae = Gae { gamma: 0.99, lambda: 0.98, reward_scale: 2.0 };
            let links = gae.links(&Rollout { steps, length, ..Rollout::default() }, values.len());
            let found = advantages_on_device(&links, length, &Tensor::from_slice(&values)).unwrap();
            assert_close(&advantages(&links, &values), &found, &format!("{length} steps"));
        }
    }
}
