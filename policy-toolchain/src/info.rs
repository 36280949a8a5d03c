//! Averages over episodes what an environment has reported in its `info`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use simulator::Info;

/// Gymnasium's name for whether an episode succeeded comes first, and that of several robot suites second.
const SUCCESS: [&str; 2] = ["is_success", "success"];

/// One number of an environment's `info`. Each field is a mean over the episodes that reported it.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct InfoSummary {
    /// This is the sum over an episode's steps, so that the terms of a reward add up to the return.
    pub sum: f64,
    /// This is the mean over the steps that reported it.
    pub mean: f64,
    /// This is the last value that was reported.
    pub last: f64,
}

/// Gathers the `info` of any number of episodes.
#[derive(Serialize, Deserialize, Clone, Debug, Default)]
pub struct InfoTotals {
    episodes: u64,
    /// Each name has the sum of its episodes' summaries, and their count.
    by_name: BTreeMap<String, (InfoSummary, f64)>,
}

impl InfoTotals {
    /// Adds one episode.
    pub fn add(&mut self, info: &Info) {
        self.episodes += 1;
        for (name, tally) in info.iter() {
            let (total, count) = self.by_name.entry(name.into()).or_default();
            total.sum += tally.sum;
            total.mean += tally.sum / tally.count;
            total.last += tally.last;
            *count += 1.0;
        }
    }

    /// Returns the summary of each name.
    pub fn summaries(&self) -> BTreeMap<String, InfoSummary> {
        let mean = |&(InfoSummary { sum, mean, last }, count): &(InfoSummary, f64)| InfoSummary {
            sum: sum / count,
            mean: mean / count,
            last: last / count,
        };
        self.by_name.iter().map(|(name, total)| (name.clone(), mean(total))).collect()
    }

    /// Returns the share of the episodes that ended in success, if any has said whether it did.
    pub fn success_rate(&self) -> Option<f64> {
        let (total, _) = SUCCESS.iter().find_map(|name| self.by_name.get(*name))?;
        Some(total.last / self.episodes as f64)
    }
}
