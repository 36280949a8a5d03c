//! The flags that the `policy` and `trainer` commands share. In the trainer each is also a config key.

mod env;
mod gate;
mod given;
mod help;
mod history;
mod keys;
mod limits;

pub use env::EnvFlags;
pub use gate::GateFlags;
pub use given::Given;
pub use help::TaskHelp;
pub use history::HistoryFlags;
pub use keys::{Keyword, from_keywords};
