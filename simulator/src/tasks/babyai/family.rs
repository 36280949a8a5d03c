//! Plugs BabyAI in as a family of environments.

use serde::{Deserialize, Serialize};

use super::{Dialogue, Level, Origin, PartnerFactory, Protocol, Role};
use crate::family::{Family, Request, Source};
use crate::wrappers::adapter::Adapter;
use crate::wrappers::conditions::SINGLE_AGENT_ONLY;
use crate::{Env, Error};

/// BabyAI's part of a setup.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The protocol says how the two agents talk. Opening a level fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// The environment is that of this agent alone. Without a role, it is the one in which both learn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// This run trained the policy and its partner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// An opened level, which `Task::source_mut` returns.
pub struct OpenedLevel {
    dialogue: Dialogue,
    role: Option<Role>,
    /// In the environment of one role, this makes whoever plays the other.
    pub partner: Option<PartnerFactory>,
    /// In the environment in which both learn, shaped rewards fade to nothing over this share of a run.
    pub shaping_horizon: f64,
}

impl Family for Options {
    fn ids(&self) -> Vec<&'static str> {
        Level::ALL.map(Level::id).into()
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Source>, Error> {
        let dialogue = Dialogue::named(request.id, self.protocol).expect("the family owns the id");
        dialogue.protocol.check()?;
        if !request.conditions.are_ideal() {
            return Err(Error::option(SINGLE_AGENT_ONLY));
        }
        if request.period.is_some() {
            return Err(Error::option("a sender and a receiver take turns, and have no `period`"));
        }
        self.protocol = Some(dialogue.protocol);
        Ok(Box::new(OpenedLevel { dialogue, role: self.role, partner: None, shaping_horizon: 0.0 }))
    }

    fn check_unused(&self, id: &str) -> Result<(), Error> {
        if self.protocol.is_none() {
            return Ok(());
        }
        Err(Error::option(format!("`n` and the other settings of messages are for BabyAI, and not for {id}")))
    }
}

impl Source for OpenedLevel {
    fn adapter(&self) -> Result<Adapter, Error> {
        self.dialogue.checked_spec(self.role).map(Adapter::new)
    }

    fn make(&self) -> Result<Box<dyn Env>, Error> {
        match (self.role, &self.partner) {
            (None, _) => Ok(self.dialogue.turns(self.shaping_horizon)),
            (Some(role), Some(partner)) => Ok(Box::new(self.dialogue.seat(role, partner)?)),
            (Some(role), None) => Err(Error::option(format!("a {role} needs its {}", role.other()))),
        }
    }
}
