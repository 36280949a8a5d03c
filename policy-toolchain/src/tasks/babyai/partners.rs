//! The agents that can play the other role inside a sender's or a receiver's environment.

use std::sync::Arc;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use simulator::Error;
use simulator::internal::Setup;
use simulator::tasks::babyai::{Partner, PartnerFactory};

use crate::agent::Agent;
use crate::file::PolicyFile;
use crate::runner::Runner;

/// Has the agents that `make` returns play the other role.
pub fn partner_factory(
    make: impl Fn() -> Result<Box<dyn Agent + Send>> + Send + Sync + 'static,
) -> PartnerFactory {
    Arc::new(move || Ok(Box::new(AgentPartner(make().map_err(as_env_error)?))))
}

/// Has `file` play the other role on `runner`. It samples its actions if `sample_actions` is set.
pub fn quantized_partner(file: PolicyFile, runner: Runner, sample_actions: bool) -> PartnerFactory {
    let setup = Setup { sample_actions, ..Setup::default() };
    partner_factory(move || runner.owned_agent(&file, &setup))
}

/// Makes a sender that draws each message from `messages`, whatever it sees.
pub(super) fn random_sender(messages: Arc<[Vec<u8>]>) -> PartnerFactory {
    partner_factory(move || {
        Ok(Box::new(RandomMessages { messages: messages.clone(), rng: Pcg64::seed_from_u64(0) }))
    })
}

/// Wraps a partner's failure so that it keeps its kind on its way through the environment.
fn as_env_error(error: anyhow::Error) -> Error {
    Error::Other(Box::new(crate::Error::from(error)))
}

struct AgentPartner(Box<dyn Agent + Send>);

impl Partner for AgentPartner {
    fn reset(&mut self, seed: u64) -> Result<(), Error> {
        self.0.reset(seed).map_err(as_env_error)
    }

    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<(), Error> {
        self.0.act(observation, None, action).map_err(as_env_error)
    }
}

struct RandomMessages {
    messages: Arc<[Vec<u8>]>,
    rng: Pcg64,
}

impl Agent for RandomMessages {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.rng = Pcg64::seed_from_u64(seed);
        Ok(())
    }

    fn act(&mut self, _: &[f32], _: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        let message = self.messages.choose(&mut self.rng).context("no message was sent")?;
        action.iter_mut().zip(message).for_each(|(action, &symbol)| *action = symbol.into());
        Ok(())
    }
}
