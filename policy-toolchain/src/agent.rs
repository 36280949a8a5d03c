//! Everything that can choose actions, behind one trait, so that one loop evaluates them all.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use policy_runtime::internal::{Model, Quad, Saturations};
use policy_runtime::{ActOptions, Sampler};
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::{History, Setup};

use crate::FloatPolicy;
use crate::file::PolicyFile;
use crate::graph::Forward;

/// Anything that chooses actions over an episode.
pub trait Agent {
    /// Starts the episode with this seed.
    fn reset(&mut self, _seed: u64) -> Result<()> {
        Ok(())
    }

    /// Says whose observation comes next, in an environment of several agents. Each has a hidden state of its own.
    fn select_agent(&mut self, _seat: usize) -> Result<()> {
        Ok(())
    }

    /// Writes the action for an observation, from among the choices that a mask allows.
    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()>;

    /// Returns what the integer runtime clamped in the latest action.
    fn saturations(&self) -> Saturations {
        Saturations::default()
    }
}

/// The state of an episode, such as a hidden state, kept apart for each of an environment's agents.
#[derive(Clone)]
pub(crate) struct PerAgent<T> {
    blank: T,
    all: Vec<T>,
    seat: usize,
}

impl<T: Clone> PerAgent<T> {
    pub(crate) fn new(blank: T) -> Self {
        Self { blank, all: Vec::new(), seat: 0 }
    }

    /// Drops every agent's value, as at the start of an episode.
    pub(crate) fn clear(&mut self) {
        self.all.clear();
    }

    pub(crate) fn select(&mut self, seat: usize) {
        self.seat = seat;
    }

    pub(crate) fn present(&mut self) -> &mut T {
        self.all.resize_with(self.all.len().max(self.seat + 1), || self.blank.clone());
        &mut self.all[self.seat]
    }
}

/// An agent that runs a float policy. It samples its actions if the policy's setup says so.
#[derive(Clone)]
pub struct FloatAgent<'a> {
    /// An error says why the policy's layers do not fit together.
    forward: Result<Arc<Forward<'a>>, String>,
    disturbance: f64,
    rng: Pcg64,
    sampler: Option<Sampler>,
    history: History,
    hidden_states: PerAgent<Vec<f32>>,
}

impl<'a> FloatAgent<'a> {
    /// Makes an agent that borrows its policy. Cloning an agent is cheaper than making one.
    pub fn new(policy: &'a FloatPolicy) -> Self {
        Self::of(Cow::Borrowed(policy))
    }

    /// Makes an agent that owns its policy.
    pub fn owning(policy: FloatPolicy) -> Self {
        Self::of(Cow::Owned(policy))
    }

    fn of(policy: Cow<'a, FloatPolicy>) -> Self {
        Self {
            disturbance: 0.0,
            rng: Pcg64::seed_from_u64(0),
            sampler: policy.setup.sample_actions.then(|| Sampler::new(0)),
            history: History::new(&policy.encoding),
            hidden_states: PerAgent::new(vec![0.0; policy.hidden_state_len()]),
            forward: Forward::new(policy).map(Arc::new).map_err(|error| error.to_string()),
        }
    }

    /// Swaps in newer weights, and goes on with the episode.
    pub fn retrain(&mut self, policy: FloatPolicy) {
        self.forward = Self::owning(policy).forward;
    }

    /// Sets whether it samples its actions, whatever the policy's own setup says.
    pub(crate) fn sampling(self, sample_actions: bool) -> Self {
        Self { sampler: sample_actions.then(|| Sampler::new(0)), ..self }
    }

    /// Samples its actions from this seed, or with none takes the likeliest ones.
    pub(crate) fn set_sampler(&mut self, seed: Option<u64>) {
        self.sampler = seed.map(Sampler::new);
    }

    /// Returns a copy that replaces this share of its actions with random ones.
    pub fn disturbed(&self, disturbance: f64) -> Self {
        Self { disturbance, ..self.clone() }
    }

