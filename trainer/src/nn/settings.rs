//! The settings that give a network its shape.

use anyhow::Result;
use clap::ArgAction::Set;
use serde::{Deserialize, Serialize};

use super::architectures::AUTO;
use super::{HiddenActivation, Memory};
use crate::settings::{DefinesNetwork, Settings, ensure_setting, size};

const MAX_HIDDEN_LAYERS: usize = 16;
const MAX_WIDTH: usize = 4096;
const MAX_MEMORY_SIZE: usize = 2048;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Networks")]
pub(crate) struct NetworkSettings {
    /// The network architecture. auto is nature, or microrts for a small image, or mlp without an image
    #[arg(long, default_value = AUTO, hide_short_help = true, add = DefinesNetwork)]
    pub network: String,
    /// Subtract each filter's mean in the first convolution, so that it ignores an even background, and scale it by X
    #[arg(long, value_name = "X", hide_short_help = true, add = DefinesNetwork)]
    pub contrast: Option<f64>,
    /// The width of each hidden layer, after any convolutions
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "64,64")]
    #[arg(value_parser = size, hide_short_help = true, add = DefinesNetwork)]
    pub hidden: Vec<usize>,
    /// The recurrent layer after the first hidden layer, for the on-policy algorithms that support one
    #[arg(long, default_value = "none", hide_short_help = true, add = DefinesNetwork)]
    pub memory: Memory,
    /// The size of the recurrent layer's hidden state
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = size)]
    #[arg(hide_short_help = true, add = DefinesNetwork)]
    pub memory_size: usize,
    /// The activation function of the hidden layers
    #[arg(long, default_value = "relu", hide_short_help = true, add = DefinesNetwork)]
    pub activation: HiddenActivation,
    /// Put a LayerNorm between each hidden dense layer and its activation
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = false, num_args = 0..=1, default_missing_value = "true")]
    #[arg(hide_short_help = true, add = DefinesNetwork)]
    pub layer_norm: bool,
}

impl NetworkSettings {
    pub(crate) fn is_recurrent(&self) -> bool {
        self.memory != Memory::None
    }
}

impl Settings for NetworkSettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            self.hidden.len() <= MAX_HIDDEN_LAYERS
                && self.hidden.iter().all(|width| (1..=MAX_WIDTH).contains(width)),
            "hidden",
            "must list at most {MAX_HIDDEN_LAYERS} widths, each from 1 to {MAX_WIDTH}"
        );
        ensure_setting!(
            self.contrast.is_none_or(|gain| gain > 0.0 && gain.is_finite()),
            "contrast",
            "must be positive and finite"
        );
        ensure_setting!(
            (1..=MAX_MEMORY_SIZE).contains(&self.memory_size),
            "memory_size",
            "must be from 1 to {MAX_MEMORY_SIZE}"
        );
        Ok(())
    }
}
