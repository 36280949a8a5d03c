//! Some copies of the environment that are stepped together, and apart from all others.

use anyhow::{Result, ensure};
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::internal::{Batch, Transitions, checked_reset, checked_step};
use simulator::{Info, Spec, Step};

use crate::nn::{Observations, Rows};

/// This bit is set in every training seed, which keeps them apart from the evaluation seeds.
const TRAINING_SEED_BIT: u64 = 1 << 63;
const LONG_HOLDS: [usize; 4] = [4, 8, 16, 32];
/// No episode holds its noise longer than the others once this share of a run has passed.
const HELD_NOISE_HORIZON: f64 = 0.5;

/// A batch of environment copies. It is aligned so that two threads' groups share no cache line.
#[repr(align(128))]
pub(crate) struct EnvGroup {
    batch: Batch,
    /// Whether there are enough other groups to keep the other threads busy, so that this one steps on one thread.
    is_one_of_many: bool,
    slots: Vec<Slot>,
    pub(super) observations: Observations,
    /// The latest step's actions, within their bounds.
    applied: Vec<f32>,
    /// The share of the run that has passed, which each new episode is told.
    pub(super) progress: f64,
    /// The steps of each copy since the last `hand_over`.
    rounds: u64,
    /// The episodes that have ended since the last `hand_over`.
    endings: Vec<Ending>,
    /// Whether the latest step counted for each copy. In a batched simulator, the one that starts an episode may not.
    has_played: Vec<bool>,
}

/// An episode is stored as its seed and its actions, so an environment need not be serializable.
#[derive(Serialize, Deserialize, Clone)]
pub(super) struct Slot {
    /// The generator of this copy's episode seeds.
    rng: Pcg64,
    /// The generator of this copy's exploration noise.
    noise: Pcg64,
    /// The state that `noise` is rewound to at each step, while the noise is held.
    held_noise: Pcg64,
    seed: u64,
    /// The share of the run that had passed when the episode started.
    progress: f64,
    /// The episode's actions so far. A checkpoint moves them into a tensor. A batched simulator's cannot be played
    /// again, so they are not kept.
    pub actions: Vec<f32>,
    /// The episode's steps so far. A checkpoint has no need of this, as it has the actions.
    #[serde(skip)]
    length: usize,
    total_reward: f64,
    /// The steps that were another agent's turn. No time passes in those, so the episode's length leaves them out.
    #[serde(rename = "speeches")]
    other_turns: usize,
    /// Playing the actions again brings this back.
    #[serde(skip)]
    info: Info,
}

impl Slot {
    /// Returns how long the episode holds its noise if it is among those that explore further, and otherwise 1.
    ///
    /// Fresh noise at every step averages out, and never finds a goal that takes a long push.
    fn long_hold(&self, share: f64) -> usize {
        let [luck, length, ..] = self.seed.to_le_bytes();
        let is_held = f64::from(luck) / 256.0 < share * (1.0 - self.progress / HELD_NOISE_HORIZON);
        if is_held { LONG_HOLDS[usize::from(length) % LONG_HOLDS.len()] } else { 1 }
    }
}

pub(super) struct Ending {
    pub round: u64,
    pub return_and_length: [f64; 2],
    pub info: Info,
}

impl EnvGroup {
    pub(super) fn new(mut batch: Batch, is_one_of_many: bool, rng: &mut impl Rng) -> Result<Self> {
        let copies = batch.copies();
        let slot = |_| {
            let [rng, noise] = [(); 2].map(|()| Pcg64::from_rng(rng));
            Slot {
                rng,
                held_noise: noise.clone(),
                noise,
                seed: 0,
                progress: 0.0,
                actions: Vec::new(),
                length: 0,
                total_reward: 0.0,
                other_turns: 0,
                info: Info::default(),
            }
        };
        let mut group = Self {
            is_one_of_many,
            slots: (0..copies).map(slot).collect(),
            observations: Observations::blank(&batch.spec().clone(), batch.env(0), copies),
            applied: Vec::new(),
            progress: 0.0,
            rounds: 0,
            endings: Vec::new(),
            has_played: Vec::new(),
            batch,
        };
        group.restart_all()?;
        group.check_masks().map(|()| group)
    }

