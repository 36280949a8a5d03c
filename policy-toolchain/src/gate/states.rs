//! The network's inputs that calibrate a policy, and those that test it.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use simulator::internal::{Concurrency, EnvFactory};

use super::QuantizeOptions;
use crate::agent::{Agent, FloatAgent};
use crate::episode::{MAX_EPISODE_STEPS, Purpose, ended, play_each, play_within};
use crate::graph::{FloatPolicy, Forward};

/// The share of random actions in each episode in turn. A good policy visits few states, and a real
/// machine gets pushed.
const DISTURBANCES: [f64; 4] = [0.0, 0.1, 0.25, 0.5];
const EPISODES_PER_ROUND: usize = 16;
const MAX_EPISODES_PER_BATCH: usize = 128;
const ENOUGH_EPISODES: usize = 64;
/// Rollouts stop at this many steps even before `ENOUGH_EPISODES`, as long episodes give enough variety.
const ENOUGH_STEPS: usize = 200_000;
const STATES: usize = 16_384;
/// Large states are kept only up to 128 MiB for each purpose.
const MAX_VALUES: usize = 1 << 25;
/// One pass over the states of a large network takes about this many multiplications.
const MAX_PRODUCTS: usize = 1 << 32;
/// This many steps are played for each state that is kept, as neighbouring states are alike.
const STEPS_PER_STATE: usize = 16;
const REPLAYED_STEPS: usize = 32;
const MIN_RECORDED: usize = 16;
/// At most one recorded row in this many counts as a glitch.
const ROWS_PER_GLITCH: usize = 100;

/// The network's inputs, and the choices that were allowed there.
#[derive(Clone)]
pub(super) struct State {
    pub inputs: Vec<f32>,
    /// The float policy's hidden state before it acted.
    pub hidden_state: Vec<f32>,
    pub mask: Option<Vec<bool>>,
}

/// Splits states into the stretches that start from a hidden state of zeros. For a feed-forward policy, every state is
/// one.
pub(super) fn episodes(states: &[State]) -> impl Iterator<Item = &[State]> {
    states.chunk_by(|_, next| next.hidden_state.iter().any(|&value| value != 0.0))
}

pub(super) struct States {
    /// The inputs to calibrate on, and the hidden state before each.
    pub calibration: (Vec<Vec<f32>>, Vec<Vec<f32>>),
    /// The states that the gate tests on. Those of a recurrent policy are whole episodes, so that any drift of its
    /// hidden state shows.
    pub held_out: Vec<State>,
    /// Each input's least and greatest value among the recorded rows that are held out, as the ranges must hold every row.
    pub recorded_extremes: Vec<Vec<f32>>,
}

impl States {
    pub(super) fn collect(forward: &Forward, options: &QuantizeOptions) -> Result<Self> {
        let policy = forward.policy();
        let max_kept = max_states(forward);
        let agent = FloatAgent::new(policy);
        let [mut calibration, mut held_out] = [Vec::new(), Vec::new()];
        if let Some(make) = options.env {
            let play = |purpose| match options.max_steps(policy) {
                Some(steps) => {
                    let kept = if policy.has_image() { max_kept } else { ENOUGH_STEPS };
                    let enough = ENOUGH_STEPS.min(STEPS_PER_STATE * max_kept) as u64;
                    capped_rollouts(&agent, make, purpose, steps.min(enough), kept)
                }
                None => rollouts(&agent, make, purpose, max_kept),
            };
            (calibration, held_out) =
                (shuffled(play(Purpose::Calibration)?), shuffled_episodes(play(Purpose::OpenLoop)?));
        }
        let mut recorded_extremes = Vec::new();
        if let Some(rows) = options.observations {
            ensure!(
                rows.len() >= MIN_RECORDED,
                "calibration needs {MIN_RECORDED} observations or more, and has {}",
                rows.len()
            );
            let rows = &without_glitches(rows, options.input_ranges)[..];
            let replayed = |rows| replayed(policy, agent.clone(), rows, max_kept);
            let (first, second) = if policy.hidden_state_len() == 0 {
                let mut recorded = shuffled(replayed(rows)?);
                let last = recorded.split_off(recorded.len() - recorded.len() / 4);
                (recorded, last)
            } else {
                let (first, second) = rows.split_at(rows.len() - rows.len() / 4);
                (shuffled(replayed(first)?), replayed(second)?)
            };
            recorded_extremes = extremes(&second);
            // Recorded rows go first, as thinning keeps the first states.
            calibration.splice(..0, first);
            held_out.splice(..0, second);
        }
        held_out.truncate(if policy.hidden_state_len() > 0 { max_kept } else { usize::MAX });
        let [calibration, held_out] = [calibration, held_out].map(|states| thinned(policy, states, max_kept));
        Ok(Self {
            calibration: calibration.into_iter().map(|state| (state.inputs, state.hidden_state)).unzip(),
            held_out,
            recorded_extremes,
        })
    }
}

