//! Plays the policy with some keys away from their nominal values.

use anyhow::Result;
use serde::Serialize;
use simulator::internal::{Draw, Sampling, Task};

use super::StressOptions;
use crate::agent::{Agent, HostAgent};
use crate::environment::Matchup;
use crate::episode::{Episode, play_each};
use crate::file::PolicyFile;
use crate::progress::Progress;
use crate::runner::Runner;
use crate::score::Score;
use crate::statistics::{Estimate, MIN_SAMPLES, share_interval};
use crate::tasks::Lineup;

/// A return is kept if it lacks no more than this share of the nominal one's size.
const TOLERATED_LOSS: f64 = 0.05;
const MAX_RECORDED_STEPS: u64 = 10_000;

/// How the policy did in some episodes. Each interval is a 95% confidence interval.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// This many episodes were played.
    pub episodes: usize,
    /// This is the mean of their returns.
    pub mean_return: f64,
    /// The true mean is likely to lie between these.
    pub return_interval: [f64; 2],
    /// This share of the episodes lasted until their time limit.
    pub survival: f64,
    /// The true share is likely to lie between these.
    pub survival_interval: [f64; 2],
    /// This share succeeded, if the environment says when one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// This is set if the mean return is at least 95% of the nominal one.
    pub is_kept: bool,
}

/// The policy in its environment.
pub(super) struct Rig<'a> {
    policy: &'a PolicyFile,
    options: &'a StressOptions<'a>,
    matchup: Matchup<'a>,
    /// The policy was trained over these ranges.
    pub trained: Vec<Draw>,
    /// Each key that training varied is held here, unless a trial says otherwise.
    resting: Vec<Draw>,
    pub least_kept_return: f64,
    progress: Progress<'a>,
}

impl<'a> Rig<'a> {
    pub(super) fn open(policy: &'a PolicyFile, options: &'a StressOptions<'a>) -> Result<Self> {
        let matchup = open(policy, options, Vec::new())?;
        let draws = matchup.task.draws();
        let is_range = |draw: &&Draw| draw.sampling == Sampling::Uniform && draw.ends[0] < draw.ends[1];
        Ok(Self {
            policy,
            options,
            trained: draws.iter().filter(is_range).cloned().collect(),
            resting: draws.iter().map(|draw| draw.held_at(resting_value(draw))).collect(),
            matchup,
            least_kept_return: f64::NEG_INFINITY,
            progress: Progress::new(options.observer),
        })
    }

