//! Everything that can choose actions, behind one trait, so that one loop evaluates them all.

use anyhow::Result;
use policy_runtime::internal::{Model, Quad, TractModel};
use policy_runtime::{ActOptions, Sampler};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::History;

use crate::FloatPolicy;

/// A player of episodes.
pub trait Agent {
    /// Starts the episode with this seed.
    fn reset(&mut self, _seed: u64) -> Result<()> {
        Ok(())
    }

    /// Writes the action for an observation.
    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<()>;
}

/// The float policy, with a share of its actions replaced by random ones.
#[derive(Clone)]
pub struct FloatAgent<'a> {
    policy: &'a FloatPolicy,
    disturbance: f64,
    rng: Pcg64,
    history: History,
}

impl<'a> FloatAgent<'a> {
    /// The policy as it is.
    pub fn new(policy: &'a FloatPolicy) -> Self {
        Self::disturbed(policy, 0.0)
    }

    pub(crate) fn disturbed(policy: &'a FloatPolicy, disturbance: f64) -> Self {
        Self { policy, disturbance, rng: Pcg64::seed_from_u64(0), history: History::new(&policy.encoding) }
    }

    /// Acts, and shows `watch` the network's inputs.
    pub(crate) fn act_watched(
        &mut self,
        observation: &[f32],
        action: &mut [f32],
        watch: impl FnOnce(&[f32]),
    ) {
        let inputs = self.history.observe(observation);
        watch(inputs);
        if self.rng.random_bool(self.disturbance) {
            for (action, field) in action.iter_mut().zip(&self.policy.spec.actions) {
                *action = field.domain.sample(&mut self.rng);
            }
        } else {
            self.policy.act(inputs, action);
        }
        self.history.act(action);
    }
}

impl Agent for FloatAgent<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.rng = Pcg64::seed_from_u64(seed);
        self.history.reset();
        Ok(())
    }

    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<()> {
        self.act_watched(observation, action, |_| {});
        Ok(())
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
    /// Allocates the scratch that `model` needs.
    pub fn new(model: Model<'a>) -> Self {
        Self { model, scratch: vec![Quad::default(); model.scratch_quads()], sampler: None }
    }

    /// Draws its actions, from each episode's seed.
    pub fn sampling(model: Model<'a>) -> Self {
        Self { sampler: Some(Sampler::new(0)), ..Self::new(model) }
    }
}

impl Agent for HostAgent<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.scratch.fill(Quad::default());
        self.sampler.iter_mut().for_each(|sampler| *sampler = Sampler::new(seed));
        Ok(())
    }

    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<()> {
        let options =
            self.sampler.as_mut().map_or(ActOptions::new(), |sampler| ActOptions::new().sample(sampler));
        self.model.act(observation, action, &mut self.scratch, options)?;
        Ok(())
    }
}

impl Agent for TractModel {
    fn reset(&mut self, _seed: u64) -> Result<()> {
        TractModel::reset(self);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<()> {
        Ok(TractModel::act(self, observation, action)?)
    }
}