/// Clamps the rows to the user's ranges, if only a few lie outside. With more, the ranges are too narrow,
/// and the gate is to see that.
fn without_glitches<'a>(rows: &'a [Vec<f32>], ranges: &[Option<[f32; 2]>]) -> Cow<'a, [Vec<f32>]> {
    let clamped = |row: &Vec<f32>| -> Vec<f32> {
        let clamp = |(field, &value): (usize, &f32)| match ranges.get(field) {
            Some(&Some([low, high])) => value.clamp(low, high),
            _ => value,
        };
        row.iter().enumerate().map(clamp).collect()
    };
    let outside = rows.iter().filter(|&row| clamped(row) != *row).count();
    if (1..=rows.len().div_ceil(ROWS_PER_GLITCH)).contains(&outside) {
        rows.iter().map(clamped).collect()
    } else {
        rows.into()
    }
}

/// Returns a row of each input's least value, and one of its greatest.
fn extremes(states: &[State]) -> Vec<Vec<f32>> {
    let extreme = |choose: fn(f32, f32) -> f32| {
        let merge = |own: Vec<f32>, state: &State| {
            own.iter().zip(&state.inputs).map(|(&a, &b)| choose(a, b)).collect()
        };
        states.iter().fold(states[0].inputs.clone(), merge)
    };
    vec![extreme(f32::min), extreme(f32::max)]
}

/// Returns how many states are kept for each purpose.
pub(super) fn max_states(forward: &Forward) -> usize {
    // The quantizer stores a layer's outputs in 16 bits, which is half the size of an input.
    let widest = forward
        .shapes
        .iter()
        .map(|shape| shape.size() / 2)
        .fold(forward.policy().spec.observations.len(), usize::max);
    let fitting =
        MAX_VALUES / (widest + forward.policy().hidden_state_len() + forward.policy().spec.mask_length() / 4);
    // A convolution's patches are sampled during rounding. A large dense policy has no such step, so it gets fewer
    // states.
    let affordable =
        if forward.policy().image().is_some() { STATES } else { MAX_PRODUCTS / forward.products() };
    if forward.policy().is_large() {
        fitting.min(affordable.max(STATES / 8)).clamp(MIN_RECORDED, STATES)
    } else {
        STATES
    }
}

/// Records the network's inputs: all of them, or else a reservoir sample. For a recurrent policy it records the first
/// states of one agent, in order.
struct Recorder<'a> {
    agent: FloatAgent<'a>,
    /// The indices of the first agent that acted in this episode, and of the one that is acting.
    agents: Option<[usize; 2]>,
    states: Vec<State>,
    max_kept: usize,
    steps: usize,
    rng: Pcg64,
}

impl<'a> Recorder<'a> {
    fn new(agent: FloatAgent<'a>, max_kept: usize) -> Self {
        Self { agent, agents: None, states: Vec::new(), max_kept, steps: 0, rng: Pcg64::seed_from_u64(0) }
    }
}

impl Agent for Recorder<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agents = None;
        self.agent.reset(seed)
    }

    fn select_agent(&mut self, index: usize) -> Result<()> {
        self.agents.get_or_insert([index; 2])[1] = index;
        self.agent.select_agent(index)
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.steps += 1;
        self.agent.act_watched(observation, mask, action, |inputs, hidden_state| {
            let state = || State {
                inputs: inputs.to_vec(),
                hidden_state: hidden_state.to_vec(),
                mask: mask.map(<[bool]>::to_vec),
            };
            if !hidden_state.is_empty() {
                let is_kept = self.agents.is_none_or(|[first, index]| index == first)
                    && self.states.len() < self.max_kept;
                self.states.extend(is_kept.then(state));
            } else if self.steps <= self.max_kept {
                self.states.push(state());
            } else if let Some(replaced) = self.states.get_mut(self.rng.random_range(0..self.steps)) {
                *replaced = state();
            }
        })
    }
}

/// Feeds recorded rows to the policy as one episode, and returns the network's inputs. A history starts anew now and
/// then, so that its padding is among them.
fn replayed(
    policy: &FloatPolicy,
    agent: FloatAgent,
    rows: &[Vec<f32>],
    max_kept: usize,
) -> Result<Vec<State>> {
    if policy.encoding.is_plain() && policy.hidden_state_len() == 0 {
        return Ok(rows
            .iter()
            .map(|row| State { inputs: row.clone(), hidden_state: Vec::new(), mask: None })
            .collect());
    }
    let mut recorder = Recorder::new(agent, if policy.has_image() { 2 * max_kept } else { usize::MAX });
    let mut action = vec![0.0; policy.spec.actions.len()];
    let steps = REPLAYED_STEPS.max(4 * policy.encoding.observations.max(policy.encoding.actions));
    for episode in rows.chunks(if policy.hidden_state_len() == 0 { steps } else { usize::MAX }) {
        recorder.reset(0)?;
        episode.iter().try_for_each(|row| recorder.act(row, None, &mut action))?;
    }
    Ok(recorder.states)
}

