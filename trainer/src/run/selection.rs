//! Evaluations during a run, on episodes that play no part in its reported score.

use std::ops::Range;

use anyhow::Result;
use policy_toolchain::Score;
use policy_toolchain::internal::Purpose;
use serde::{Deserialize, Serialize};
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
        config: &Config,
        play: impl Fn(&[u64]) -> Result<Score>,
    ) -> Result<Score> {
        let score = |indices| play(&seeds(config, indices));
        let evaluation = play(&evaluation_seeds(config))?;
        if config.run().stop_at_return.is_some_and(|goal| evaluation.mean_return >= goal) {
            let first = evaluation.episodes + self.deciding_episodes;
            self.deciding_episodes += DECIDING_EPISODES;
            let Score { mean_return, std_return, .. } = score(first..first + DECIDING_EPISODES)?;
            self.proven_return = Some(mean_return - 2.0 * std_return / (DECIDING_EPISODES as f64).sqrt());
        }
        Ok(evaluation)
    }
}

/// Returns the seeds of the episodes that every evaluation plays.
pub(crate) fn evaluation_seeds(config: &Config) -> Vec<u64> {
    seeds(config, 0..config.monitoring().evaluation_episodes)
}

/// Runs that are counted in episodes report their evaluations, so each gets seeds of its own. The spread over
/// such runs then includes the luck of the episodes.
fn seeds(config: &Config, indices: Range<usize>) -> Vec<u64> {
    let first = config.overrides.episode_budget.map_or(0, |_| xxh64(&[], config.run().seed) as u32 as usize);
    indices.map(|index| Purpose::Selection.seed(first + index)).collect()
}

/// Returns the number by which the best checkpoint is chosen. A steady policy beats a lucky one.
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
