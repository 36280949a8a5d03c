//! A stretch of on-policy experience, and its advantages.

use anyhow::Result;
use rayon::prelude::*;
use simulator::Step;

use crate::algorithms::{check_finite, normalized_inputs, training_step};
use crate::config::Learning;
use crate::distribution::{Distribution, mask_logits};
use crate::engine::Network;
use crate::episodes::{EnvGroup, VecEnv};
use crate::moments::Normalizer;
use crate::observations::Observations;

/// Each buffer holds every step of the first agent, then those of the second, and so on through the copies.
#[derive(Default)]
pub(super) struct Rollout {
    /// Each agent's number of steps.
    pub length: usize,
    /// Those that were acted on. Then, only to be valued, those that followed a step which a time
    /// limit or the rollout's end cut off, in the order of those steps.
    pub observations: Observations,
    /// As drawn, before any clipping, to go with their log-probabilities. Where there is a teacher, its advice.
    pub actions: Vec<f32>,
    pub log_probabilities: Vec<f32>,
    /// Where the environment had a player of its own, there is none.
    pub steps: Vec<Option<Step>>,
    /// Of the observations that were acted on, if the actor gives values too.
    pub values: Vec<f32>,
}

/// What chooses the actions.
pub(super) struct Collector<'a> {
    pub actor: &'a dyn Network,
    pub distribution: &'a Distribution,
    /// Whether each of the actor's rows ends with a value.
    pub has_value: bool,
    pub normalizer: Option<&'a Normalizer>,
    pub learning: &'a Learning,
    pub noise_steps: usize,
    pub sequence_steps: usize,
}

/// One group's part of each buffer.
type Share<'a> = (&'a mut [f32], &'a mut [f32], &'a mut [Option<Step>]);

/// What one agent saw.
struct Seen {
    acted_on: Observations,
    values: Vec<f32>,
    /// After each step that was cut off.
    cut_off: Observations,
}

impl Rollout {
    /// Each group plays its whole stretch without waiting for the others.
    pub(super) fn collect(
        &mut self,
        episodes: &mut VecEnv,
        length: usize,
        collector: &Collector,
    ) -> Result<()> {
        let (outputs, agents) = (episodes.spec().actions.len(), episodes.spec().agents);
        let groups = episodes.play(|groups| {
            let samples = length * agents * groups.iter().map(EnvGroup::copies).sum::<usize>();
            self.length = length;
            self.observations.clear_for(groups[0].observations());
            self.actions.resize(samples * outputs, 0.0);
            self.log_probabilities.resize(samples, 0.0);
            self.steps.clear();
            self.steps.resize(samples, None);
            let share = length * agents * groups[0].copies();
            let shares = (
                self.actions.par_chunks_mut(share * outputs),
                self.log_probabilities.par_chunks_mut(share),
                self.steps.par_chunks_mut(share),
            );
            let jobs = groups.par_iter_mut().zip(shares).with_max_len(1);
            jobs.map(|(group, share)| collector.play(group, share)).collect::<Result<Vec<_>>>()
        })?;
        let copies = || groups.iter().flatten();
        self.values = copies().flat_map(|copy| &copy.values).copied().collect();
        let parts = copies().map(|copy| &copy.acted_on).chain(copies().map(|copy| &copy.cut_off));
        parts.for_each(|part| self.observations.push(part.all()));
        if !self.observations.memory.is_empty() {
            let follows = |index: usize| {
                !(index % length).is_multiple_of(collector.sequence_steps)
                    && self.steps[index - 1].is_some_and(|before| !before.is_last())
            };
            self.observations.follows = (0..self.steps.len()).map(follows).collect();
        }
        Ok(())
    }

    /// An estimate from what was drawn, in a sender's turns or in the others.
    pub(super) fn entropy(&self, turn: u8) -> f32 {
        let own = self
            .steps
            .iter()
            .zip(&self.log_probabilities)
            .filter(|(step, _)| step.is_some_and(|step| step.turn == turn));
        own.clone().map(|(_, log_probability)| -log_probability).sum::<f32>() / own.count() as f32
    }

    /// Generalised advantage estimation (Schulman and others, 2016), from each observation's value.
    ///
    /// Where a sender and a receiver take turns, each one's estimates pass through the other's steps. A sender that
    /// `borrows` goes by those of the receiver.
    pub(super) fn advantages(
        &self,
        values: &[f32],
        reward_scale: f32,
        [gamma, lambda]: [f32; 2],
        borrows: bool,
    ) -> Vec<f32> {
        let (mut cut_off, mut advantages) = (values.iter().rev(), vec![0.0; self.steps.len()]);
        for (copy, steps) in self.steps.chunks(self.length).enumerate().rev() {
            let mut following: Option<[(f32, f32); 2]> = None;
            for (time, step) in steps.iter().enumerate().rev() {
                let Some(step) = step else { continue };
                let next = match following {
                    _ if step.terminated => [(0.0, 0.0); 2],
                    Some(following) if !step.truncated => following,
                    _ => {
                        [(*cut_off.next().expect("each step that was cut off has a value to follow it"), 0.0);
                            2]
                    }
                };
                let passed = next.map(|(value, advantage)| {
                    (step.reward as f32 * reward_scale + gamma * value, gamma * lambda * advantage)
                });
                let (index, own) = (copy * self.length + time, usize::from(step.turn));
                let (worth, later) = passed[if borrows { 0 } else { own }];
                advantages[index] = worth - values[index] + later;
                following.insert(passed)[own] = (values[index], advantages[index]);
            }
        }
        advantages
    }
}

