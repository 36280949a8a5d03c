//! The flags that the `policy` and `trainer` commands share. In the trainer each is also a config key.

mod env;
mod gate;
mod given;
mod history;
mod limits;
mod named;
mod protocol;
mod world;

use clap::builder::{PossibleValuesParser, TypedValueParser};

pub use env::EnvFlags;
pub(crate) use env::read_layout;
pub use gate::GateFlags;
pub use given::Given;
pub use history::HistoryFlags;
pub use named::TrustedCode;
pub use protocol::ProtocolFlags;
pub use world::WorldFlags;

/// Parses a choice by its serde name. Deriving this would make clap's version a part of the public API.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
