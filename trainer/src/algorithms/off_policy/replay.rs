//! The latest transitions, for learning off policy.

use anyhow::{Context, Result, bail, ensure};
use rand::{Rng, RngExt};
use simulator::Step;
use simulator::internal::Frame;

use super::frame_store::FrameStore;
use crate::checkpoint::Checkpoint;
use crate::memory::check_fits;
use crate::nn::Rows;

/// How a step ended, as a row holds it.
const TERMINATED: f32 = 0.0;
const GOES_ON: f32 = 1.0;
const TRUNCATED: f32 = 2.0;
/// The row holds no step, and is never drawn.
const GAP: f32 = 3.0;
/// Each draw that hits a gap is repeated at most this many times.
const MAX_DRAWS: usize = 1 << 16;
const FLOATS_IN_CACHE_LINE: usize = 16;
/// The processor's prefetcher follows a row that is longer than this.
const MAX_LINES_TOUCHED: usize = 8;
const MASKS: [&str; 2] = ["replay.masks_before", "replay.masks"];

/// A ring buffer of single steps.
pub(super) struct Replay {
    pub inputs: usize,
    pub actions: usize,
    /// The copies add their steps in turn, so one copy's lie this far apart.
    copies: u64,
    pub capacity: usize,
    /// Each row holds an observation, an action, the next observation, the reward, and how the step ended.
    pub rows: Vec<f32>,
    /// Observations that are images are kept here, and not in the rows.
    pub frame_store: FrameStore,
    /// The mask of each observation, and of each next one, if the task has masks.
    pub masks: [Vec<bool>; 2],
    /// How many steps have ever been added. The oldest are overwritten.
    pub added: u64,
}

/// How far an n-step transition looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Lookahead {
    /// A transition takes fewer steps where an episode or the buffer ends.
    pub steps: usize,
    pub gamma: f32,
}

/// Where an n-step transition ends, and what it is worth.
pub(super) struct Outcome {
    /// The place of its last step.
    pub last: usize,
    pub reward: f32,
    pub discount: f32,
}

/// Transitions drawn from a [`Replay`], one row of each buffer for each.
#[derive(Default)]
pub(crate) struct Transitions {
    pub observations: Vec<f32>,
    pub actions: Vec<f32>,
    pub next_observations: Vec<f32>,
    /// The rewards, discounted and summed over the steps that were taken.
    pub rewards: Vec<f32>,
    /// The weight of the next observation's value. It is zero where the task ended, but not at a time limit.
    pub discounts: Vec<f32>,
    /// The frames of the observations, and of the next ones.
    pub frames: [Vec<Frame>; 2],
    pub masks: Vec<bool>,
    pub next_masks: Vec<bool>,
    /// The number and the place of each transition's first step.
    pub first_steps: Vec<(u64, usize)>,
}

impl Transitions {
    pub(crate) fn before(&self) -> Rows<'_> {
        Rows { frames: &self.frames[0], ..Rows::of(&self.observations) }
    }

    pub(crate) fn after(&self) -> Rows<'_> {
        Rows { frames: &self.frames[1], ..Rows::of(&self.next_observations) }
    }
}

impl Replay {
    pub(super) fn new(inputs: usize, actions: usize, copies: usize, capacity: usize) -> Result<Self> {
        let mut replay = Self {
            inputs,
            actions,
            copies: copies as u64,
            capacity,
            rows: Vec::new(),
            frame_store: FrameStore::default(),
            masks: Default::default(),
            added: 0,
        };
        let floats = capacity as f64 * replay.width() as f64;
        // A checkpoint makes two more copies of it.
        check_fits(floats, 3, &format!("a replay buffer of {capacity} steps"), "`buffer_size`")?;
        // Pages of memory that have not yet been written cost nothing.
        replay
            .rows
            .try_reserve_exact(floats as usize)
            .context("cannot make the replay buffer: lower `buffer_size`")?;
        Ok(replay)
    }

    pub(super) fn width(&self) -> usize {
        2 * self.inputs + self.actions + 2
    }

    pub(super) fn len(&self) -> usize {
        self.added.min(self.capacity as u64) as usize
    }

    pub(super) fn add(&mut self, observation: Rows, action: &[f32], step: Step, next: Rows) {
        let width = self.width();
        let place = self.place(self.added);
        if !observation.frames.is_empty() {
            self.frame_store.set(
                place,
                (self.added % self.copies) as usize,
                [observation.frames, next.frames],
            );
        }
        self.added += 1;
        self.rows.resize(self.len() * width, 0.0);
        let length = self.len();
        for (masks, mask) in self.masks.iter_mut().zip([observation.masks, next.masks]) {
            masks.resize(length * mask.len(), true);
            masks[place * mask.len()..][..mask.len()].copy_from_slice(mask);
        }
        let ending = match step {
            Step { terminated: true, .. } => TERMINATED,
            Step { truncated: true, .. } => TRUNCATED,
            _ => GOES_ON,
        };
        let outcome = [step.reward as f32, ending];
        let mut row = &mut self.rows[place * width..];
        for part in [observation.values, action, next.values, &outcome] {
            row.split_off_mut(..part.len()).expect("a row has room").copy_from_slice(part);
        }
    }