impl Collector<'_> {
    fn play(&self, group: &mut EnvGroup, (actions, log_probabilities, steps): Share) -> Result<Vec<Seen>> {
        let (agents, width) = (group.spec().agents, self.distribution.width());
        let seats = agents * group.copies();
        let (length, stride, outputs) =
            (steps.len() / seats, width + usize::from(self.has_value), group.spec().actions.len());
        let [mut rows, mut drawn] = [stride, outputs].map(|width| vec![0.0; seats * width]);
        let (mut normalized, mut scratch, mut latest) =
            (Vec::new(), vec![0.0; width], vec![Step::default(); group.copies()]);
        let room = |rows| Observations::like(group.observations(), rows);
        let mut seen: Vec<_> = (0..seats)
            .map(|_| Seen { acted_on: room(length), values: Vec::new(), cut_off: room(0) })
            .collect();
        let mut memory = group.observations().memory.clone();
        for time in 0..length {
            let observations = group.observations();
            let inputs = normalized_inputs(observations.all(), self.normalizer, &mut normalized);
            self.actor.advance(inputs, &mut rows, &mut memory)?;
            check_finite(&rows, "the policy's outputs")?;
            for (seat, (seen, row)) in seen.iter_mut().zip(rows.chunks_exact_mut(stride)).enumerate() {
                let observation = observations.row(seat);
                seen.acted_on.push(observation);
                seen.values.extend(row.get(width));
                mask_logits(row, observation.masks);
            }
            for (copy, rng) in group.noise(self.noise_steps).enumerate() {
                for seat in copy * agents..(copy + 1) * agents {
                    let (sample, action) = (seat * length + time, &mut drawn[seat * outputs..][..outputs]);
                    log_probabilities[sample] =
                        self.distribution.sample(&rows[seat * stride..][..width], rng, action, &mut scratch);
                    actions[sample * outputs..][..outputs].copy_from_slice(action);
                }
            }
            for (seat, advice) in group.teacher_action().enumerate() {
                actions[(seat * length + time) * outputs..][..advice.len()].copy_from_slice(advice);
            }
            group.remember(&memory);
            group.step(&drawn, &mut latest, |seat, step, next| {
                let step = training_step(step, self.learning);
                steps[seat * length + time] = Some(step);
                if !step.terminated && (step.truncated || time + 1 == length) {
                    seen[seat].cut_off.push(next);
                }
            })?;
        }
        Ok(seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_is_bootstrapped_and_a_terminal_state_is_not() {
        // Two copies for three steps. At the second, one terminates and the other is cut short.
        let ends =
            [(false, false), (true, false), (false, false), (false, false), (false, true), (false, false)];
        let steps = ends.map(|(terminated, truncated)| Some(Step::new(2.0, terminated, truncated))).to_vec();
        let values = [1.0, 3.0, 5.0, 2.0, 4.0, 6.0, 20.0, 100.0, 40.0];
        let advantages =
            Rollout { steps, length: 3, ..Rollout::default() }.advantages(&values, 0.5, [0.5; 2], true);

        let (terminal, cut_short) = (1.0 - 3.0, 1.0 + 50.0 - 4.0);
        let first = [1.0 + 1.5 - 1.0 + 0.25 * terminal, 1.0 + 2.0 - 2.0 + 0.25 * cut_short];
        assert_eq!(advantages, [first[0], terminal, 1.0 + 10.0 - 5.0, first[1], cut_short, 1.0 + 20.0 - 6.0]);
    }

    #[test]
    fn a_sender_borrows_the_receivers_estimates_or_keeps_its_own() {
        let (mut speech, last) = (Step::default(), Step::new(8.0, true, false));
        speech.turn = 1;
        let steps = [speech, Step::default(), speech, last].map(Some).to_vec();
        let rollout = Rollout { steps, length: 4, ..Rollout::default() };
        let [borrowed, own] =
            [true, false].map(|borrows| rollout.advantages(&[1.0, 2.0, 3.0, 4.0], 1.0, [0.5; 2], borrows));

        // The sender's second turn is one more discount between the receiver's two.
        let receiver = [0.25 * 4.0 - 2.0 + 0.0625 * 4.0, 8.0 - 4.0];
        let sender = [0.5 * 2.0 - 1.0 + 0.25 * receiver[0], 0.5 * 4.0 - 3.0 + 0.25 * receiver[1]];
        assert_eq!(borrowed, [sender[0], receiver[0], sender[1], receiver[1]]);
        let second = 0.5 * 8.0 - 3.0;
        assert_eq!(own, [0.25 * 3.0 - 1.0 + 0.0625 * second, receiver[0], second, receiver[1]]);
    }
}
