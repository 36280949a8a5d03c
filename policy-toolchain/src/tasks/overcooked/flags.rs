//! Overcooked's flags.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use simulator::tasks::overcooked::{Rules, View};

use crate::choice::one_of;

/// The flags that set a kitchen up.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default)]
#[command(next_help_heading = "Overcooked")]
pub struct KitchenFlags {
    /// How a soup starts to cook: old starts a full pot by itself, and new waits for a cook [default: old]
    #[arg(long, value_parser = one_of::<Rules>(&["old", "new"]), hide_short_help = true)]
    pub rules: Option<Rules>,
    /// What a cook observes: 96 numbers, or an image of 26 channels [default: features]
    #[arg(long, value_parser = one_of::<View>(&["features", "grid"]), hide_short_help = true)]
    pub encoding: Option<View>,
}

/// The flags that place a policy in an evaluation.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default)]
#[command(next_help_heading = "Overcooked")]
pub(in crate::tasks) struct SeatFlags {
    /// The policy's seat beside its --partner, which may also be stay or random [default: each in turn]
    #[arg(long, value_name = "0|1", requires = "partner", hide_short_help = true)]
    #[arg(value_parser = clap::value_parser!(u8).range(..2))]
    pub seat: Option<u8>,
}

/// The flags that add to the page's menu.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Overcooked")]
pub(in crate::tasks) struct LayoutFlags {
    /// A layout to offer beside the classic ones; may be repeated
    #[arg(long, value_name = "FILE")]
    pub layout: Vec<PathBuf>,
}
