//! Evaluations during a run, on episodes that play no part in its reported score.

use std::ops::Range;

use anyhow::Result;
use policy_toolchain::internal::{Agent, Purpose, Score, play_all};
use serde::{Deserialize, Serialize};
use simulator::internal::EnvFactory;
use xxhash_rust::xxh64::xxh64;

use crate::config::Config;

const DECIDING_EPISODES: usize = 100;

#[derive(Serialize, Deserialize, Default)]
pub(super) struct Selection {
    /// How many episodes have been played to decide on the goal. None is used twice.
    deciding_episodes: usize,
    /// What the current policy's mean return is known to be at least.
    pub proven_return: Option<f64>,
}

impl Selection {
    /// Every evaluation plays the same episodes, so that luck hardly tells two policies apart. Once they
    /// reach the goal, new ones decide: their mean, less two standard errors, is the proven return.
    pub(super) fn evaluate(
        &mut self,
        agent: &(impl Agent + Clone + Sync),
        config: &Config,
        make: &EnvFactory,
    ) -> Result<Score> {
        let score = |indices| play(agent, config, make, indices);
        let usual = score(0..config.monitoring.evaluation_episodes)?;
        if config.stop_at_return.is_some_and(|goal| usual.mean_return >= goal) {
            let first = usual.episodes + self.deciding_episodes;
            self.deciding_episodes += DECIDING_EPISODES;
            let Score { mean_return, std_return, .. } = score(first..first + DECIDING_EPISODES)?;
            self.proven_return = Some(mean_return - 2.0 * std_return / (DECIDING_EPISODES as f64).sqrt());
        }
        Ok(usual)
    }
}

/// Each trial has episodes of its own, so that the spread over trials includes their luck.
pub(super) fn play(
    agent: &(impl Agent + Clone + Sync),
    config: &Config,
    make: &EnvFactory,
    indices: Range<usize>,
) -> Result<Score> {
    let first = config.trials.protocol().map_or(0, |_| xxh64(&[], config.seed) as u32 as usize);
    Ok(Score::new(&play_all(make, agent, indices.map(|index| Purpose::Selection.seed(first + index)))?))
}

/// What the best checkpoint has most of. A steady policy beats a lucky one.
pub(super) fn merit(mean_return: f64, std_return: f64) -> f64 {
    // Where every return is 0 or 1, the steadiest policy would be one that always fails.
    let is_success_rate = (std_return.powi(2) - mean_return * (1.0 - mean_return)).abs() < 1e-9;
    if is_success_rate { mean_return } else { mean_return - std_return }
}

#[cfg(test)]
mod tests {
    use policy_toolchain::internal::Estimate;

    use super::merit;

    fn merit_of(returns: &[f64]) -> f64 {
        let Estimate { mean, deviation, .. } = Estimate::new(returns.iter().copied());
        merit(mean, deviation)
    }

    #[test]
    fn steadiness_counts_unless_it_is_that_of_always_failing() {
        assert!(merit_of(&[90.0; 4]) > merit_of(&[0.0, 0.0, 200.0, 200.0]));
        assert!(merit_of(&[0.0, 0.0, 0.0, 1.0]) > merit_of(&[0.0; 4]));
    }
}