    pub(crate) fn spec(&self) -> &Spec {
        self.batch.spec()
    }

    pub(crate) fn copies(&self) -> usize {
        self.slots.len()
    }

    /// Returns one row for each agent of each copy.
    pub(crate) fn observations(&self) -> &Observations {
        &self.observations
    }

    /// Returns the teacher's action for each row, which is empty if there is no teacher.
    pub(crate) fn teacher_actions(&self) -> impl Iterator<Item = &[f32]> {
        self.batch.envs().flat_map(|env| (0..self.spec().agents).map(move |agent| env.teacher_action(agent)))
    }

    /// Sets each agent's hidden state, which is cleared when its episode ends.
    pub(crate) fn set_hidden_state(&mut self, hidden_state: &[f32]) {
        self.observations.hidden_state.copy_from_slice(hidden_state);
    }

    /// Returns how many numbers a copy's agents act with.
    fn outputs(&self) -> usize {
        self.spec().agents * self.spec().actions.len()
    }

    /// Returns each copy's generator for its next step. They are the same for `held_steps` steps in a row, or for
    /// longer in the share `held_share` of a run's first episodes.
    pub(crate) fn noise(&mut self, held_steps: usize, held_share: f64) -> impl Iterator<Item = &mut Pcg64> {
        self.slots.iter_mut().map(move |slot| {
            let held_steps = held_steps.max(slot.long_hold(held_share));
            match held_steps == 1 || slot.length.is_multiple_of(held_steps) {
                true => slot.held_noise.clone_from(&slot.noise),
                false => slot.noise.clone_from(&slot.held_noise),
            }
            &mut slot.noise
        })
    }

    pub(super) fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Steps every copy, with its action clipped to the space. `stepped` hears of each row whose
    /// action counted, with what it then observed, before its copy restarts.
    pub(crate) fn step(
        &mut self,
        actions: &[f32],
        steps: &mut [Step],
        mut stepped: impl FnMut(usize, Step, Rows),
    ) -> Result<()> {
        let outputs = self.outputs();
        let agents = self.spec().agents;
        let bounds = self.batch.spec().actions.iter().map(|field| field.domain.bounds()).cycle();
        self.applied.clear();
        self.applied
            .extend(actions.iter().zip(bounds).map(|(action, (low, high))| action.max(low).min(high)));
        self.has_played.clear();
        self.has_played.extend((0..self.slots.len()).map(|copy| self.batch.is_playing(copy)));
        let transitions =
            Transitions { actions: &self.applied, observations: &mut self.observations.values, steps };
        if self.is_one_of_many || self.slots.len() < 2 || rayon::current_num_threads() == 1 {
            self.batch.step_sequentially(transitions)?;
        } else {
            self.batch.step(transitions)?;
        }

        self.rounds += 1;
        for (copy, step) in steps.iter().enumerate() {
            if !self.has_played[copy] {
                self.restart(copy)?;
                continue;
            }
            let slot = &mut self.slots[copy];
            if !self.batch.is_in_lockstep() {
                slot.actions.extend(&self.applied[copy * outputs..][..outputs]);
            }
            slot.length += 1;
            slot.total_reward += step.reward;
            slot.other_turns += usize::from(step.turn != 0);
            // A batched simulator reports a whole episode at its end.
            let may_report = step.is_last() || !self.batch.is_in_lockstep();
            let env = self.batch.env(copy);
            if may_report {
                env.info(&mut slot.info);
            }
            self.observations.complete(copy, env);
            for agent in (0..agents).filter(|&agent| env.is_controlled(agent)) {
                let row = copy * agents + agent;
                let mut own = *step;
                own.reward += env.shaped_reward(agent);
                stepped(row, own, self.observations.row(row));
            }
            if step.is_last() {
                let return_and_length = [slot.total_reward, (slot.length - slot.other_turns) as f64];
                self.endings.push(Ending {
                    round: self.rounds,
                    return_and_length,
                    info: std::mem::take(&mut slot.info),
                });
                self.restart(copy)?;
            }
        }
        self.await_an_episode()?;
        self.check_masks()
    }

