//! The vector environment: copies of one environment that are stepped together, and restarted as their episodes end.
//!
//! A checkpoint stores each unfinished episode as its seed and its actions, and resuming plays them again. A batched
//! simulator's copies have no seeds of their own, so there resuming starts new episodes.

mod group;

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use policy_toolchain::internal::InfoTotals;
use rand::Rng;
use serde::{Deserialize, Serialize};
use simulator::internal::Batch;
use simulator::{Env, Error, Spec};
use xxhash_rust::xxh64::xxh64;

use crate::checkpoint::Checkpoint;
use crate::nn::Observations;
pub(crate) use group::EnvGroup;
use group::Slot;

const RECENT_EPISODES: usize = 100;
const HIDDEN_STATE: &str = "episodes.memory";

/// All the copies that a run trains in, in groups that threads can step independently.
pub(crate) struct VecEnv {
    groups: Vec<EnvGroup>,
    totals: Totals,
}

#[derive(Serialize, Deserialize, Clone, Default)]
struct Totals {
    steps: u64,
    finished: u64,
    /// The return and the length of the latest episodes.
    recent: VecDeque<[f64; 2]>,
    /// What the episodes have reported that ended since the log's last row.
    #[serde(default)]
    info: InfoTotals,
}

/// What a checkpoint holds. It says nothing of groups, so a run can resume with other ones.
#[derive(Serialize, Deserialize)]
struct Stored {
    slots: Vec<Slot>,
    /// How many values of the tensor of actions belong to each slot.
    action_counts: Vec<usize>,
    observations: Vec<f32>,
    /// The hash of each frame that is observed.
    frames: Vec<u64>,
    totals: Totals,
}

impl VecEnv {
    /// `make` is asked for the copies of each group in turn.
    pub(crate) fn new(
        make: impl Fn(usize) -> Result<Vec<Box<dyn Env>>, Error>,
        copies: usize,
        group_size: usize,
        rng: &mut impl Rng,
    ) -> Result<Self> {
        let group = |first| {
            EnvGroup::new(Batch::new(make(group_size.min(copies - first))?), group_size < copies, rng)
        };
        let groups = (0..copies).step_by(group_size).map(group).collect::<Result<_>>()?;
        Ok(Self { groups, totals: Totals::default() })
    }

    /// Takes all the copies of a batched simulator.
    pub(crate) fn of_batch(batch: Batch, rng: &mut impl Rng) -> Result<Self> {
        Ok(Self { groups: vec![EnvGroup::new(batch, false, rng)?], totals: Totals::default() })
    }

    /// Returns whether the copies are those of a batched simulator, in which evaluation plays too.
    pub(crate) fn is_in_lockstep(&self) -> bool {
        self.groups[0].is_in_lockstep()
    }

    /// Drops the unfinished episodes, and starts new ones.
    pub(crate) fn restart(&mut self) -> Result<()> {
        self.groups.iter_mut().try_for_each(EnvGroup::restart_all)
    }

    #[cfg(feature = "torch")]
    pub(crate) fn groups(&self) -> usize {
        self.groups.len()
    }

    pub(crate) fn spec(&self) -> &Spec {
        self.groups[0].spec()
    }

    /// Returns one row for each agent of each copy.
    pub(crate) fn observations(&self) -> Observations {
        let mut all = Observations::like(self.groups[0].observations(), 0);
        self.groups.iter().for_each(|group| all.push(group.observations().all()));
        all
    }

    /// Gives each agent a hidden state of this many zeros.
    pub(crate) fn add_hidden_state(&mut self, width: usize) {
        self.groups.iter_mut().for_each(|group| group.observations.add_hidden_state(width));
    }

    /// Returns what is being observed, in a form that can be compared.
    fn fingerprint(&self) -> (Vec<f32>, Vec<u64>) {
        let observations = self.observations();
        let frames = observations.all().frames.iter().map(|frame| xxh64(frame, 0)).collect();
        (observations.values, frames)
    }

    /// Returns the steps so far, over all copies.
    pub(crate) fn steps(&self) -> u64 {
        self.totals.steps
    }

    /// Returns the steps that had been done at a checkpoint.
    pub(crate) fn steps_in(checkpoint: &Checkpoint) -> Result<u64> {
        Ok(checkpoint.get::<Stored>("episodes")?.totals.steps)
    }

