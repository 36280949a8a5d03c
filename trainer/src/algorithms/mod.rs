//! The algorithms. Those that learn on policy share one loop, and those that learn from a buffer another.

mod a2c;
pub(crate) mod bc;
pub(crate) mod distill;
pub(crate) mod dqn;
pub(crate) mod grader;
pub(crate) mod off_policy;
pub(crate) mod on_policy;
pub(crate) mod ppo;
pub(crate) mod sac;
mod steps;
pub(crate) mod vpg;

use anyhow::{Result, bail, ensure};
use clap::{Args, Command, ValueEnum};
use policy_toolchain::FloatPolicy;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::tasks::babyai::Level;
use simulator::tasks::chemistry::Size;
use simulator::tasks::overcooked;
use simulator::{Field, Spec, Step};

use crate::checkpoint::Checkpoint;
use crate::chemistry::Trials;
use crate::config::{Config, Learning, Minibatches, name_of};
use crate::engine::{Engine, Network, Shape};
use crate::episodes::VecEnv;
use crate::moments::Normalizer;
use crate::observations::{Observations, Rows};
use grader::Grader;
use off_policy::OffPolicy;
use on_policy::OnPolicy;

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AlgorithmChoice {
    Ppo,
    A2c,
    Dqn,
    Vpg,
    Sac,
    Bc,
    Grader,
    Distill,
}

impl AlgorithmChoice {
    /// The settings that this algorithm has, beyond those that all have.
    pub(crate) fn settings(self) -> Command {
        let (on, off) = (on_policy::Settings::augment_args, off_policy::Settings::augment_args);
        let groups: &[fn(Command) -> Command] = match self {
            Self::Ppo => &[on, Minibatches::augment_args, ppo::Settings::augment_args],
            Self::A2c => &[on],
            Self::Dqn => &[off, Minibatches::augment_args, dqn::Settings::augment_args],
            Self::Vpg => &[on, vpg::Settings::augment_args],
            Self::Sac => &[off, Minibatches::augment_args, sac::Settings::augment_args, Trials::augment_args],
            Self::Bc => &[Minibatches::augment_args, bc::Settings::augment_args],
            Self::Grader => {
                &[Minibatches::augment_args, grader::Settings::augment_args, Trials::augment_args]
            }
            Self::Distill => &[Minibatches::augment_args, distill::Settings::augment_args],
        };
        groups.iter().fold(Command::new("settings"), |command, add| add(command))
    }

    /// What the algorithm needs, if the task is not that.
    fn unmet_need(self, spec @ Spec { id, actions, agents, .. }: &Spec) -> Option<&'static str> {
        let discrete = actions.iter().filter(|field| field.domain.choices().is_some()).count();
        let is_bounded = |field: &Field| (field.domain.bounds().1 - field.domain.bounds().0).is_finite();
        match self {
            Self::Bc => (!id.starts_with(overcooked::PREFIX)).then_some("Overcooked's human games"),
            Self::Grader => Size::of(spec).is_none().then_some("Chemistry's objects and goals"),
            Self::Dqn | Self::Sac | Self::Vpg | Self::Distill if Level::named(id).is_some() => {
                Some("one policy alone")
            }
            Self::Dqn | Self::Sac if *agents > 1 => Some("one agent alone"),
            Self::Dqn => (actions.len() != 1 || discrete != 1).then_some("one discrete action"),
            Self::Sac if discrete == 0 => (!actions.iter().all(is_bounded)).then_some("actions with bounds"),
            Self::Ppo | Self::A2c | Self::Vpg | Self::Sac | Self::Distill => (discrete > 0
                && discrete < actions.len())
            .then_some("actions that are all discrete or all continuous"),
        }
    }

    /// SAC's critics for continuous actions read the action beside the observation.
    pub(crate) fn can_convolve(self, spec: &Spec) -> bool {
        self != Self::Sac || spec.actions.iter().all(|field| field.domain.choices().is_some())
    }

    pub(crate) fn check_suits(self, spec: &Spec) -> Result<()> {
        let has_choice =
            !spec.actions.is_empty() && spec.actions.iter().all(|field| field.domain.choices() != Some(0));
        ensure!(has_choice, "the environment has no action to choose");
        let Some(need) = self.unmet_need(spec) else { return Ok(()) };
        let suitable = Self::value_variants()
            .iter()
            .filter(|&&other| other != Self::Distill && other.unmet_need(spec).is_none());
        let advice = match suitable.map(name_of).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "No other algorithm does".into(),
            names => format!("These do, with --algo: {names}"),
        };
        bail!("{} does not suit {}, as it needs {need}. {advice}", name_of(&self), spec.id)
    }
}

