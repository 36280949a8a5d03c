//! Tells whether one policy fares differently in two kinds of copy.

use anyhow::Result;
use policy_toolchain::internal::{Agent, Estimate, FloatAgent, play};
use simulator::Env;

/// Noise passes this many standard errors about once in 20,000 comparisons of 48 episodes.
const MIN_STANDARD_ERRORS: f64 = 4.5;
/// A smaller share of a measure's size is a trace of an earlier episode, however steady it is.
const MIN_SHARE: f64 = 0.01;

/// What one episode showed.
pub(super) struct Sample {
    pub hash: u64,
    /// The return, the length and the mean magnitude of the observations.
    measures: [f64; 3],
}

impl Sample {
    pub(super) fn new(env: &mut dyn Env, agent: &FloatAgent, seed: u64) -> Result<Self> {
        let mut watcher = Watcher { agent: agent.clone(), magnitude: 0.0 };
        let episode = play(env, &mut watcher, seed)?;
        let length = episode.length as f64;
        Ok(Self { hash: episode.hash, measures: [episode.total_reward, length, watcher.magnitude / length] })
    }
}

pub(super) fn mean_return(samples: &[Sample]) -> f64 {
    Estimate::new(samples.iter().map(|sample| sample.measures[0])).mean
}

/// Whether episodes with the same seeds differ by more than noise and chaos explain.
pub(super) fn differ(left: &[Sample], right: &[Sample]) -> bool {
    (0..3).any(|measure| {
        let pairs =
            left.iter().zip(right).map(|(left, right)| [left.measures[measure], right.measures[measure]]);
        let gap = Estimate::new(pairs.clone().map(|[left, right]| left - right));
        let size = Estimate::new(pairs.map(|[left, right]| left.abs().max(right.abs()))).mean;
        let standard_error = gap.deviation / (left.len() as f64 - 1.0).sqrt();
        gap.mean.abs() > (MIN_STANDARD_ERRORS * standard_error).max(MIN_SHARE * size)
    })
}

/// Adds up what an agent observes, which shows a harder task even where the return stays the same.
struct Watcher<'a> {
    agent: FloatAgent<'a>,
    magnitude: f64,
}

impl Agent for Watcher<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agent.reset(seed)
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.agent.select_agent(seat)
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.magnitude += observation.iter().map(|value| f64::from(value.abs())).sum::<f64>();
        self.agent.act(observation, mask, action)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn returns(of: impl Fn(f64) -> f64) -> Vec<Sample> {
        (0..48).map(|index| Sample { hash: 0, measures: [of(index.into()), 1.0, 1.0] }).collect()
    }

    #[test]
    fn neither_chaos_nor_a_steady_trace_is_a_difference() {
        let baseline = returns(|index| 100.0 + 30.0 * index.sin());
        assert!(!differ(&baseline, &returns(|index| 100.0 + 30.0 * (2.0 * index).cos())));
        assert!(!differ(&baseline, &returns(|index| 100.001 + 30.0 * index.sin())));
        assert!(differ(&baseline, &returns(|index| 50.0 + 30.0 * (2.0 * index).cos())));
    }
}
