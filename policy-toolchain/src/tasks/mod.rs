//! The registry of research tasks. No other file outside their own folders names them.
//!
//! To add one, write its folder, implement `Plugin`, and list it and its flags here.

pub mod babyai;
pub mod chemistry;
mod keys;
pub mod overcooked;
mod plugin;

use serde::{Deserialize, Serialize};

pub(crate) use keys::set_flag;
pub use plugin::Lineup;
pub(crate) use plugin::{Plugin, Team, find_team, policy_path, read_policy};

pub(crate) const PLUGINS: [&dyn Plugin; 3] =
    [&overcooked::Overcooked, &babyai::BabyAi, &chemistry::Chemistry];

/// The tasks' flags stand under these headings in a command's help.
pub const HELP_HEADINGS: &[&str] = &["Overcooked", "BabyAI", "Chemistry", "Tasks of two agents"];

/// Each task's flags for setting its environment up. Their order is that of the keys in a run's config.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct TaskFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub overcooked: overcooked::KitchenFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub babyai: babyai::ProtocolFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub chemistry: chemistry::WorldFlags,
}

/// Each task's flags for `policy eval`.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default)]
pub struct TaskEvalFlags {
    #[command(flatten)]
    #[serde(flatten)]
    overcooked: overcooked::SeatFlags,
    #[command(flatten)]
    #[serde(flatten)]
    babyai: babyai::SenderFlags,
}

/// Each task's flags for `policy serve`.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct TaskServeFlags {
    #[command(flatten)]
    overcooked: overcooked::LayoutFlags,
}