    /// Fills the place of a copy that did not play.
    pub(super) fn add_gap(&mut self, observation: Rows) {
        self.add(observation, &vec![0.0; self.actions], Step::default(), observation);
        *self.ending_of(self.added - 1) = GAP;
    }

    /// Marks each copy's latest step as cut short, so that no return is summed across it.
    pub(super) fn cut_episodes(&mut self) {
        for number in self.added - self.copies.min(self.len() as u64)..self.added {
            let ending = self.ending_of(number);
            *ending = if *ending == GOES_ON { TRUNCATED } else { *ending };
        }
    }

    fn ending_of(&mut self, number: u64) -> &mut f32 {
        let end = (self.place(number) + 1) * self.width();
        &mut self.rows[end - 1]
    }

    /// Returns the row of a step, whose `number` counts from the first that was ever added.
    pub(super) fn place(&self, number: u64) -> usize {
        (number % self.capacity as u64) as usize
    }

    fn row(&self, place: usize) -> &[f32] {
        &self.rows[place * self.width()..][..self.width()]
    }

    /// Draws the number and the place of each of `count` steps.
    pub(super) fn draw_steps(
        &self,
        count: usize,
        rng: &mut impl Rng,
        steps: &mut Vec<(u64, usize)>,
    ) -> Result<()> {
        steps.clear();
        for _ in 0..MAX_DRAWS {
            let found = steps.len();
            let numbers =
                (found..count).map(|_| rng.random_range(self.added - self.len() as u64..self.added));
            steps.extend(numbers.map(|number| (number, self.place(number))));
            // A loop that does nothing but touch the rows has all their cache misses under way at once.
            let width = self.width();
            for column in (0..width).step_by(FLOATS_IN_CACHE_LINE).take(MAX_LINES_TOUCHED) {
                let values = steps[found..].iter().map(|(_, place)| self.rows[place * width + column]);
                std::hint::black_box(values.fold(0, |bits, value| bits | value.to_bits()));
            }
            steps.retain(|&(_, place)| self.row(place)[width - 1] != GAP);
            if steps.len() == count {
                return Ok(());
            }
        }
        bail!("the replay buffer holds next to no steps: raise `buffer_size`")
    }

    /// Follows the step that has this number and place for as long as a transition lasts.
    #[inline]
    pub(super) fn look_ahead(&self, first: u64, place: usize, lookahead: Lookahead) -> Outcome {
        let mut outcome = Outcome { last: place, reward: 0.0, discount: 1.0 };
        for taken in 1..=lookahead.steps as u64 {
            let row = self.row(outcome.last);
            let ending = row[self.width() - 1];
            let following = first + taken * self.copies;
            outcome.reward += outcome.discount * row[self.width() - 2];
            outcome.discount *= if ending == TERMINATED { 0.0 } else { lookahead.gamma };
            if taken == lookahead.steps as u64 || ending != GOES_ON || following >= self.added {
                break;
            }
            outcome.last = self.place(following);
        }
        outcome
    }

    /// Samples transitions uniformly, with replacement. The buffer must not be empty.
    pub(super) fn draw(
        &self,
        count: usize,
        lookahead: Lookahead,
        rng: &mut impl Rng,
        drawn: &mut Transitions,
    ) -> Result<()> {
        let Transitions {
            observations,
            actions,
            next_observations,
            rewards,
            discounts,
            frames,
            masks,
            next_masks,
            first_steps,
        } = drawn;
        let mut masks = [masks, next_masks];
        masks.iter_mut().for_each(|masks| masks.clear());
        frames.iter_mut().for_each(Vec::clear);
        [&mut *observations, actions, next_observations, rewards, discounts].into_iter().for_each(Vec::clear);
        self.draw_steps(count, rng, first_steps)?;
        for &(first, place) in &*first_steps {
            let Outcome { last, reward, discount } = self.look_ahead(first, place, lookahead);
            let places = [place, last];
            let row = self.row(place);
            observations.extend(row[..self.inputs].iter().copied());
            actions.extend(row[self.inputs..][..self.actions].iter().copied());
            next_observations
                .extend(self.row(last)[self.inputs + self.actions..][..self.inputs].iter().copied());
            rewards.push(reward);
            discounts.push(discount);
            for ((drawn, stored), place) in
                masks.iter_mut().zip(&self.masks).zip(places).filter(|((_, stored), _)| !stored.is_empty())
            {
                let choices = stored.len() / self.len();
                drawn.extend_from_slice(&stored[place * choices..][..choices]);
            }
            self.frame_store.unpack(places, frames.each_mut())?;
        }
        Ok(())
    }

