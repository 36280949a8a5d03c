//! Typed groups of settings. Each field of a group is at once a flag, a config key, its default and its help.
//!
//! Users see one flat list of keys. Code sees small structs, each declared beside the code that reads it.

mod error;
mod group;
mod idle;
mod parse;
mod schedule;
mod values;

use clap::builder::ArgExt;
pub(crate) use error::{SettingError, ensure_setting};
pub(crate) use group::{Group, Settings};
pub(crate) use idle::{Idle, IdleSettings};
pub(crate) use parse::{count, name_of, size};
pub(crate) use policy_toolchain::internal::{DefinesNetwork, FreeOnResume, NotStored, Operational};
pub(crate) use schedule::Schedule;
pub(crate) use values::Values;

/// The text that stands for a key with no default, while it is not set.
pub(crate) const UNSET: &str = "none";

/// Marks a key that only some of an algorithm's objectives read. The objective study's files set all such keys at
/// once, so there an unused one is no mistake.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PerObjective;

impl ArgExt for PerObjective {}
