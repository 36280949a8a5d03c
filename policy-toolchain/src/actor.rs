//! Runs a policy on the host for the caller's own loop, in one copy of an environment or in many.

use anyhow::{Context, ensure};

use crate::agent::{Agent, FloatAgent, HostAgent};
use crate::error::Result;
use crate::file::PolicyFile;
use crate::graph::FloatPolicy;

/// A policy with the state of an episode for each of some copies of its environment.
///
/// A quantized one runs the chip's own runtime, and so gives the chip's bits.
///
/// ```
/// use policy_toolchain::{Actor, PolicyFile};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
/// let mut actor = Actor::new(&PolicyFile::read("models/CartPole-v1.policy")?, 2)?;
/// let mut pushes = [0.0; 2];
/// actor.act(&[0.0, 0.0, -0.1, -1.0, 0.0, 0.0, 0.1, 1.0], None, &mut pushes)?;
/// assert_eq!(pushes, [0.0, 1.0]);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub struct Actor {
    agents: Agents,
    inputs: usize,
    outputs: usize,
    remembers: bool,
    /// Each episode that starts draws from the next seed.
    seed: u64,
}

enum Agents {
    Quantized(HostAgents),
    Float(Vec<FloatAgent<'static>>),
}

type Borrowing<'a> = Vec<HostAgent<'a>>;

self_cell::self_cell!(
    struct HostAgents {
        owner: PolicyFile,
        #[not_covariant]
        dependent: Borrowing,
    }
);

impl Actor {
    /// Starts an episode in each of `copies`. It samples its actions if the policy is evaluated so.
    pub fn new(file: &PolicyFile, copies: usize) -> Result<Self> {
        let setup = file.setup()?;
        let agents =
            HostAgents::new(file.clone(), |file| vec![HostAgent::set_up(file.model(), &setup); copies]);
        let model = file.model();
        Self {
            agents: Agents::Quantized(agents),
            inputs: model.inputs(),
            outputs: model.outputs(),
            remembers: model.remembers(),
            seed: 0,
        }
        .started()
    }

    /// Does what [`Self::new`] does for the float policy, to compare with.
    pub fn of_float(policy: &FloatPolicy, copies: usize) -> Result<Self> {
        policy.validate()?;
        let agents = Agents::Float(vec![FloatAgent::owning(policy.clone()); copies]);
        let spec = policy.interface();
        let remembers =
            policy.hidden_state_len() > 0 || policy.encoding.observations > 1 || policy.encoding.actions > 0;
        Self { agents, inputs: spec.observations.len(), outputs: spec.actions.len(), remembers, seed: 0 }
            .started()
    }

    fn started(mut self) -> Result<Self> {
        (0..self.copies()).try_for_each(|copy| self.reset(copy)).map(|()| self)
    }

    /// Returns whether an action depends on earlier steps of its episode, through a history or a hidden state.
    pub fn remembers(&self) -> bool {
        self.remembers
    }

    /// Returns the number of copies.
    pub fn copies(&self) -> usize {
        match &self.agents {
            Agents::Quantized(agents) => agents.with_dependent(|_, agents| agents.len()),
            Agents::Float(agents) => agents.len(),
        }
    }

    /// Returns the seed from which the next episode to start samples its actions. Later ones count on from it.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Sets [that seed](Self::seed).
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// Sets whether it samples its actions. A policy that stores no noise gives its mean action anyway.
    pub fn set_sampling(&mut self, samples: bool) {
        let seeds = (0..).map(|copy| self.seed.wrapping_add(copy));
        match &mut self.agents {
            Agents::Quantized(agents) => agents.with_dependent_mut(|_, agents| {
                agents
                    .iter_mut()
                    .zip(seeds)
                    .for_each(|(agent, seed)| agent.set_sampler(samples.then_some(seed)));
            }),
            Agents::Float(agents) => {
                agents
                    .iter_mut()
                    .zip(seeds)
                    .for_each(|(agent, seed)| agent.set_sampler(samples.then_some(seed)));
            }
        }
        self.seed = self.seed.wrapping_add(self.copies() as u64);
    }

    /// Starts a new episode in one copy, which clears its history and its hidden state.
    pub fn reset(&mut self, copy: usize) -> Result<()> {
        let seed = self.seed;
        self.seed = seed.wrapping_add(1);
        Ok(self.with_agent(copy, |agent| agent.reset(seed))?)
    }

    /// Writes a row of actions for each copy's row of observations. `masks` has a row for each copy too, with an entry
    /// for each choice of each action. Returns how many observed values were out of range, and were clamped.
    pub fn act(&mut self, observations: &[f32], masks: Option<&[bool]>, actions: &mut [f32]) -> Result<u64> {
        let Self { inputs, outputs, .. } = *self;
        let copies = self.copies();
        let mut act = || {
            ensure!(
                (observations.len(), actions.len()) == (copies * inputs, copies * outputs),
                "each of the {copies} copies needs {inputs} observed values, and room for {outputs} actions"
            );
            ensure!(
                masks.is_none_or(|masks| masks.len().is_multiple_of(copies)),
                "each of the {copies} copies needs a mask"
            );
            // Checked first, so that no copy's state has moved on when another's observation is refused.
            if let Some(index) = observations.iter().position(|value| !value.is_finite()) {
                let of_copy = if copies > 1 { format!(" of copy {}", index / inputs) } else { String::new() };
                anyhow::bail!(
                    "value {} of the observation{of_copy} is {}",
                    index % inputs,
                    observations[index]
                );
            }
            let mut clamped = 0;
            for (copy, (observation, action)) in
                observations.chunks(inputs).zip(actions.chunks_mut(outputs)).enumerate()
            {
                let mask = masks.map(|masks| &masks[copy * masks.len() / copies..][..masks.len() / copies]);
                self.with_agent(copy, |agent| {
                    agent
                        .act(observation, mask, action)
                        .map(|()| clamped += u64::from(agent.saturations().inputs))
                })?;
            }
            Ok(clamped)
        };
        Ok(act()?)
    }

    fn with_agent(
        &mut self,
        copy: usize,
        work: impl FnOnce(&mut dyn Agent) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let missing = || format!("there is no copy {copy}");
        match &mut self.agents {
            Agents::Quantized(agents) => {
                agents.with_dependent_mut(|_, agents| work(agents.get_mut(copy).with_context(missing)?))
            }
            Agents::Float(agents) => work(agents.get_mut(copy).with_context(missing)?),
        }
    }
}
