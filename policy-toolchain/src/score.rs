//! Summarises played episodes, for evaluation and for the trainer.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use xxhash_rust::xxh64::Xxh64;

use crate::episode::Episode;
use crate::info::{InfoSummary, InfoTotals};
use crate::statistics::{Estimate, decimals, significant};

/// The summary of some episodes. It prints and serialises as `policy eval` does.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// This many episodes were played.
    pub episodes: usize,
    /// This is the mean of their returns.
    pub mean_return: f64,
    /// This is the standard deviation of their returns.
    pub std_return: f64,
    /// An episode had this many steps on average.
    pub mean_length: f64,
    /// This many episodes lasted until their time limit.
    pub full_episodes: usize,
    /// Two scores have the same hash only if every observation, action and reward was the same.
    pub trajectory_hash: String,
    /// This many observed values were out of the policy's range, and were clamped.
    pub saturated_inputs: u64,
    /// A layer had a hidden value out of range this many times.
    pub saturated_layers: u64,
    /// This share of the episodes succeeded, in a task that defines success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// The environment reported these numbers in its `info`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub info: BTreeMap<String, InfoSummary>,
    /// Each episode's return is listed, in the order of their seeds.
    #[serde(skip)]
    pub returns: Vec<f64>,
}

impl Score {
    /// Summarises one episode or more.
    #[doc(hidden)]
    pub fn new(episodes: &[Episode]) -> Self {
        let returns: Vec<_> = episodes.iter().map(|episode| episode.total_reward).collect();
        let estimate = Estimate::new(returns.iter().copied());
        let mut hash = Xxh64::new(0);
        episodes.iter().for_each(|episode| hash.update(&episode.hash.to_le_bytes()));
        let mut info = InfoTotals::default();
        episodes.iter().for_each(|episode| info.add(&episode.info));
        Self {
            episodes: episodes.len(),
            mean_return: estimate.mean,
            std_return: estimate.deviation,
            mean_length: Estimate::new(episodes.iter().map(|episode| episode.length as f64)).mean,
            full_episodes: episodes.iter().filter(|episode| !episode.terminated).count(),
            trajectory_hash: format!("{:016x}", hash.digest()),
            saturated_inputs: episodes.iter().map(|episode| episode.saturated.saturated_inputs).sum(),
            saturated_layers: episodes.iter().map(|episode| episode.saturated.saturated_layers).sum(),
            success_rate: info.success_rate(),
            info: info.summaries(),
            returns,
        }
    }

    /// Returns the share of the episodes that ended before their time limit.
    pub fn share_ended(&self) -> f64 {
        (self.episodes - self.full_episodes) as f64 / self.episodes as f64
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = decimals(self.mean_return);
        writeln!(f, "episodes         {}", self.episodes)?;
        writeln!(f, "return           {:.digits$} ± {:.digits$}", self.mean_return, self.std_return)?;
        writeln!(f, "mean length      {:.1}", self.mean_length)?;
        writeln!(f, "full episodes    {}", self.full_episodes)?;
        if let Some(rate) = self.success_rate {
            writeln!(f, "success          {:.1}%", 100.0 * rate)?;
        }
        for (name, InfoSummary { sum, mean, last }) in &self.info {
            let [sum, mean, last] = [sum, mean, last].map(|value| significant(*value, 4));
            writeln!(f, "info             {}: sum {sum}, mean {mean}, last {last}", name.escape_debug())?;
        }
        writeln!(
            f,
            "saturated        {} inputs and {} layers",
            self.saturated_inputs, self.saturated_layers
        )?;
        writeln!(f, "trajectory hash  {}", self.trajectory_hash)
    }
}