    pub(super) fn task(&self) -> &Task<'a> {
        &self.matchup.task
    }

    /// Returns whether the environment or its setup is another than the policy was made for.
    pub(super) fn is_changed(&self) -> Result<bool> {
        Ok(self.task().spec().id != self.policy.spec().id || *self.task().setup() != self.policy.setup()?)
    }

    /// Returns a key, held at the value that it has while others are varied.
    pub(super) fn nominal(&self, key: &str) -> Result<Draw> {
        match self.resting.iter().find(|draw| draw.key == key) {
            Some(draw) => Ok(draw.clone()),
            None => Ok(self.task().nominal(key)?),
        }
    }

    /// Plays with nothing varied, which sets the return that the other trials are to keep.
    pub(super) fn measure_nominal(&mut self) -> Result<Trial> {
        let episodes = self.play("the nominal environment", &[])?;
        let nominal = self.trial(&episodes);
        self.least_kept_return = nominal.mean_return - TOLERATED_LOSS * nominal.mean_return.abs();
        Ok(nominal)
    }

    /// Returns the standard deviation of each observed field over a few nominal episodes. A picture has none.
    pub(super) fn deviations(&mut self) -> Result<Vec<f64>> {
        self.progress.start("measuring how much each field varies")?;
        let Matchup { task, policy, .. } = &mut self.matchup;
        if task.spec().image.is_some() {
            return Ok(Vec::new());
        }
        task.vary(self.resting.clone());
        let seeds: Vec<u64> =
            (0..MIN_SAMPLES as u64).map(|index| self.options.seed.wrapping_add(index)).collect();
        let agent_for =
            |_| Recorder { agent: HostAgent::set_up(policy.model(), task.setup()), observed: Vec::new() };
        let keep = |_, recorder: Recorder, _| Ok(recorder.observed);
        let observed =
            play_each(&self.progress.counting(task), &seeds, MAX_RECORDED_STEPS, agent_for, keep)?.concat();
        let width = task.spec().observations.len();
        let deviation = |field| {
            Estimate::new(observed.iter().skip(field).step_by(width).map(|&value| value.into())).deviation
        };
        Ok((0..width).map(deviation).collect())
    }

    /// Every trial plays the same seeds as the nominal one, so that the luck of the starts does not decide what is kept.
    pub(super) fn play(&mut self, title: &str, draws: &[Draw]) -> Result<Vec<Episode>> {
        let StressOptions { episodes, seed, .. } = *self.options;
        self.progress.start(format!("playing with {title}"))?;
        let (fixed, free): (Vec<&Draw>, Vec<&Draw>) =
            draws.iter().partition(|draw| draw.fixed_because.is_some());
        let arguments: Vec<_> = fixed.into_iter().map(as_argument).collect();
        let mut remade =
            (!arguments.is_empty()).then(|| open(self.policy, self.options, arguments)).transpose()?;
        let Matchup { task, policy, .. } = remade.as_mut().unwrap_or(&mut self.matchup);
        task.vary(self.resting.iter().chain(free).cloned().collect());
        let seeds = (0..episodes).map(|index| seed.wrapping_add(index));
        Runner::default().play(policy, task, seeds, &self.progress)
    }

    /// Opens the environment again, as a failure may have ended its worker. This fails if the work has been stopped.
    pub(super) fn recover(&mut self) -> Result<()> {
        self.progress.tick()?;
        self.matchup = open(self.policy, self.options, Vec::new())?;
        Ok(())
    }

    /// The episodes may be those of several trials in a row. An interval counts all that share a seed as one.
    pub(super) fn trial(&self, episodes: &[Episode]) -> Trial {
        let score = Score::new(episodes);
        let seeds = self.options.episodes as usize;
        let of_seed = |seed| Estimate::new(score.returns.iter().skip(seed).step_by(seeds).copied()).mean;
        let survival = score.full_episodes as f64 / score.episodes as f64;
        Trial {
            episodes: score.episodes,
            mean_return: score.mean_return,
            return_interval: Estimate::new((0..seeds).map(of_seed)).interval(),
            survival,
            survival_interval: share_interval(survival, seeds),
            success_rate: self.matchup.success_rate(&score).or(score.success_rate),
            is_kept: score.mean_return >= self.least_kept_return,
        }
    }
}

/// An agent that keeps all that it observes.
struct Recorder<'a> {
    agent: HostAgent<'a>,
    observed: Vec<f32>,
}

impl Agent for Recorder<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agent.reset(seed)
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.agent.select_agent(seat)
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.observed.extend_from_slice(observation);
        self.agent.act(observation, mask, action)
    }
}

fn open<'a>(policy: &PolicyFile, options: &StressOptions<'a>, arguments: Vec<String>) -> Result<Matchup<'a>> {
    let mut env_options = options.env_options.clone();
    env_options.env_arg.extend(arguments);
    env_options.open_to_play(policy, options.env.clone(), &Lineup::default(), options.observer)
}

/// Python takes a number for a whole one only if it has no point.
fn as_argument(&Draw { ref key, ends: [value, _], is_whole, .. }: &Draw) -> String {
    if is_whole { format!("{key}={value}") } else { format!("{key}={value:?}") }
}

/// A key whose own value lies outside the range that the policy has learned rests in the middle of that range.
fn resting_value(draw: &Draw) -> f64 {
    let [first, second] = draw.ends;
    let middle = if draw.is_whole { first.midpoint(second).round() } else { first.midpoint(second) };
    match draw.sampling {
        Sampling::Curriculum => second,
        Sampling::Uniform | Sampling::Ends => {
            draw.nominal.filter(|own| (first..=second).contains(own)).unwrap_or(middle)
        }
    }
}
