use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::one_of;
use crate::Weights;
use crate::gate::Budget;

/// The flags that steer the gate.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Quantization")]
pub struct GateFlags {
    /// The size of the weights; auto takes the smallest file that passes the gate
    #[arg(long, default_value = "auto", value_parser = one_of::<Weights>(&["auto", "int8", "int16"]), hide_short_help = true)]
    pub weights: Weights,
    /// The loss of return to accept [default: 1% of the lead over random play]
    #[arg(long, value_name = "R", allow_negative_numbers = true, hide_short_help = true)]
    pub max_loss: Option<f64>,
    /// The most steps for each of the gate's phases [default: 40000 for pictures, and about a million for others]
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub gate_steps: Option<u64>,
    /// The largest .policy file to accept, such as 16K
    #[arg(long, value_name = "BYTES", hide_short_help = true)]
    pub max_flash: Option<Bytes>,
    /// The most RAM that the loaded policy may take
    #[arg(long, value_name = "BYTES", hide_short_help = true)]
    pub max_ram: Option<Bytes>,
    /// Write the policy even if the gate refuses it
    #[arg(long, hide_short_help = true)]
    pub force: bool,
}

impl GateFlags {
    /// Copies the flags into `options`.
    pub fn apply(&self, options: &mut crate::QuantizeOptions) {
        (options.weights, options.max_loss, options.force) = (self.weights, self.max_loss, self.force);
        options.steps = self.gate_steps;
        let [flash, ram] = [self.max_flash, self.max_ram].map(|limit| limit.map(|Bytes(bytes)| bytes));
        options.budget = Budget { flash, ram };
    }

    /// What to try after a refusal.
    pub fn remedies(&self, has_env: bool) -> String {
        let wider = (self.weights == Weights::Int8).then_some("--weights auto");
        let remedies: Vec<_> = [
            wider,
            self.max_flash.map(|_| "a larger --max-flash"),
            has_env.then_some("a larger --max-loss"),
            Some("--force"),
        ]
        .into_iter()
        .flatten()
        .collect();
        remedies.join(", or ")
    }
}

/// A number of bytes, which people write as 16384, 16K or 16 KiB.
#[derive(Serialize, Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "serde_json::Value")]
pub struct Bytes(u64);

impl std::str::FromStr for Bytes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_lowercase().replace(['_', ' '], "");
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = match &text[number.len()..] {
            "" | "b" => Some(1 << 0),
            "k" | "kb" | "kib" => Some(1 << 10),
            "m" | "mb" | "mib" => Some(1 << 20),
            _ => None,
        };
        let bytes = number.parse::<f64>().ok().zip(unit).map(|(number, unit)| number * f64::from(unit));
        let bytes = bytes.context("write a size as 16384, 16K or 1M")?;
        ensure!((1.0..1e15).contains(&bytes), "a size must be at least 1 byte, and finite");
        Ok(Self(bytes as u64))
    }
}

impl TryFrom<serde_json::Value> for Bytes {
    type Error = anyhow::Error;

    fn try_from(value: serde_json::Value) -> Result<Self> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}
