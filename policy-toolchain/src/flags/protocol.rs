use serde::{Deserialize, Serialize};
use simulator::babyai::Protocol;

/// The flags that say how a sender and a receiver talk.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "BabyAI")]
pub struct ProtocolFlags {
    /// The steps from one message to the next [default: 64, which is once in an episode]
    #[arg(long, value_name = "N", hide_short_help = true)]
    n: Option<u32>,
    /// The symbols in a message [default: 8]
    #[arg(long, value_name = "N", hide_short_help = true)]
    len_message: Option<u32>,
    /// The choices for each symbol [default: 8]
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
    /// There is none if none is stored and no flag is given.
    pub(crate) fn over(&self, stored: Option<Protocol>) -> Option<Protocol> {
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
