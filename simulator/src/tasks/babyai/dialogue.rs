//! A level with its protocol, and the three environments that it makes: one for each agent, and one for both.

use std::time::Duration;

use super::conversation::Conversation;
use super::seat::{PartnerFactory, Seat};
use super::sight::{Sight, symbols};
use super::turns::Turns;
use super::{ACTIONS, Level, Protocol, Role};
use crate::{Env, Error, Field, Spec};

/// See the module.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Dialogue {
    pub level: Level,
    pub protocol: Protocol,
}

impl Dialogue {
    /// If the id is a level's.
    pub fn named(id: &str, protocol: Option<Protocol>) -> Option<Self> {
        Some(Self { level: Level::named(id)?, protocol: protocol.unwrap_or_default() })
    }

    /// What this agent observes.
    pub fn sight(&self, role: Role) -> Sight {
        Sight::new(self.level, self.protocol, role)
    }

    /// This agent's own spaces.
    pub fn spec_of(&self, role: Role) -> Spec {
        let actions = match role {
            Role::Receiver => vec![Field::discrete("action", ACTIONS)],
            Role::Sender => symbols(&self.protocol).collect(),
        };
        Spec::new(self.level.id(), Duration::ZERO, self.sight(role).fields(), actions)
    }

    /// The environment of one agent, in which `make_partner` gives the other.
    pub fn seat(&self, role: Role, make_partner: &PartnerFactory) -> Result<Seat, Error> {
        Ok(Seat::new(Conversation::new(*self), role, make_partner()?))
    }

    /// The environment in which the two take turns.
    pub(crate) fn turns(&self, shaping_horizon: f64) -> Box<dyn Env> {
        Box::new(Turns::new(Conversation::new(*self), shaping_horizon))
    }

    /// Of one agent, or else of both. Fails if the protocol is past its limits.
    pub fn checked_spec(&self, role: Option<Role>) -> Result<Spec, Error> {
        self.protocol.check()?;
        Ok(role.map_or_else(|| self.turns(0.0).spec(), |role| self.spec_of(role)))
    }
}
