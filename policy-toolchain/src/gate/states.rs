//! The network's inputs that calibrate a policy, and those that test it.

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use rayon::prelude::*;
use simulator::internal::EnvFactory;

use super::QuantizeOptions;
use crate::FloatPolicy;
use crate::agent::{Agent, FloatAgent};
use crate::evaluate::{Purpose, play};

/// The share of random actions in each episode in turn. A good policy visits few states, and a real
/// machine gets pushed.
const DISTURBANCES: [f64; 4] = [0.0, 0.1, 0.25, 0.5];
const EPISODES_PER_ROUND: usize = 16;
const ENOUGH_EPISODES: usize = 64;
/// Long episodes give variety enough in fewer of them.
const ENOUGH_STEPS: usize = 200_000;
const STATES: usize = 16_384;
const FEWEST_RECORDED: usize = 16;

pub(super) struct States {
    pub calibration: Vec<Vec<f32>>,
    pub held_out: Vec<Vec<f32>>,
}

impl States {
    pub(super) fn collect(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<Self> {
        let [mut calibration, mut held_out] = [Vec::new(), Vec::new()];
        if let Some(make) = options.env {
            calibration = rollouts(policy, make, Purpose::Calibration)?;
            held_out = rollouts(policy, make, Purpose::OpenLoop)?;
        }
        if let Some(rows) = options.observations {
            let mut recorded = replayed(policy, rows)?;
            // First, as it is the first that are kept.
            held_out.splice(..0, recorded.split_off(recorded.len() - recorded.len() / 4));
            calibration.splice(..0, recorded);
        }
        Ok(Self { calibration: thinned(calibration), held_out: thinned(held_out) })
    }
}

/// Keeps what the network was given.
struct Recorder<'a> {
    agent: FloatAgent<'a>,
    states: Vec<Vec<f32>>,
}

impl Agent for Recorder<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agent.reset(seed)
    }

    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<()> {
        self.agent.act_watched(observation, action, |state| self.states.push(state.to_vec()));
        Ok(())
    }
}

/// The rows count as one episode.
fn replayed(policy: &FloatPolicy, rows: &[Vec<f32>]) -> Result<Vec<Vec<f32>>> {
    ensure!(
        rows.len() >= FEWEST_RECORDED,
        "calibration needs {FEWEST_RECORDED} observations or more, and has {}",
        rows.len()
    );
    if policy.encoding.is_plain() {
        return Ok(shuffled(rows.to_vec()));
    }
    let (mut recorder, mut action) = (
        Recorder { agent: FloatAgent::new(policy), states: Vec::new() },
        vec![0.0; policy.spec.actions.len()],
    );
    rows.iter().try_for_each(|row| recorder.act(row, &mut action))?;
    Ok(shuffled(recorder.states))
}

fn rollouts(policy: &FloatPolicy, make: &EnvFactory, purpose: Purpose) -> Result<Vec<Vec<f32>>> {
    let record = |episode: usize| -> Result<_> {
        let agent = FloatAgent::disturbed(policy, DISTURBANCES[episode % DISTURBANCES.len()]);
        let mut recorder = Recorder { agent, states: Vec::new() };
        play(make()?.as_mut(), &mut recorder, purpose.seed(episode))?;
        Ok(recorder.states)
    };
    let (mut states, mut episodes) = (Vec::new(), 0);
    while states.len() < if episodes < ENOUGH_EPISODES { ENOUGH_STEPS } else { STATES } {
        let round = (episodes..episodes + EPISODES_PER_ROUND).into_par_iter().map(record);
        states.extend(round.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        episodes += EPISODES_PER_ROUND;
    }
    Ok(shuffled(states))
}

fn shuffled(mut states: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
    states.shuffle(&mut Pcg64::seed_from_u64(0));
    states
}

/// The first states, and those that hold a column's extreme, as ranges are drawn from them.
fn thinned(states: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
    let mut keep: Vec<bool> = (0..states.len()).map(|index| index < STATES).collect();
    for column in 0..states[0].len() {
        let by_value = |a: &usize, b: &usize| states[*a][column].total_cmp(&states[*b][column]);
        let extremes = [(0..states.len()).min_by(by_value), (0..states.len()).max_by(by_value)];
        extremes.into_iter().flatten().for_each(|index| keep[index] = true);
    }
    states.into_iter().zip(keep).filter_map(|(state, keep)| keep.then_some(state)).collect()
}