/// Named figures for the log. An algorithm gives the same names each time, with NaN for one not yet known.
pub(crate) type Metrics = Vec<(&'static str, f32)>;

pub(crate) trait Algorithm {
    /// Gathers some experience and learns from it. A run can be stored between any two calls.
    fn iterate(&mut self, episodes: &mut VecEnv) -> Result<Metrics>;

    /// The policy as it stands, with its normaliser. Of a pair, it is the receiver.
    fn policy(&self) -> Result<FloatPolicy>;

    fn sender(&self) -> Result<Option<FloatPolicy>> {
        Ok(None)
    }

    /// The network's inputs that have hardly varied, each with its mean.
    fn quiet_columns(&self) -> Vec<(usize, f32)> {
        Vec::new()
    }

    /// How many numbers an agent remembers from one step to the next.
    fn memory(&self) -> usize {
        0
    }

    /// What the engine's own network gives for raw observations: the reference for every export.
    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>>;

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()>;

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    /// Takes another run's networks and normaliser, and keeps this run's random numbers.
    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    /// Stored experience, which resuming needs and exporting does not.
    fn replay(&mut self) -> Option<&mut off_policy::Replay> {
        None
    }

    /// Itself, if it plays with a planner, and has a policy only once that has taught one.
    fn grader(&mut self) -> Option<&mut Grader> {
        None
    }
}

pub(crate) fn start(config: &Config, spec: &Spec, engine: Engine, rng: Pcg64) -> Result<Box<dyn Algorithm>> {
    Ok(match config.algo {
        AlgorithmChoice::Ppo => Box::new(OnPolicy::<ppo::Ppo>::new(config, spec, engine, rng)?),
        AlgorithmChoice::A2c => Box::new(OnPolicy::<a2c::A2c>::new(config, spec, engine, rng)?),
        AlgorithmChoice::Dqn => Box::new(OffPolicy::<dqn::Dqn>::new(config, spec, engine, rng)?),
        AlgorithmChoice::Vpg => Box::new(OnPolicy::<vpg::Vpg>::new(config, spec, engine, rng)?),
        AlgorithmChoice::Sac => Box::new(OffPolicy::<sac::Sac>::new(config, spec, engine, rng)?),
        AlgorithmChoice::Bc => Box::new(bc::BehaviourCloning::new(config, spec, engine, rng)?),
        AlgorithmChoice::Grader => Box::new(Grader::new(config, spec, engine, rng)?),
        AlgorithmChoice::Distill => distill::student(config, spec, engine, rng)?,
    })
}

/// How many of an actor's outputs the exported head reads.
fn exported_columns(spec: &Spec) -> usize {
    spec.actions.iter().map(|field| field.domain.width()).sum()
}

/// The first `columns` of an actor's outputs for raw observations.
fn exported_outputs(
    (actor, shape): (&dyn Network, &Shape),
    normalizer: Option<&Normalizer>,
    observations: &Observations,
    columns: usize,
) -> Result<Vec<f32>> {
    let mut rows = vec![0.0; observations.len() * shape.outputs()];
    actor.infer(normalized_inputs(observations.all(), normalizer, &mut Vec::new()), &mut rows)?;
    Ok(rows.chunks(shape.outputs()).flat_map(|row| &row[..columns]).copied().collect())
}

/// Raw observations as the networks are to see them, with their numbers in `buffer`.
fn normalized_inputs<'a>(
    rows: Rows<'a>,
    normalizer: Option<&Normalizer>,
    buffer: &'a mut Vec<f32>,
) -> Rows<'a> {
    rows.values.clone_into(buffer);
    normalizer.inspect(|normalizer| normalizer.apply(buffer));
    Rows { values: buffer, ..rows }
}

/// A step as it is learned from.
fn training_step(mut step: Step, learning: &Learning) -> Step {
    step.terminated |= step.lost_life && learning.episodic_life;
    if learning.clip_rewards && step.reward != 0.0 {
        step.reward = step.reward.signum();
    }
    step
}

pub(crate) fn check_finite(values: &[f32], what: &str) -> Result<()> {
    ensure!(
        values.iter().all(|value| value.is_finite()),
        "training diverged: there is a NaN or an infinity in {what}. Lower `learning_rate`, or scale the rewards"
    );
    Ok(())
}