    /// Acts, and shows `watch` the network's inputs and its hidden state.
    pub(crate) fn act_watched(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        action: &mut [f32],
        watch: impl FnOnce(&[f32], &[f32]),
    ) -> Result<()> {
        let forward = self.forward.as_ref().map_err(|error| anyhow!("{error}"))?;
        let inputs = self.history.observe(observation);
        let hidden_state = self.hidden_states.present();
        watch(inputs, hidden_state);
        if self.rng.random_bool(self.disturbance) {
            if !hidden_state.is_empty() && self.disturbance < 1.0 {
                forward.outputs(inputs, hidden_state);
            }
            let mut rest = mask;
            for (action, field) in action.iter_mut().zip(&forward.policy().spec.actions) {
                *action = match rest.as_mut().and_then(|rest| rest.split_off(..field.domain.width())) {
                    Some(allowed) => {
                        let choice =
                            (0..allowed.len()).filter(|&choice| allowed[choice]).choose(&mut self.rng);
                        choice
                            .with_context(|| format!("the mask forbids every choice of `{}`", field.name))?
                            as f32
                    }
                    None => field.domain.sample(&mut self.rng),
                };
            }
        } else {
            forward.act(inputs, hidden_state, mask, self.sampler.as_mut(), action)?;
        }
        self.history.act(action);
        Ok(())
    }
}

impl Agent for FloatAgent<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.rng = Pcg64::seed_from_u64(seed);
        reseed(&mut self.sampler, seed);
        self.history.reset();
        self.hidden_states.clear();
        Ok(())
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.hidden_states.select(seat);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.act_watched(observation, mask, action, |_, _| {})
    }
}

/// An agent that runs the integer runtime on this machine.
#[derive(Clone)]
pub struct HostAgent<'a> {
    model: Model<'a>,
    scratches: PerAgent<Vec<Quad>>,
    sampler: Option<Sampler>,
    saturations: Saturations,
}

impl<'a> HostAgent<'a> {
    /// Makes an agent that takes the likeliest actions.
    pub fn new(model: Model<'a>) -> Self {
        Self {
            model,
            scratches: PerAgent::new(vec![Quad::default(); model.scratch_quads()]),
            sampler: None,
            saturations: Saturations::default(),
        }
    }

    /// Makes an agent that samples its actions, from each episode's seed.
    pub fn sampling(model: Model<'a>) -> Self {
        Self { sampler: Some(Sampler::new(0)), ..Self::new(model) }
    }

    /// Makes an agent that samples its actions if `setup` says so.
    pub fn set_up(model: Model<'a>, setup: &Setup) -> Self {
        if setup.sample_actions { Self::sampling(model) } else { Self::new(model) }
    }

    /// Samples its actions from this seed, or with none takes the likeliest ones.
    pub(crate) fn set_sampler(&mut self, seed: Option<u64>) {
        self.sampler = seed.map(Sampler::new);
    }
}

impl Agent for HostAgent<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.scratches.clear();
        reseed(&mut self.sampler, seed);
        Ok(())
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.scratches.select(seat);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        let options = options(mask, &mut self.sampler);
        self.saturations = self.model.act_counting(observation, action, self.scratches.present(), options)?;
        Ok(())
    }

    fn saturations(&self) -> Saturations {
        self.saturations
    }
}

self_cell::self_cell!(
    /// A [`HostAgent`] that keeps its file alive.
    pub struct OwnedAgent {
        owner: Arc<PolicyFile>,
        #[not_covariant]
        dependent: HostAgent,
    }
);

impl OwnedAgent {
    /// Makes an agent that samples its actions if `setup` says so.
    pub fn set_up(file: Arc<PolicyFile>, setup: &Setup) -> Self {
        Self::new(file, |file| HostAgent::set_up(file.model(), setup))
    }
}

impl Agent for OwnedAgent {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.with_dependent_mut(|_, agent| agent.reset(seed))
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.with_dependent_mut(|_, agent| agent.select_agent(seat))
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.with_dependent_mut(|_, agent| agent.act(observation, mask, action))
    }
}

/// An agent that runs a file elsewhere. The host runs it too, to count what saturates.
pub(crate) struct Shadowed<'a> {
    pub agent: Box<dyn Agent + Send>,
    pub host: HostAgent<'a>,
}

impl Agent for Shadowed<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agent.reset(seed).and(self.host.reset(seed))
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.agent.select_agent(seat).and(self.host.select_agent(seat))
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.agent.act(observation, mask, action)?;
        self.host.act(observation, mask, &mut action.to_vec())
    }

    fn saturations(&self) -> Saturations {
        self.host.saturations()
    }
}

pub(crate) fn reseed(sampler: &mut Option<Sampler>, seed: u64) {
    if let Some(sampler) = sampler {
        *sampler = Sampler::new(seed);
    }
}

pub(crate) fn options<'a>(mask: Option<&'a [bool]>, sampler: &'a mut Option<Sampler>) -> ActOptions<'a> {
    let options = mask.into_iter().fold(ActOptions::new(), ActOptions::mask);
    sampler.iter_mut().fold(options, ActOptions::sample)
}
