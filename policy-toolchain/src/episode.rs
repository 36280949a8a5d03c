//! The one loop that plays episodes, for evaluation, the gate and the trainer.

use std::fmt;

use anyhow::{Context, Result};
use policy_runtime::internal::Saturations;
use rayon::prelude::*;
use serde::Serialize;
use simulator::internal::{Batch, Concurrency, EnvFactory, Transitions, checked_reset, checked_step};
use simulator::{Env, Info, Spec, Step};
use xxhash_rust::xxh64::Xxh64;

use crate::agent::Agent;

/// This limit keeps an environment that has no time limit from hanging the caller.
pub(crate) const MAX_EPISODE_STEPS: u64 = 10_000_000;

/// Each use of episodes has seeds of its own, so that no policy is judged on those that shaped it.
/// They lie far above the seeds that people type.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// These episodes find ranges and round weights.
    Calibration = 1,
    /// The gate compares actions on these episodes.
    OpenLoop,
    /// The gate compares returns on these episodes.
    ClosedLoop,
    /// These episodes choose among a run's policies.
    Selection,
    /// These episodes give the score that is reported.
    Report,
}

impl Purpose {
    /// Returns the seed of this purpose's episode number `index`.
    pub fn seed(self, index: usize) -> u64 {
        ((self as u64) << 40) + index as u64
    }
}

/// How one episode went.
#[derive(Clone, Debug)]
pub struct Episode {
    /// This is the return.
    pub total_reward: f64,
    /// The episode took this many steps.
    pub length: u64,
    /// This is set if the task ended the episode, and not a time limit.
    pub terminated: bool,
    /// The hash covers the bits of every observation, action and reward.
    pub hash: u64,
    /// The runtime clamped this much.
    pub saturated: Saturated,
    /// The environment reported this.
    pub info: Info,
}

/// What the integer runtime clamped over some actions.
#[derive(Serialize, Clone, Copy, Debug, Default)]
pub struct Saturated {
    /// This many observed values were out of range.
    pub saturated_inputs: u64,
    /// A layer had a hidden value out of range this many times.
    pub saturated_layers: u64,
}

impl Saturated {
    /// Adds what one action clamped.
    pub fn add(&mut self, Saturations { inputs, layers }: Saturations) {
        self.saturated_inputs += u64::from(inputs);
        self.saturated_layers += u64::from(layers);
    }
}

impl fmt::Display for Saturated {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} inputs and {} layers", self.saturated_inputs, self.saturated_layers)
    }
}

/// An episode that is being played.
struct Playing {
    total_reward: f64,
    length: u64,
    hash: Xxh64,
    saturated: Saturated,
    mask: Option<Vec<bool>>,
    info: Info,
}

impl Playing {
    fn new(spec: &Spec) -> Self {
        let mask = spec.is_masked.then(|| vec![true; spec.mask_length()]);
        Self {
            total_reward: 0.0,
            length: 0,
            hash: Xxh64::new(0),
            saturated: Saturated::default(),
            mask,
            info: Info::default(),
        }
    }

    /// Writes the agent's action. Where there are several seats, it acts for each in turn.
    fn act(
        &mut self,
        env: &dyn Env,
        spec: &Spec,
        agent: &mut dyn Agent,
        observation: &[f32],
        action: &mut [f32],
    ) -> Result<()> {
        let [seen, done] = [spec.observations.len(), spec.actions.len()];
        if let Some(mask) = &mut self.mask {
            env.mask(mask);
        }
        for seat in (0..spec.agents).filter(|&seat| env.is_controlled(seat)) {
            agent.select_agent(seat)?;
            agent.act(
                &observation[seat * seen..][..seen],
                self.mask.as_deref(),
                &mut action[seat * done..][..done],
            )?;
            self.saturated.add(agent.saturations());
        }
        self.hash.update(bytemuck::cast_slice(observation));
        self.hash.update(bytemuck::cast_slice(action));
        Ok(())
    }