    /// Steps a batched simulator until a copy is playing, so that every step of the group gives something to learn from.
    fn await_an_episode(&mut self) -> Result<()> {
        let copies = self.copies();
        while !(0..copies).any(|copy| self.batch.is_playing(copy)) {
            let actions = &self.spec().resting_action().repeat(copies);
            let steps = &mut vec![Step::default(); copies];
            self.batch.step(Transitions { actions, observations: &mut self.observations.values, steps })?;
            (0..copies).try_for_each(|copy| self.restart(copy))?;
        }
        Ok(())
    }

    fn check_masks(&self) -> Result<()> {
        let Spec { id, actions, .. } = self.spec();
        let mut masks = self.observations.all().masks;
        for field in actions.iter().cycle() {
            let Some(allowed) = masks.split_off(..field.domain.width()) else { break };
            ensure!(allowed.contains(&true), "the mask of {id} forbids every choice of `{}`", field.name);
        }
        Ok(())
    }

    /// Moves the episodes that have ended to `endings`, and returns how many steps were taken.
    pub(super) fn hand_over(&mut self, endings: &mut Vec<Ending>) -> u64 {
        endings.append(&mut self.endings);
        std::mem::take(&mut self.rounds) * self.copies() as u64
    }

    pub(super) fn is_in_lockstep(&self) -> bool {
        self.batch.is_in_lockstep()
    }

    /// Starts a new episode in every copy.
    pub(super) fn restart_all(&mut self) -> Result<()> {
        if self.is_in_lockstep() {
            (0..self.copies()).for_each(|copy| self.batch.env(copy).set_progress(self.progress));
            self.batch.restart(self.slots[0].rng.random::<u64>() | TRAINING_SEED_BIT)?;
        }
        (0..self.copies()).try_for_each(|copy| self.restart(copy))?;
        self.await_an_episode()
    }

    /// Starts a copy's next episode, unless a batched simulator has yet to.
    fn restart(&mut self, copy: usize) -> Result<()> {
        let slot = &mut self.slots[copy];
        (slot.seed, slot.total_reward) = (slot.rng.random::<u64>() | TRAINING_SEED_BIT, 0.0);
        slot.actions.clear();
        slot.info = Info::default();
        (slot.progress, slot.other_turns, slot.length) = (self.progress, 0, 0);
        self.observations.reset_hidden_state(copy);
        self.batch.env(copy).set_progress(slot.progress);
        if self.batch.start(copy, slot.seed, self.observations.values_mut(copy))? {
            self.observations.complete(copy, self.batch.env(copy));
        }
        Ok(())
    }

    /// Takes each copy's stored generators, and starts new episodes from them.
    pub(super) fn take_generators(&mut self, stored: &mut impl Iterator<Item = Slot>) -> Result<()> {
        self.slots = stored.take(self.copies()).collect();
        self.restart_all()
    }

    /// Takes a stored episode for each copy, and plays it again. Returns whether none ended early.
    pub(super) fn replay(&mut self, stored: &mut impl Iterator<Item = Slot>) -> Result<bool> {
        let outputs = self.outputs();
        let mut are_whole = true;
        for (copy, slot) in (0..self.copies()).zip(stored) {
            let env = self.batch.env(copy);
            let observation = self.observations.values_mut(copy);
            env.set_progress(slot.progress);
            checked_reset(env, slot.seed, observation)?;
            let mut has_ended = false;
            let mut info = Info::default();
            for action in slot.actions.chunks_exact(outputs) {
                has_ended = has_ended || checked_step(env, action, observation)?.is_last();
                env.info(&mut info);
            }
            self.observations.complete(copy, env);
            self.slots[copy] = Slot { length: slot.actions.len() / outputs, info, ..slot };
            if has_ended {
                are_whole = false;
                self.restart(copy)?;
            }
        }
        Ok(are_whole)
    }
}
