//! Collects a stretch of on-policy experience.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;
use simulator::Step;

use crate::algorithms::Learning;
use crate::algorithms::actor::normalized_inputs;
use crate::divergence::check_finite;
use crate::nn::Network;
use crate::nn::Normalizer;
use crate::nn::Observations;
use crate::nn::distribution::{Distribution, mask_logits};
use crate::rollout::{EnvGroup, VecEnv};

/// Each buffer holds every step of the first agent, then those of the second, and so on through the copies.
#[derive(Default)]
pub(crate) struct Rollout {
    /// Each agent's number of steps.
    pub length: usize,
    /// The observations that were acted on. After them, only to be valued, come those that followed a step which
    /// a time limit or the rollout's end cut off, in the order of those steps.
    pub observations: Observations,
    /// The actions as they were drawn, before any clipping, to match their log-probabilities. If there is a teacher,
    /// these are its actions instead.
    pub actions: Vec<f32>,
    pub log_probabilities: Vec<f32>,
    /// A step is missing where the environment's own partner acted in the agent's place.
    pub steps: Vec<Option<Step>>,
    /// The value of each observation that was acted on, if the actor gives values too.
    pub values: Vec<f32>,
}

/// Chooses the actions of a rollout.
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
    /// The observation after each step that was cut off.
    cut_off: Observations,
}

impl Rollout {
    /// Each group plays its whole stretch without waiting for the others.
    pub(super) fn collect(&mut self, envs: &mut VecEnv, length: usize, collector: &Collector) -> Result<()> {
        let outputs = envs.spec().actions.len();
        let agents = envs.spec().agents;
        let groups = envs.play(|groups| {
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
        if !self.observations.hidden_state.is_empty() {
            let follows = |index: usize| {
                !(index % length).is_multiple_of(collector.sequence_steps)
                    && self.steps[index - 1].is_some_and(|before| !before.is_last())
            };
            self.observations.follows = (0..self.steps.len()).map(follows).collect();
        }
        Ok(())
    }

    /// Returns the indices of each agent's steps.
    pub(crate) fn trajectories(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        (0..self.steps.len() / self.length).map(|agent| agent * self.length..(agent + 1) * self.length)
    }
}

impl Collector<'_> {
    fn play(&self, group: &mut EnvGroup, (actions, log_probabilities, steps): Share) -> Result<Vec<Seen>> {
        let agents = group.spec().agents;
        let width = self.distribution.width();
        let rows_in_group = agents * group.copies();
        let length = steps.len() / rows_in_group;
        let stride = width + usize::from(self.has_value);
        let outputs = group.spec().actions.len();
        let [mut rows, mut drawn] = [stride, outputs].map(|width| vec![0.0; rows_in_group * width]);
        let mut normalized = Vec::new();
        let mut scratch = vec![0.0; width];
        let mut latest = vec![Step::default(); group.copies()];
        let room = |rows| Observations::like(group.observations(), rows);
        let mut seen: Vec<_> = (0..rows_in_group)
            .map(|_| Seen { acted_on: room(length), values: Vec::new(), cut_off: room(0) })
            .collect();
        let mut hidden_state = group.observations().hidden_state.clone();
        for time in 0..length {
            let observations = group.observations();
            let inputs = normalized_inputs(observations.all(), self.normalizer, &mut normalized);
            self.actor.advance(inputs, &mut rows, &mut hidden_state)?;
            check_finite(&rows, "the policy's outputs")?;
            for (agent, (seen, row)) in seen.iter_mut().zip(rows.chunks_exact_mut(stride)).enumerate() {
                let observation = observations.row(agent);
                seen.acted_on.push(observation);
                seen.values.extend(row.get(width));
                mask_logits(row, observation.masks);
            }
            for (copy, rng) in group.noise(self.noise_steps, self.learning.held_noise_share).enumerate() {
                for agent in copy * agents..(copy + 1) * agents {
                    let sample = agent * length + time;
                    let action = &mut drawn[agent * outputs..][..outputs];
                    log_probabilities[sample] =
                        self.distribution.sample(&rows[agent * stride..][..width], rng, action, &mut scratch);
                    actions[sample * outputs..][..outputs].copy_from_slice(action);
                }
            }
            for (agent, taught) in group.teacher_actions().enumerate() {
                actions[(agent * length + time) * outputs..][..taught.len()].copy_from_slice(taught);
            }
            group.set_hidden_state(&hidden_state);
            group.step(&drawn, &mut latest, |agent, step, next| {
                let step = self.learning.training_step(step);
                steps[agent * length + time] = Some(step);
                if !step.terminated && (step.truncated || time + 1 == length) {
                    seen[agent].cut_off.push(next);
                }
            })?;
        }
        Ok(seen)
    }
}