    /// Counts a step, and returns the episode if that was its last.
    fn count(&mut self, step: Step, env: &dyn Env) -> Option<Episode> {
        env.info(&mut self.info);
        self.hash.update(&step.reward.to_le_bytes());
        self.total_reward += step.reward;
        self.length += 1;
        let Self { total_reward, length, saturated, .. } = *self;
        step.is_last().then(|| Episode {
            total_reward,
            length,
            terminated: step.terminated,
            hash: self.hash.digest(),
            saturated,
            info: std::mem::take(&mut self.info),
        })
    }
}

/// Plays one episode.
pub fn play(env: &mut dyn Env, agent: &mut dyn Agent, seed: u64) -> Result<Episode> {
    ended(seed, play_within(env, agent, seed, MAX_EPISODE_STEPS)?)
}

/// Fails on an episode that was given up at [`MAX_EPISODE_STEPS`].
pub(crate) fn ended(seed: u64, episode: Option<Episode>) -> Result<Episode> {
    episode.with_context(|| {
        format!(
            "the episode with seed {seed} has not ended after {MAX_EPISODE_STEPS} steps: give it a time limit"
        )
    })
}

/// Plays one episode, and gives it up if it has not ended after `steps`.
pub(crate) fn play_within(
    env: &mut dyn Env,
    agent: &mut dyn Agent,
    seed: u64,
    steps: u64,
) -> Result<Option<Episode>> {
    let spec = env.spec();
    let [mut observation, mut action] =
        [&spec.observations, &spec.actions].map(|fields| vec![0.0; spec.agents * fields.len()]);
    let mut playing = Playing::new(&spec);
    let mut run = || -> Result<_> {
        agent.reset(seed)?;
        checked_reset(env, seed, &mut observation)?;
        while playing.length < steps {
            playing.act(env, &spec, agent, &observation, &mut action)?;
            if let Some(episode) = playing.count(checked_step(env, &action, &mut observation)?, env) {
                return Ok(Some(episode));
            }
        }
        Ok(None)
    };
    run().with_context(|| format!("in the episode of {} with seed {seed}", spec.id))
}

/// Plays one episode in each of some copies of a batched simulator, while the others rest.
///
/// The seeds must have their [places](Batch::place_of) in one batch. An episode is given up after `steps`.
fn play_in_lockstep(
    make: &EnvFactory,
    mut batch: Batch,
    agents: &mut [impl Agent],
    seeds: &[u64],
    steps: u64,
) -> Result<Vec<Option<Episode>>> {
    let spec = batch.spec().clone();
    let copies = batch.copies();
    let resting = spec.resting_action();
    let [seen, done] = [spec.observations.len(), spec.actions.len()];
    let mut observations = vec![0.0; copies * seen];
    let mut actions = resting.repeat(copies);
    let mut latest = vec![Step::default(); copies];
    let mut episodes = vec![None; seeds.len()];
    let mut unfinished: Vec<(usize, Playing)> =
        (0..seeds.len()).map(|index| (index, Playing::new(&spec))).collect();
    let copy_of = |index: usize| Batch::place_of(seeds[index], copies).1;
    agents.iter_mut().zip(seeds).try_for_each(|(agent, &seed)| agent.reset(seed))?;
    batch.restart(Batch::place_of(seeds[0], copies).0)?;
    while !unfinished.is_empty() {
        make.tick()?;
        let mut has_acted = Vec::with_capacity(unfinished.len());
        for (index, playing) in &mut unfinished {
            let copy = copy_of(*index);
            let observation = &mut observations[copy * seen..][..seen];
            let is_playing = batch.is_playing(copy) || batch.start(copy, seeds[*index], observation)?;
            if is_playing {
                playing.act(
                    batch.env(copy),
                    &spec,
                    &mut agents[*index],
                    observation,
                    &mut actions[copy * done..][..done],
                )?;
            }
            has_acted.push(is_playing);
        }
        batch.step(Transitions { actions: &actions, observations: &mut observations, steps: &mut latest })?;
        let mut has_acted = has_acted.into_iter();
        unfinished.retain_mut(|(index, playing)| {
            let copy = copy_of(*index);
            if has_acted.next() == Some(true) {
                episodes[*index] = playing.count(latest[copy], batch.env(copy));
            }
            actions[copy * done..][..done].copy_from_slice(&resting);
            episodes[*index].is_none() && playing.length < steps
        });
    }
    Ok(episodes)
}

