//! The one loop that plays episodes, for evaluation, the gate and the trainer.

use std::fmt;

use anyhow::{Context, Result};
use policy_runtime::internal::Saturations;
use rayon::prelude::*;
use serde::Serialize;
use simulator::Env;
use simulator::internal::{EnvFactory, checked_reset, checked_step};
use xxhash_rust::xxh64::Xxh64;

use crate::agent::Agent;

/// This limit keeps an environment that has no time limit from hanging the caller.
const MAX_EPISODE_STEPS: u64 = 10_000_000;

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
#[derive(Clone, Copy, Debug)]
pub struct Episode {
    pub total_reward: f64,
    pub length: u64,
    /// This is set if the task ended the episode, and not a time limit.
    pub terminated: bool,
    /// The hash covers the bits of every observation, action and reward.
    pub hash: u64,
    pub saturated: Saturated,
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

/// Plays one episode. Where there are several seats, the agent acts for each in turn.
pub fn play(env: &mut dyn Env, agent: &mut dyn Agent, seed: u64) -> Result<Episode> {
    let endless = || {
        format!(
            "the episode with seed {seed} has not ended after {MAX_EPISODE_STEPS} steps: give it a time limit"
        )
    };
    play_within(env, agent, seed, MAX_EPISODE_STEPS)?.with_context(endless)
}

/// Plays one episode, and gives it up if it has not ended after `steps`.
pub(crate) fn play_within(
    env: &mut dyn Env,
    agent: &mut dyn Agent,
    seed: u64,
    steps: u64,
) -> Result<Option<Episode>> {
    let spec = env.spec();
    let widths @ [seen, done] = [spec.observations.len(), spec.actions.len()];
    let [mut observation, mut action] = widths.map(|width| vec![0.0; spec.agents * width]);
    let mut total_reward = 0.0;
    let mut length = 0;
    let mut hash = Xxh64::new(0);
    let mut mask = spec.is_masked.then(|| vec![true; spec.mask_length()]);
    let mut saturated = Saturated::default();
    let mut run = || -> Result<_> {
        agent.reset(seed)?;
        checked_reset(env, seed, &mut observation)?;
        while length < steps {
            if let Some(mask) = &mut mask {
                env.mask(mask);
            }
            for seat in (0..spec.agents).filter(|&seat| env.is_controlled(seat)) {
                let observation = &observation[seat * seen..][..seen];
                let action = &mut action[seat * done..][..done];
                agent.select_agent(seat)?;
                agent.act(observation, mask.as_deref(), action)?;
                saturated.add(agent.saturations());
            }
            hash.update(bytemuck::cast_slice(&observation));
            hash.update(bytemuck::cast_slice(&action));
            let step = checked_step(env, &action, &mut observation)?;
            hash.update(&step.reward.to_le_bytes());
            total_reward += step.reward;
            length += 1;
            if step.is_last() {
                return Ok(Some(Episode {
                    total_reward,
                    length,
                    terminated: step.terminated,
                    hash: hash.digest(),
                    saturated,
                }));
            }
        }
        Ok(None)
    };
    run().with_context(|| format!("in the episode of {} with seed {seed}", spec.id))
}

/// Plays an episode for each seed, on all cores. The results are in the seeds' order.
pub fn play_all(
    make: &EnvFactory,
    agent: &(impl Agent + Clone + Sync),
    seeds: impl Iterator<Item = u64>,
) -> Result<Vec<Episode>> {
    let seeds: Vec<u64> = seeds.collect();
    seeds.into_par_iter().map(|seed| play(make()?.as_mut(), &mut agent.clone(), seed)).collect()
}

/// Plays the seeds in order for as long as their episodes fit within `steps` in all.
///
/// Threads play ahead, but which episodes count does not depend on them.
pub(crate) fn play_while_fitting(
    make: &EnvFactory,
    agent: &(impl Agent + Clone + Sync),
    seeds: impl Iterator<Item = u64>,
    mut steps: u64,
) -> Result<Vec<Episode>> {
    let seeds: Vec<u64> = seeds.collect();
    let mut episodes = Vec::new();
    for round in seeds.chunks(rayon::current_num_threads()) {
        let attempt = |&seed: &u64| play_within(make()?.as_mut(), &mut agent.clone(), seed, steps);
        for episode in round.par_iter().map(attempt).collect::<Result<Vec<_>>>()? {
            let Some(episode) = episode.filter(|episode| episode.length <= steps) else {
                return Ok(episodes);
            };
            steps -= episode.length;
            episodes.push(episode);
        }
    }
    Ok(episodes)
}