    /// Counts steps that were learned from, though they were played elsewhere.
    pub(crate) fn count(&mut self, steps: u64) {
        self.totals.steps += steps;
    }

    /// Sets the share of the run that has passed, which each new episode is told.
    pub(crate) fn set_progress(&mut self, progress: f64) {
        self.groups.iter_mut().for_each(|group| group.progress = progress);
    }

    /// Returns how many episodes have ended.
    pub(crate) fn finished(&self) -> u64 {
        self.totals.finished
    }

    /// Returns the mean return and length of the latest episodes, once one has ended.
    pub(crate) fn recent_means(&self) -> Option<[f64; 2]> {
        let recent = &self.totals.recent;
        let mean =
            |column: usize| recent.iter().map(|episode| episode[column]).sum::<f64>() / recent.len() as f64;
        (!recent.is_empty()).then(|| [mean(0), mean(1)])
    }

    /// Returns what the episodes have reported that ended since the last call.
    pub(crate) fn take_info(&mut self) -> InfoTotals {
        std::mem::take(&mut self.totals.info)
    }

    /// Returns the share of the latest episodes whose return is positive. It is NaN until one has ended.
    pub(crate) fn recent_share_rewarded(&self) -> f32 {
        let recent = &self.totals.recent;
        recent.iter().filter(|[total, _]| *total > 0.0).count() as f32 / recent.len() as f32
    }

    /// Lets `play` step the groups, each as often as the others, and then counts what they did.
    /// Only the last group can be smaller than the first.
    pub(crate) fn play<T>(&mut self, play: impl FnOnce(&mut [EnvGroup]) -> Result<T>) -> Result<T> {
        let result = play(&mut self.groups)?;
        let mut endings = Vec::new();
        for group in &mut self.groups {
            self.totals.steps += group.hand_over(&mut endings);
        }
        // The endings are put in the order in which one large group would have seen them.
        endings.sort_by_key(|ending| ending.round);
        self.totals.finished += endings.len() as u64;
        endings.iter().for_each(|ending| self.totals.recent.push_front(ending.return_and_length));
        self.totals.recent.truncate(RECENT_EPISODES);
        endings.iter().for_each(|ending| self.totals.info.add(&ending.info));
        Ok(result)
    }

    pub(crate) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let mut slots: Vec<Slot> = self.groups.iter().flat_map(EnvGroup::slots).cloned().collect();
        let action_counts = slots.iter().map(|slot| slot.actions.len()).collect();
        let actions = slots.iter_mut().flat_map(|slot| std::mem::take(&mut slot.actions));
        checkpoint.put_tensor("episodes.actions", actions.collect())?;
        if let hidden_state @ [_, ..] = &self.observations().hidden_state[..] {
            checkpoint.put_tensor(HIDDEN_STATE, hidden_state.into())?;
        }
        let (observations, frames) = self.fingerprint();
        checkpoint.put(
            "episodes",
            &Stored { slots, action_counts, observations, frames, totals: self.totals.clone() },
        )
    }

    /// Replays each stored episode. Returns whether they all came to the observations that were stored.
    pub(crate) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<bool> {
        let Stored { mut slots, action_counts, observations, frames, totals } = checkpoint.get("episodes")?;
        let length = action_counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
        let mut actions = checkpoint.tensor("episodes.actions", length)?.into_iter();
        for (slot, count) in slots.iter_mut().zip(action_counts) {
            slot.actions = actions.by_ref().take(count).collect();
        }
        ensure!(
            slots.len() == self.groups.iter().map(EnvGroup::copies).sum::<usize>(),
            "it has another number of environments than the config"
        );
        self.totals = totals;
        if self.is_in_lockstep() {
            return self.groups[0].take_generators(&mut slots.into_iter()).map(|()| false);
        }
        let hidden_state = match self.observations().hidden_state.len() {
            0 => Vec::new(),
            length => checkpoint.tensor(HIDDEN_STATE, length)?,
        };
        let mut slots = slots.into_iter();
        let mut hidden_state = hidden_state.into_iter();
        let mut are_whole = true;
        for group in &mut self.groups {
            group
                .observations
                .hidden_state
                .iter_mut()
                .zip(&mut hidden_state)
                .for_each(|(own, stored)| *own = stored);
            are_whole &= group.replay(&mut slots)?;
        }
        Ok(are_whole && self.fingerprint() == (observations, frames))
    }
}
