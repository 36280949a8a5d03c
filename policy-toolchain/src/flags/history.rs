//! The flags that give a network its recent observations and actions.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use simulator::internal::{Adapter, HistoryConfig};

use crate::key::DefinesNetwork;

const MAX_HISTORY: usize = 1000;

/// The flags that give a policy a history.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "History, which the runtime keeps on the chip")]
pub struct HistoryFlags {
    /// How many of the latest observations the network sees, with the present one
    #[arg(long, value_name = "N", default_value_t = 1, hide_short_help = true, add = DefinesNetwork)]
    observation_history: usize,
    /// How many of its latest actions the network sees
    #[arg(long, value_name = "N", default_value_t = 0, hide_short_help = true, add = DefinesNetwork)]
    action_history: usize,
    /// What stands for the observations from before an episode: copies of the first, or zeros
    #[arg(long, default_value = "first", hide_short_help = true, add = DefinesNetwork)]
    history_padding: Padding,
}

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Padding {
    First,
    Zeros,
}

impl HistoryFlags {
    /// Returns whether any history is asked for.
    pub fn remembers(&self) -> bool {
        (self.observation_history, self.action_history) != (1, 0)
    }

    /// Adds the history to what an environment's wrappers do.
    pub fn extend(&self, adapter: Adapter) -> Result<Adapter> {
        Ok(adapter.with_history(self.config()?)?)
    }

    /// Returns the history that the flags ask for, once they are known to be in range.
    pub fn config(&self) -> Result<HistoryConfig> {
        ensure!(
            (1..=MAX_HISTORY).contains(&self.observation_history),
            "`observation_history` must be from 1 to {MAX_HISTORY}"
        );
        ensure!(self.action_history <= MAX_HISTORY, "`action_history` must be at most {MAX_HISTORY}");
        Ok(HistoryConfig {
            observations: self.observation_history,
            actions: self.action_history,
            pads_with_zeros: self.history_padding == Padding::Zeros,
        })
    }
}
