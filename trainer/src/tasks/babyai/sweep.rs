//! `trainer sweep --babyai`: the 18 configurations that the Emergent Language Corpus Collection has.

use std::path::Path;

use anyhow::Result;
use policy_toolchain::tasks::babyai::Pair;
use simulator::tasks::babyai::Level;

use super::{BabyAi, corpus};
use crate::run::Outcome;
use crate::sweep::{Point, Study, SweepExtension};

/// A configuration's name stands for the values of these keys.
const KEYS: [&str; 4] = ["name", "n", "len_message", "num_symbols"];
const DEFAULT_INTERVAL: u32 = 8;
const INTERVALS: [u32; 4] = [1, 2, 4, 32];
/// Each of these is both a message's length and its vocabulary.
const MESSAGE_SIZES: [u32; 3] = [4, 16, 32];

#[derive(clap::Args)]
pub(crate) struct StudyFlag {
    /// BabyAI's 18 configurations, with PPO on seed 1, each followed by a corpus
    #[arg(long, help_heading = "BabyAI")]
    #[arg(conflicts_with_all = ["envs", "procgen", "microrts", "no_mask_microrts", "microrts_ai"])]
    babyai: bool,
}

impl StudyFlag {
    pub(crate) fn study(&self) -> Option<Study> {
        let study =
            || Study { flag: "--babyai", algorithm: "ppo", seeds: "1", keys: &KEYS, tasks: configurations() };
        self.babyai.then(study)
    }
}

impl SweepExtension for BabyAi {
    /// Every job that trains a pair also writes its corpus.
    fn after_job(&self, outcome: &Outcome, folder: &Path) -> Result<Option<String>> {
        let Some(sender) = &outcome.sender else { return Ok(None) };
        let pair = Pair::read(sender, &outcome.policy)?;
        Ok(Some(corpus::write(&pair, 0, corpus::DEFAULT_EPISODES, false, folder)?.to_string()))
    }
}

/// Returns each configuration's level, and its settings under the collection's name for it.
fn configurations() -> Vec<(String, Point)> {
    let mut all = Vec::new();
    for level in Level::ALL {
        let mut add = |ending: String, variant: String| {
            let defaults = [format!("name={}{ending}", level.name()), format!("n={DEFAULT_INTERVAL}")];
            let settings =
                defaults.into_iter().chain(variant.split_terminator(' ').map(str::to_owned)).collect();
            all.push((level.id().to_owned(), Point { settings, variant }));
        };
        add(String::new(), String::new());
        if [Level::Unlocked, Level::Ambiguous].contains(&level) {
            INTERVALS.iter().for_each(|n| add(format!("-freq_{n}"), format!("n={n}")));
            MESSAGE_SIZES.iter().for_each(|size| {
                add(format!("-msg_{size}"), format!("len_message={size} num_symbols={size}"))
            });
        }
    }
    all
}
