//! Everything that can choose actions, behind one trait, so that one loop evaluates them all.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use policy_runtime::internal::{Model, Quad, TractModel};
use policy_runtime::{ActOptions, Sampler};
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::{History, Setup};

use crate::FloatPolicy;
use crate::file::PolicyFile;
use crate::graph::Forward;

/// A player of episodes.
pub trait Agent {
    /// Starts the episode with this seed.
    fn reset(&mut self, _seed: u64) -> Result<()> {
        Ok(())
    }

    /// Writes the action for an observation, from among the choices that a mask allows.
    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()>;
}

/// The float policy, with a share of its actions replaced by random ones. It draws its actions if its setup says so.
#[derive(Clone)]
pub struct FloatAgent<'a> {
    /// Or why the policy's layers do not fit together.
    forward: Result<Arc<Forward<'a>>, String>,
    disturbance: f64,
    rng: Pcg64,
    sampler: Option<Sampler>,
    history: History,
}

impl<'a> FloatAgent<'a> {
    /// The policy as it is. Cloning an agent is cheaper than making one.
    pub fn new(policy: &'a FloatPolicy) -> Self {
        Self {
            forward: Forward::new(policy).map(Arc::new).map_err(|error| error.to_string()),
            disturbance: 0.0,
            rng: Pcg64::seed_from_u64(0),
            sampler: policy.setup.sample_actions.then(|| Sampler::new(0)),
            history: History::new(&policy.encoding),
        }
    }

    pub(crate) fn disturbed(&self, disturbance: f64) -> Self {
        Self { disturbance, ..self.clone() }
    }

    /// Acts, and shows `watch` the network's inputs.
    pub(crate) fn act_watched(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        action: &mut [f32],
        watch: impl FnOnce(&[f32]),
    ) -> Result<()> {
        let forward = self.forward.as_ref().map_err(|error| anyhow!("{error}"))?;
        let inputs = self.history.observe(observation);
        watch(inputs);
        if self.rng.random_bool(self.disturbance) {
            let mut rest = mask;
            for (action, field) in action.iter_mut().zip(&forward.policy.spec.actions) {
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
            forward.act(inputs, mask, self.sampler.as_mut(), action)?;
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
        Ok(())
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.act_watched(observation, mask, action, |_| {})
    }
}

/// The integer runtime, on this machine.
#[derive(Clone)]
pub struct HostAgent<'a> {
    model: Model<'a>,
    scratch: Vec<Quad>,
    sampler: Option<Sampler>,
}

impl<'a> HostAgent<'a> {
    /// Takes the likeliest actions.
    pub fn new(model: Model<'a>) -> Self {
        Self { model, scratch: vec![Quad::default(); model.scratch_quads()], sampler: None }
    }

    /// Draws its actions, from each episode's seed.
    pub fn sampling(model: Model<'a>) -> Self {
        Self { sampler: Some(Sampler::new(0)), ..Self::new(model) }
    }

    /// Does whichever of the two `setup` says.
    pub fn set_up(model: Model<'a>, setup: &Setup) -> Self {
        if setup.sample_actions { Self::sampling(model) } else { Self::new(model) }
    }
}

impl Agent for HostAgent<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.scratch.fill(Quad::default());
        reseed(&mut self.sampler, seed);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.model.act(observation, action, &mut self.scratch, options(mask, &mut self.sampler))?;
        Ok(())
    }
}

self_cell::self_cell!(
    /// A [`HostAgent`] that keeps its file alive.
    pub(crate) struct OwnedAgent {
        owner: Arc<PolicyFile>,
        #[not_covariant]
        dependent: HostAgent,
    }
);

impl OwnedAgent {
    pub(crate) fn set_up(file: Arc<PolicyFile>, setup: &Setup) -> Self {
        Self::new(file, |file| HostAgent::set_up(file.model(), setup))
    }
}

impl Agent for OwnedAgent {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.with_dependent_mut(|_, agent| agent.reset(seed))
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.with_dependent_mut(|_, agent| agent.act(observation, mask, action))
    }
}

/// The file's weights in floats.
pub(crate) struct TractAgent {
    pub model: TractModel,
    pub sampler: Option<Sampler>,
}

impl Agent for TractAgent {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.model.reset();
        reseed(&mut self.sampler, seed);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        Ok(self.model.act(observation, action, options(mask, &mut self.sampler))?)
    }
}

fn reseed(sampler: &mut Option<Sampler>, seed: u64) {
    sampler.iter_mut().for_each(|sampler| *sampler = Sampler::new(seed));
}

pub(crate) fn options<'a>(mask: Option<&'a [bool]>, sampler: &'a mut Option<Sampler>) -> ActOptions<'a> {
    let options = mask.into_iter().fold(ActOptions::new(), ActOptions::mask);
    sampler.iter_mut().fold(options, ActOptions::sample)
}
