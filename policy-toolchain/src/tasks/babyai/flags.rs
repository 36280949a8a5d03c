//! BabyAI's flags.

use serde::{Deserialize, Serialize};
use simulator::tasks::babyai::Protocol;

use crate::target::Target;

/// The flags that say how a sender and a receiver talk.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "BabyAI")]
pub struct ProtocolFlags {
    /// The number of steps from one message to the next [default: 64, which is once in an episode]
    #[arg(long, value_name = "N", hide_short_help = true)]
    n: Option<u32>,
    /// The number of symbols in a message [default: 8]
    #[arg(long, value_name = "N", hide_short_help = true)]
    len_message: Option<u32>,
    /// The number of choices for each symbol [default: 8]
    #[arg(long, value_name = "N", hide_short_help = true)]
    num_symbols: Option<u32>,
    /// Make every message all zeros
    #[arg(long, hide_short_help = true)]
    no_comm: bool,
    /// Tell the sender the mission
    #[arg(long, hide_short_help = true)]
    informed_sender: bool,
    /// Show the receiver the grid, and the sender only two cells
    #[arg(long, hide_short_help = true)]
    archimedean: bool,
    /// Let the sender watch every step, and learn from the rewards themselves
    #[arg(long, hide_short_help = true)]
    conventional: bool,
}

impl ProtocolFlags {
    /// Lays the flags over the stored settings. It returns nothing if none are stored and no flag is given.
    pub(super) fn over(&self, stored: Option<Protocol>) -> Option<Protocol> {
        let stored = stored.or_else(|| (*self != Self::default()).then(Protocol::default))?;
        Some(Protocol {
            n: self.n.unwrap_or(stored.n),
            len_message: self.len_message.unwrap_or(stored.len_message),
            num_symbols: self.num_symbols.unwrap_or(stored.num_symbols),
            no_comm: self.no_comm || stored.no_comm,
            informed_sender: self.informed_sender || stored.informed_sender,
            archimedean: self.archimedean || stored.archimedean,
            conventional: self.conventional || stored.conventional,
        })
    }
}

impl From<Protocol> for ProtocolFlags {
    fn from(protocol: Protocol) -> Self {
        let Protocol { n, len_message, num_symbols, no_comm, informed_sender, archimedean, conventional } =
            protocol;
        let [n, len_message, num_symbols] = [n, len_message, num_symbols].map(Some);
        Self { n, len_message, num_symbols, no_comm, informed_sender, archimedean, conventional }
    }
}

/// The flags that say how a sender plays in an evaluation.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default)]
#[command(next_help_heading = "BabyAI")]
pub(in crate::tasks) struct SenderFlags {
    /// Where the sender runs, while --on is for the receiver [default: the same, on a chip of its own]
    #[arg(long, value_name = "TARGET", hide_short_help = true)]
    pub sender_on: Option<Target>,
    /// Give the receiver messages that are drawn at random from all that its sender sends in these episodes
    #[arg(long, conflicts_with = "sender_on", hide_short_help = true)]
    pub shuffle_messages: bool,
}
