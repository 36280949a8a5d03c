//! Compares the two policies' returns on the same episodes.

use anyhow::Result;
use serde::Serialize;
use simulator::internal::EnvFactory;

use super::amplified::{AMPLIFICATION, Amplified};
use crate::agent::{Agent, FloatAgent, HostAgent};
use crate::episode::{Episode, Purpose, play_all, play_while_fitting};
use crate::file::PolicyFile;
use crate::graph::FloatPolicy;
use crate::progress::Progress;
use crate::statistics::{Estimate, MIN_SAMPLES};

const FIRST_EPISODES: usize = 100;
/// A file needs this many episodes to pass. Fewer can show a loss, but too easily miss a rare one.
const MIN_EPISODES_TO_PASS: usize = 30;
// The caps never involve the clock, which would make the file depend on the machine's load.
pub(super) const MAX_EPISODES: usize = 3200;
const MAX_STEPS: u64 = 1_000_000;
/// By default, a file may lose this share of the float policy's lead over random play.
const DEFAULT_LOSS_SHARE: f64 = 0.01;

#[derive(Serialize, Debug, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Kept,
    Lost,
    Undecided,
    NoBetterThanRandom,
    TooFewEpisodes,
}

#[derive(Serialize, Debug)]
pub(super) struct ClosedLoop {
    pub outcome: Outcome,
    pub episodes: usize,
    pub random_mean_return: f64,
    pub float_mean_return: f64,
    pub mean_return: f64,
    /// The 95% interval of the paired loss of return.
    pub loss: [f64; 2],
    pub max_loss: Option<f64>,
    /// The result with amplified error, if that decided the outcome.
    pub amplified: Option<AmplifiedLoss>,
}

/// What the same episodes showed with a multiple of the file's error.
#[derive(Serialize, Debug)]
pub(super) struct AmplifiedLoss {
    pub factor: f64,
    pub mean_return: f64,
    /// The 95% interval of the paired loss, divided by the factor.
    pub loss: [f64; 2],
}

/// One agent's episodes so far.
struct Side<A> {
    agent: A,
    played: Vec<Episode>,
    /// Whether the next episode would not fit within the steps.
    is_spent: bool,
}

impl<A: Agent + Clone + Sync> Side<A> {
    fn new(agent: A) -> Self {
        Self { agent, played: Vec::new(), is_spent: false }
    }

    /// Returns the first `wanted` episodes, or as many of them as fit within `steps`.
    fn episodes(&mut self, wanted: usize, make: &EnvFactory, steps: Option<u64>) -> Result<&[Episode]> {
        if !self.is_spent {
            let seeds = (self.played.len()..wanted).map(|index| Purpose::ClosedLoop.seed(index));
            self.played.extend(match steps {
                Some(steps) => play_while_fitting(make, &self.agent, seeds, steps - length(&self.played))?,
                None => play_all(make, &self.agent, seeds)?,
            });
            self.is_spent = self.played.len() < wanted;
        }
        Ok(&self.played[..wanted.min(self.played.len())])
    }
}

/// Keeps the float policy's episodes, so that each candidate is compared with the same ones.
pub(super) struct PairedEvaluation<'a> {
    policy: &'a FloatPolicy,
    make: &'a EnvFactory<'a>,
    /// The most environment steps that each policy may take.
    steps: Option<u64>,
    float: Side<FloatAgent<'a>>,
    /// Whether the float policy clearly beats random play, or `None` if there are too few episodes to tell.
    beats_random: Option<bool>,
    random_mean_return: f64,
    /// The accepted loss of return. It has no default if the float policy has no lead over random play.
    max_loss: Option<f64>,
    progress: &'a Progress<'a>,
}

impl<'a> PairedEvaluation<'a> {
    pub(super) fn new(
        policy: &'a FloatPolicy,
        make: &'a EnvFactory<'a>,
        max_loss: Option<f64>,
        steps: Option<u64>,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        progress.start("playing the float policy, and then random actions")?;
        let mut float = Side::new(FloatAgent::new(policy));
        let mut random = Side::new(float.agent.disturbed(1.0));
        let played = float.episodes(FIRST_EPISODES, make, steps)?;
        let random = random.episodes(played.len(), make, steps)?;
        let lead = lead(played, random);
        let beats_random = (random.len() >= MIN_SAMPLES).then(|| lead.interval()[0] > 0.0);
        let max_loss = max_loss.or((beats_random == Some(true)).then_some(DEFAULT_LOSS_SHARE * lead.mean));
        Ok(Self {
            policy,
            make,
            steps,
            float,
            beats_random,
            random_mean_return: mean_return(random),
            max_loss,
            progress,
        })
    }

