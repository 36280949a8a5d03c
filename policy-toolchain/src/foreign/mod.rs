//! What the readers of other frameworks' files share: the network that they produce, and their size limits.

mod archive;
mod budget;
mod format;
mod history;
mod network;

pub(crate) use archive::Archive;
pub(crate) use budget::Budget;
pub use format::Format;
pub use history::HistoryOptions;
pub(crate) use history::{Frame, listed, sources};
pub(crate) use network::{ActionKind, Ending, Network, has_bounds};

/// The size limit of a file. It is far beyond any microcontroller, and small enough to refuse a bad file quickly.
pub(crate) const MAX_FILE_BYTES: u64 = 32 << 20;
/// A layer may have at most this many inputs or outputs.
pub(crate) const MAX_LAYER_WIDTH: usize = 8192;
/// An image may have at most this many values.
pub(crate) const MAX_IMAGE_VALUES: usize = 1 << 20;
