//! What a sender and a receiver must agree on. Each one's policy file records it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_MESSAGE: u32 = 64;
const MAX_SYMBOLS: u32 = 256;

/// One of the two agents.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The receiver only acts.
    Receiver,
    /// The sender only speaks.
    Sender,
}

impl Role {
    /// The roles are listed in the order of their numbers.
    pub const BOTH: [Self; 2] = [Self::Receiver, Self::Sender];

    /// Returns the partner's role.
    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Sender { "sender" } else { "receiver" })
    }
}

/// How a sender and a receiver talk. Each field has the name of its flag.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Protocol {
    /// This many steps pass from one message to the next.
    pub n: u32,
    /// A message has this many symbols.
    pub len_message: u32,
    /// Each symbol has this many choices.
    pub num_symbols: u32,
    /// If this is set, every symbol is zero.
    pub no_comm: bool,
    /// The sender is told the mission.
    pub informed_sender: bool,
    /// The receiver sees the grid, and the sender two cells.
    pub archimedean: bool,
    /// The sender watches every step, and learns from the rewards themselves.
    pub conventional: bool,
}

impl Default for Protocol {
    fn default() -> Self {
        Self {
            n: 64,
            len_message: 8,
            num_symbols: 8,
            no_comm: false,
            informed_sender: false,
            archimedean: false,
            conventional: false,
        }
    }
}

impl Protocol {
    pub(super) fn check(&self) -> Result<(), Error> {
        Err(Error::option(if self.n == 0 {
            "`n` must be at least 1".into()
        } else if !(1..=MAX_MESSAGE).contains(&self.len_message) {
            format!("`len_message` must be from 1 to {MAX_MESSAGE}")
        } else if !(2..=MAX_SYMBOLS).contains(&self.num_symbols) {
            format!("`num_symbols` must be from 2 to {MAX_SYMBOLS}")
        } else {
            return Ok(());
        }))
    }
}

/// The run that trained a pair.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Origin {
    pub name: String,
    pub seed: u64,
    pub frames: u64,
    /// This is a hash of both networks, as two runs with the same settings give their symbols other meanings.
    pub language: String,
}