/// Plays an episode for each seed, side by side as far as the environment allows, and gives one up after `steps`.
///
/// `agent_for` is given each seed's index. `keep` is given the seed, the agent and any episode that ended, and its
/// results are in the seeds' order.
pub(crate) fn play_each<A: Agent, T: Send>(
    make: &EnvFactory,
    seeds: &[u64],
    steps: u64,
    agent_for: impl Fn(usize) -> A + Sync,
    keep: impl Fn(u64, A, Option<Episode>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let play_alone = |(index, &seed): (usize, &u64)| {
        let mut agent = agent_for(index);
        let episode = play_within(make.make()?.as_mut(), &mut agent, seed, steps)?;
        keep(seed, agent, episode)
    };
    let copies = match make.concurrency() {
        Concurrency::Threads => return seeds.par_iter().enumerate().map(play_alone).collect(),
        Concurrency::Serial => return seeds.iter().enumerate().map(play_alone).collect(),
        Concurrency::Lockstep(copies) => copies,
    };
    let mut kept = Vec::new();
    let share_a_batch = |&first: &u64, &next: &u64| {
        first < next && Batch::place_of(first, copies).0 == Batch::place_of(next, copies).0
    };
    for seeds in seeds.chunk_by(share_a_batch) {
        let mut agents: Vec<A> = (kept.len()..).take(seeds.len()).map(&agent_for).collect();
        let batch = make.make_batch()?;
        let place = format!("in the episodes of {} from seed {}", batch.spec().id, seeds[0]);
        let episodes = play_in_lockstep(make, batch, &mut agents, seeds, steps).context(place)?;
        for ((&seed, agent), episode) in seeds.iter().zip(agents).zip(episodes) {
            kept.push(keep(seed, agent, episode)?);
        }
    }
    Ok(kept)
}

/// Plays an episode for each seed, side by side. The results are in the seeds' order.
pub fn play_all(
    make: &EnvFactory,
    agent: &(impl Agent + Clone + Sync),
    seeds: impl Iterator<Item = u64>,
) -> Result<Vec<Episode>> {
    let seeds: Vec<u64> = seeds.collect();
    play_each(make, &seeds, MAX_EPISODE_STEPS, |_| agent.clone(), |seed, _, episode| ended(seed, episode))
}

/// Plays the seeds in order for as long as their episodes fit within `steps` in all.
///
/// Threads or a batch play ahead, but which episodes count does not depend on them.
pub fn play_while_fitting(
    make: &EnvFactory,
    agent: &(impl Agent + Clone + Sync),
    seeds: impl Iterator<Item = u64>,
    mut steps: u64,
) -> Result<Vec<Episode>> {
    let seeds: Vec<u64> = seeds.collect();
    let side_by_side = match make.concurrency() {
        Concurrency::Threads => rayon::current_num_threads(),
        Concurrency::Serial => 1,
        Concurrency::Lockstep(copies) => copies,
    };
    let mut episodes = Vec::new();
    for round in seeds.chunks(side_by_side) {
        for episode in play_each(make, round, steps, |_| agent.clone(), |_, _, episode| Ok(episode))? {
            let Some(episode) = episode.filter(|episode| episode.length <= steps) else {
                return Ok(episodes);
            };
            steps -= episode.length;
            episodes.push(episode);
        }
    }
    Ok(episodes)
}