    pub(super) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put("replay.added", &self.added)?;
        self.frame_store.save(checkpoint);
        for (name, masks) in MASKS.iter().zip(&self.masks).filter(|(_, masks)| !masks.is_empty()) {
            checkpoint.put_blob(name, bytemuck::cast_slice(masks).into());
        }
        checkpoint.put_tensor("replay.rows", self.rows.clone())
    }

    pub(super) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.added = checkpoint.get("replay.added")?;
        ensure!(self.added > 0, "its replay buffer is empty");
        self.rows.clear();
        self.rows.extend(checkpoint.tensor("replay.rows", self.len() * self.width())?);
        self.masks = MASKS
            .map(|name| checkpoint.blob(name).unwrap_or_default().iter().map(|&byte| byte != 0).collect());
        if self.inputs == 0 {
            self.frame_store = FrameStore::restore(checkpoint, self.len())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    /// The observation, action, reward, discount and next observation of each transition that can be drawn.
    fn transitions(replay: &Replay, steps: usize) -> Vec<[f32; 5]> {
        let mut drawn = Transitions::default();
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        replay.draw(500, Lookahead { steps, gamma: 0.5 }, &mut rng, &mut drawn).unwrap();
        let Transitions { observations, actions, next_observations, rewards, discounts, .. } = &drawn;
        let columns = [observations, actions, rewards, discounts, next_observations];
        let mut rows: Vec<_> = (0..500).map(|row| columns.map(|column| column[row])).collect();
        rows.sort_by(|left, right| left[0].total_cmp(&right[0]));
        rows.dedup();
        rows
    }

    #[test]
    fn a_full_buffer_gives_its_latest_transitions_whole() {
        let mut replay = Replay::new(1, 1, 1, 3).unwrap();
        for time in 0..5u8 {
            let value = f32::from(time);
            let step = Step::new(time.into(), time == 3, time == 4);
            replay.add(Rows::of(&[value]), &[-value], step, Rows::of(&[value + 0.5]));
        }
        let expected = [[2.0, -2.0, 2.0, 0.5, 2.5], [3.0, -3.0, 3.0, 0.0, 3.5], [4.0, -4.0, 4.0, 0.5, 4.5]];
        assert_eq!(transitions(&replay, 1), expected);
    }

    #[test]
    fn a_transition_comes_with_the_masks_of_its_observations() {
        let mut replay = Replay::new(1, 1, 1, 3).unwrap();
        let mut checkpoint = Checkpoint::default();
        let mask = |time: f32| [time == 3.0, time == 4.0, true];
        for time in (0..5u8).map(f32::from) {
            let next =
                Rows { values: &[time + 1.0], frames: &[], masks: &mask(time + 1.0), ..Rows::default() };
            replay.add(Rows { masks: &mask(time), ..Rows::of(&[time]) }, &[0.0], Step::default(), next);
        }
        replay.save(&mut checkpoint).unwrap();
        let mut restored = Replay::new(1, 1, 1, 3).unwrap();
        let mut drawn = Transitions::default();
        restored.restore(&checkpoint).unwrap();
        restored
            .draw(50, Lookahead { steps: 2, gamma: 0.5 }, &mut rand_pcg::Pcg64::seed_from_u64(1), &mut drawn)
            .unwrap();
        for (masks, times) in [(drawn.masks, drawn.observations), (drawn.next_masks, drawn.next_observations)]
        {
            assert_eq!(masks, times.into_iter().flat_map(mask).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_longer_transition_stays_within_its_copy_and_its_episode() {
        let mut replay = Replay::new(1, 1, 2, 8).unwrap();
        for (time, copy) in (0..5u8).flat_map(|time| [(time, 0), (time, 1)]) {
            let value = f32::from(10 * copy + time);
            let ends = time == 2;
            replay.add(
                Rows::of(&[value]),
                &[0.0],
                Step::new(4.0, ends && copy == 0, ends && copy == 1),
                Rows::of(&[value + 0.5]),
            );
        }
        let found: Vec<_> =
            transitions(&replay, 2).iter().map(|row| [row[0], row[2], row[3], row[4]]).collect();
        let terminated =
            [[1.0, 6.0, 0.0, 2.5], [2.0, 4.0, 0.0, 2.5], [3.0, 6.0, 0.25, 4.5], [4.0, 4.0, 0.5, 4.5]];
        let cut_short = [
            [11.0, 6.0, 0.25, 12.5],
            [12.0, 4.0, 0.5, 12.5],
            [13.0, 6.0, 0.25, 14.5],
            [14.0, 4.0, 0.5, 14.5],
        ];
        assert_eq!(found, [terminated, cut_short].concat());
    }
}
