//! The flags that the `policy` and `trainer` commands share. In the trainer each is also a config key.

mod env;
mod gate;
mod history;

pub use env::EnvFlags;
pub use gate::GateFlags;
pub use history::HistoryFlags;
