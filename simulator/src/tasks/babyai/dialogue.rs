//! A level with its protocol, and the three environments that it makes: one for each agent, and one for both.

use std::time::Duration;

use super::conversation::Conversation;
use super::seat::{PartnerFactory, Seat};
use super::sight::{Sight, symbols};
use super::turns::Turns;
use super::{ACTIONS, Level, Protocol, Role};
use crate::{Env, Error, Field, Spec};

/// A level, with the protocol by which its sender and its receiver talk.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Dialogue {
    pub level: Level,
    pub protocol: Protocol,
}

impl Dialogue {
    /// Returns the dialogue for `id`, if that is a level's id.
    pub fn named(id: &str, protocol: Option<Protocol>) -> Option<Self> {
        Some(Self { level: Level::named(id)?, protocol: protocol.unwrap_or_default() })
    }

    /// Returns what this agent observes.
    pub fn sight(&self, role: Role) -> Sight {
        Sight::new(self.level, self.protocol, role)
    }

    /// Returns this agent's own spaces.
    pub fn spec_of(&self, role: Role) -> Spec {
        let actions = match role {
            Role::Receiver => vec![Field::discrete("action", ACTIONS)],
            Role::Sender => symbols(&self.protocol).collect(),
        };
        Spec::new(self.level.id(), Duration::ZERO, self.sight(role).fields(), actions)
    }

    /// Makes the environment of one agent, in which a partner plays the other.
    pub fn seat(&self, role: Role, make_partner: &PartnerFactory) -> Result<Seat, Error> {
        Ok(Seat::new(Conversation::new(*self), role, make_partner()?))
    }

    /// Makes the environment in which the two take turns.
    pub(crate) fn turns(&self, shaping_horizon: f64) -> Box<dyn Env> {
        Box::new(Turns::new(Conversation::new(*self), shaping_horizon))
    }

    /// Returns the spaces of one role, or else of both together. It fails if the protocol is out of range.
    pub fn checked_spec(&self, role: Option<Role>) -> Result<Spec, Error> {
        self.protocol.check()?;
        Ok(role.map_or_else(|| self.turns(0.0).spec(), |role| self.spec_of(role)))
    }
}