    /// Doubles the episodes until the loss is shown to be small, or to be real, or a cap is met.
    pub(super) fn compare(&mut self, file: &PolicyFile) -> Result<ClosedLoop> {
        let mut side = Side::new(HostAgent::set_up(file.model(), &self.policy.setup));
        let mut wanted = FIRST_EPISODES;
        let mut amplified =
            Amplified::new(self.float.agent.clone(), side.agent.clone(), &self.policy.spec.actions)
                .map(Side::new);
        loop {
            self.progress.start(format!("comparing returns over {wanted} episodes of each policy"))?;
            let float = self.float.episodes(wanted, self.make, self.steps)?;
            let quantized = side.episodes(float.len(), self.make, self.steps)?;
            let episodes = quantized.len();
            let loss @ [least, most] = lead(float, quantized).interval();
            let mut outcome = match (self.max_loss, self.beats_random) {
                (Some(max_loss), _) if least > max_loss => Outcome::Lost,
                (_, Some(false)) => Outcome::NoBetterThanRandom,
                (_, known) if known.is_none() || episodes < MIN_EPISODES_TO_PASS => Outcome::TooFewEpisodes,
                (Some(max_loss), _) if most <= max_loss => Outcome::Kept,
                _ => Outcome::Undecided,
            };
            let mut shown = None;
            if let (Outcome::Undecided, Some(max_loss), Some(side)) = (outcome, self.max_loss, &mut amplified)
                && is_chaotic(float, quantized)
            {
                self.progress
                    .start(format!("comparing returns over {episodes} episodes with the error amplified"))?;
                let played = side.episodes(episodes, self.make, self.steps)?;
                let loss = lead(float, played).interval().map(|end| end / AMPLIFICATION);
                if played.len() >= MIN_EPISODES_TO_PASS && loss[1] <= max_loss {
                    outcome = Outcome::Kept;
                    shown =
                        Some(AmplifiedLoss { factor: AMPLIFICATION, mean_return: mean_return(played), loss });
                } else if loss[0] > max_loss {
                    // A loss may grow faster than the error does, so this says nothing against the file.
                    amplified = None;
                }
            }
            let is_spent = episodes < wanted || length(quantized) >= self.steps.unwrap_or(MAX_STEPS);
            if outcome != Outcome::Undecided || episodes >= MAX_EPISODES || is_spent {
                return Ok(ClosedLoop {
                    outcome,
                    episodes,
                    random_mean_return: self.random_mean_return,
                    float_mean_return: mean_return(&float[..episodes]),
                    mean_return: mean_return(quantized),
                    loss,
                    max_loss: self.max_loss,
                    amplified: shown,
                });
            }
            wanted *= 2;
        }
    }
}

/// Returns whether the two sides differ as two draws from one policy would, so that pairing them gains little.
///
/// A rare failure that only the file has is not that: it makes the differences vary far more than the float returns.
fn is_chaotic(float: &[Episode], quantized: &[Episode]) -> bool {
    let (returns, loss) =
        (Estimate::new(float.iter().map(|episode| episode.total_reward)), lead(float, quantized));
    loss.interval()[0] <= 0.0 && (0.5..=2.0).contains(&(loss.deviation / returns.deviation))
}

fn length(episodes: &[Episode]) -> u64 {
    episodes.iter().map(|episode| episode.length).sum()
}

/// Returns how much more `first` earns, episode by episode.
fn lead(first: &[Episode], second: &[Episode]) -> Estimate {
    Estimate::new(first.iter().zip(second).map(|(first, second)| first.total_reward - second.total_reward))
}

fn mean_return(episodes: &[Episode]) -> f64 {
    Estimate::new(episodes.iter().map(|episode| episode.total_reward)).mean
}
