//! Collects a stretch of on-policy experience.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;
use simulator::Step;

use crate::algorithms::Learning;
use crate::divergence::check_finite;
use crate::nn::distribution::{Distribution, mask_logits};
use crate::nn::{Module, Normalizer, Observations};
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
    pub actor: &'a Module,
    pub distribution: &'a Distribution,
    /// Whether each of the actor's rows ends with a value.
    pub has_value: bool,
    pub normalizer: Option<&'a Normalizer>,
    pub learning: &'a Learning,
    pub noise_steps: usize,
    pub sequence_steps: usize,
}

/// One group of copies, with its part of each of the rollout's buffers.
struct GroupRollout<'a> {
    group: &'a mut EnvGroup,
    actions: &'a mut [f32],
    log_probabilities: &'a mut [f32],
    steps: &'a mut [Option<Step>],
    /// There is one for each agent of each copy.
    seen: Vec<Seen>,
    // Each step reuses these buffers.
    drawn: Vec<f32>,
    scratch: Vec<f32>,
    latest: Vec<Step>,
}

/// What one agent saw.
struct Seen {
    acted_on: Observations,
    values: Vec<f32>,
    /// The observation after each step that was cut off.
    cut_off: Observations,
}

impl Rollout {
    /// The groups that the actor sees as one batch play their whole stretch without waiting for the others.
    ///
    /// On the native engine each group is a batch. On the torch engine half of them are, so that one half steps on the
    /// cores while the device acts for the other.
    pub(super) fn collect(&mut self, envs: &mut VecEnv, length: usize, collector: &Collector) -> Result<()> {
        let outputs = envs.spec().actions.len();
        let agents = envs.spec().agents;
        let groups = envs.play(|groups| {
            let samples = length * agents * groups.iter().map(EnvGroup::copies).sum::<usize>();
            self.length = length;
            self.observations.drop_frames();
            self.actions.resize(samples * outputs, 0.0);
            self.log_probabilities.resize(samples, 0.0);
            self.steps.clear();
            self.steps.resize(samples, None);
            let share = length * agents * groups[0].copies();
            let shares = (self.actions.chunks_mut(share * outputs))
                .zip(self.log_probabilities.chunks_mut(share))
                .zip(self.steps.chunks_mut(share));
            let own = |(group, ((actions, log_probabilities), steps))| {
                let (seen, drawn, scratch, latest) = Default::default();
                GroupRollout { group, actions, log_probabilities, steps, seen, drawn, scratch, latest }
            };
            let mut groups: Vec<_> = groups.iter_mut().zip(shares).map(own).collect();
            let in_batch = if collector.actor.engine().is_native() { 1 } else { groups.len().div_ceil(2) };
            groups
                .par_chunks_mut(in_batch)
                .with_max_len(1)
                .try_for_each(|batch| collector.play(batch, length))?;
            Ok(groups.into_iter().map(|group| group.seen).collect::<Vec<_>>())
        })?;
        let copies = || groups.iter().flatten();
        self.values = copies().flat_map(|copy| &copy.values).copied().collect();
        let parts = copies().map(|copy| &copy.acted_on).chain(copies().map(|copy| &copy.cut_off));
        self.observations.concatenate(&Vec::from_iter(parts));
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
    /// Returns the length of a row of the actor's outputs.
    fn stride(&self) -> usize {
        self.distribution.width() + usize::from(self.has_value)
    }

    /// Plays `length` steps in groups that the actor sees as one batch. Only the last can be smaller than the first.
    fn play(&self, groups: &mut [GroupRollout], length: usize) -> Result<()> {
        groups.par_iter_mut().for_each(|group| group.prepare(self, length));
        let agents: usize = groups.iter().map(|group| group.seen.len()).sum();
        let [width, state_size] =
            [self.stride(), self.actor.model().hidden_state_size()].map(|width| width * groups[0].seen.len());
        let mut inputs = Observations::default();
        let mut rows = vec![0.0; agents * self.stride()];
        let mut hidden_state = vec![0.0; agents * self.actor.model().hidden_state_size()];
        for time in 0..length {
            inputs.clear_for(groups[0].group.observations());
            groups.iter().for_each(|own| inputs.push(own.group.observations().all()));
            if let Some(normalizer) = self.normalizer {
                normalizer.apply(&mut inputs.values);
            }
            self.actor.advance(inputs.all(), &mut rows, &mut hidden_state)?;
            if let [only] = groups {
                only.step(self, time, &mut rows, &hidden_state)?;
                continue;
            }
            let jobs = groups.par_iter_mut().zip(rows.par_chunks_mut(width)).enumerate();
            jobs.try_for_each(|(index, (group, rows))| {
                group.step(self, time, rows, &hidden_state[index * state_size..])
            })?;
        }
        Ok(())
    }
}

impl GroupRollout<'_> {
    fn prepare(&mut self, collector: &Collector, length: usize) {
        let agents = self.steps.len() / length;
        let room = |rows| Observations::like(self.group.observations(), rows);
        self.seen = (0..agents)
            .map(|_| Seen { acted_on: room(length), values: Vec::new(), cut_off: room(0) })
            .collect();
        self.drawn = vec![0.0; self.actions.len() / length];
        self.scratch = vec![0.0; collector.distribution.width()];
        self.latest = vec![Step::default(); self.group.copies()];
    }

    /// Draws each agent's action from its row of the actor's outputs, and steps the copies. `hidden_state` starts with
    /// this group's.
    fn step(
        &mut self,
        collector: &Collector,
        time: usize,
        rows: &mut [f32],
        hidden_state: &[f32],
    ) -> Result<()> {
        let Self { group, actions, log_probabilities, steps, seen, drawn, scratch, latest } = self;
        let Collector { distribution, learning, noise_steps, .. } = *collector;
        let agents = group.spec().agents;
        let outputs = group.spec().actions.len();
        let length = steps.len() / seen.len();
        let width = distribution.width();
        let stride = collector.stride();
        check_finite(rows, "the policy's outputs")?;
        for (agent, (seen, row)) in seen.iter_mut().zip(rows.chunks_exact_mut(stride)).enumerate() {
            let observation = group.observations().row(agent);
            seen.acted_on.push(observation);
            seen.values.extend(row.get(width));
            mask_logits(row, observation.masks);
        }
        for (copy, rng) in group.noise(noise_steps, learning.held_noise_share).enumerate() {
            for agent in copy * agents..(copy + 1) * agents {
                let sample = agent * length + time;
                let action = &mut drawn[agent * outputs..][..outputs];
                log_probabilities[sample] =
                    distribution.sample(&rows[agent * stride..][..width], rng, action, scratch);
                actions[sample * outputs..][..outputs].copy_from_slice(action);
            }
        }
        for (agent, taught) in group.teacher_actions().enumerate() {
            actions[(agent * length + time) * outputs..][..taught.len()].copy_from_slice(taught);
        }
        group.set_hidden_state(&hidden_state[..group.observations().hidden_state.len()]);
        group.step(drawn, latest, |agent, step, next| {
            let step = learning.training_step(step);
            steps[agent * length + time] = Some(step);
            if !step.terminated && (step.truncated || time + 1 == length) {
                seen[agent].cut_off.push(next);
            }
        })
    }
}