fn rollouts(agent: &FloatAgent, make: &EnvFactory, purpose: Purpose, max_kept: usize) -> Result<Vec<State>> {
    // A round of a batched simulator takes as long for one episode as for all its copies.
    let per_round = match make.concurrency() {
        Concurrency::Lockstep(copies) => copies.clamp(EPISODES_PER_ROUND, MAX_EPISODES_PER_BATCH),
        Concurrency::Threads | Concurrency::Serial => EPISODES_PER_ROUND,
    };
    let mut states = Vec::new();
    let mut episodes = 0;
    while states.len() < if episodes < ENOUGH_EPISODES { ENOUGH_STEPS * max_kept / STATES } else { max_kept }
    {
        let seeds: Vec<_> = (episodes..episodes + per_round).map(|episode| purpose.seed(episode)).collect();
        let recorder = |index| Recorder::new(disturbed(agent, episodes + index), usize::MAX);
        let keep = |seed, recorder: Recorder, episode| ended(seed, episode).map(|_| recorder.states);
        states.extend(play_each(make, &seeds, MAX_EPISODE_STEPS, recorder, keep)?.into_iter().flatten());
        episodes += per_round;
    }
    Ok(states)
}

fn disturbed<'a>(agent: &FloatAgent<'a>, episode: usize) -> FloatAgent<'a> {
    agent.disturbed(DISTURBANCES[episode % DISTURBANCES.len()])
}

/// Gathers states within a step limit, of which each level of disturbance gets an equal share.
fn capped_rollouts(
    agent: &FloatAgent,
    make: &EnvFactory,
    purpose: Purpose,
    steps: u64,
    kept: usize,
) -> Result<Vec<State>> {
    let shares = DISTURBANCES.len();
    let record = |(mut episode, &disturbance): (usize, &f64)| -> Result<_> {
        let mut recorder = Recorder::new(agent.disturbed(disturbance), kept / shares);
        let steps = steps / shares as u64;
        while let left @ 1.. = steps.saturating_sub(recorder.steps as u64) {
            play_within(make.make()?.as_mut(), &mut recorder, purpose.seed(episode), left)?;
            episode += shares;
        }
        Ok(recorder.states)
    };
    let parts: Result<Vec<_>> = match make.concurrency() {
        Concurrency::Threads => DISTURBANCES.par_iter().enumerate().map(record).collect(),
        Concurrency::Serial => DISTURBANCES.iter().enumerate().map(record).collect(),
        Concurrency::Lockstep(_) => return capped_rounds(agent, make, purpose, steps, kept),
    };
    Ok(parts?.into_iter().flatten().collect())
}

/// Does what [`capped_rollouts`] does in a batched simulator, where the episodes of a round share the steps that are left.
fn capped_rounds(
    agent: &FloatAgent,
    make: &EnvFactory,
    purpose: Purpose,
    mut steps: u64,
    kept: usize,
) -> Result<Vec<State>> {
    let mut states = Vec::new();
    for first in (0..).step_by(EPISODES_PER_ROUND) {
        let steps_each = steps / EPISODES_PER_ROUND as u64;
        if steps_each == 0 || states.len() >= kept {
            break;
        }
        let seeds: Vec<_> =
            (first..first + EPISODES_PER_ROUND).map(|episode| purpose.seed(episode)).collect();
        let recorder = |index| Recorder::new(disturbed(agent, index), kept.div_ceil(EPISODES_PER_ROUND));
        let keep = |_, recorder: Recorder, _| Ok((recorder.steps, recorder.states));
        for (played, recorded) in play_each(make, &seeds, steps_each, recorder, keep)? {
            steps -= played as u64;
            states.extend(recorded);
        }
    }
    Ok(states)
}

fn shuffled<T>(mut items: Vec<T>) -> Vec<T> {
    items.shuffle(&mut Pcg64::seed_from_u64(0));
    items
}

fn shuffled_episodes(states: Vec<State>) -> Vec<State> {
    shuffled(episodes(&states).collect()).concat()
}

/// Keeps the first states, and also those that hold an input's least or greatest value, as the input ranges are drawn
/// from them.
fn thinned(policy: &FloatPolicy, states: Vec<State>, max_kept: usize) -> Vec<State> {
    let mut keep: Vec<bool> = (0..states.len()).map(|index| index < max_kept).collect();
    let images: Vec<_> = policy.graph.images().collect();
    for column in
        (0..states[0].inputs.len()).filter(|column| !images.iter().any(|image| image.contains(column)))
    {
        let by_value = |a: &usize, b: &usize| states[*a].inputs[column].total_cmp(&states[*b].inputs[column]);
        let extremes = [(0..states.len()).min_by(by_value), (0..states.len()).max_by(by_value)];
        extremes.into_iter().flatten().for_each(|index| keep[index] = true);
    }
    states.into_iter().zip(keep).filter_map(|(state, keep)| keep.then_some(state)).collect()
}
