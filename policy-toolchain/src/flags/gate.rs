//! The flags of the quantization gate.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::limits::{Bytes, Core, Count};
use crate::Weights;
use crate::chip::DEFAULT_CHIP;
use crate::choice::one_of;
use crate::gate::Budget;
use crate::key::{FreeOnResume, NotStored};

/// The flags that steer the gate.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Quantization")]
pub struct GateFlags {
    /// The size of the weights; auto takes the smallest file that passes the gate
    #[arg(long, default_value = "auto", value_parser = one_of::<Weights>(&["auto", "int8", "int16"]), hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub weights: Weights,
    /// The loss of return to accept [default: 1% of the lead over random play]
    #[arg(long, value_name = "R", allow_negative_numbers = true, hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub max_loss: Option<f64>,
    /// The most steps for each of the gate's phases [default: 40000 for pictures, and about a million for others]
    #[arg(long, value_name = "N", hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub gate_steps: Option<u64>,
    /// The largest .policy file to accept, such as 16K
    #[arg(long, value_name = "BYTES", hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub max_flash: Option<Bytes>,
    /// The most RAM that the loaded policy may take
    #[arg(long, value_name = "BYTES", hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub max_ram: Option<Bytes>,
    /// The core whose time is reported and limited
    #[arg(long, value_name = "CORE", default_value = DEFAULT_CHIP.name, value_parser = Core::parser(), ignore_case = true, hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    #[serde(default)]
    pub chip: Core,
    /// The most instructions that one action may take on that core, such as 20000 or 20k
    #[arg(long, value_name = "N", hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub max_instructions: Option<Count>,
    /// The most modelled cycles that one action may take on that core, with no wait states
    #[arg(long, value_name = "N", hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub max_cycles: Option<Count>,
    /// Write the policy even if the gate refuses it
    #[arg(long, hide_short_help = true)]
    #[arg(add = FreeOnResume, add = NotStored)]
    pub force: bool,
}

impl GateFlags {
    /// Copies the flags into `options`.
    pub fn apply(&self, options: &mut crate::QuantizeOptions) {
        (options.weights, options.max_loss, options.force) = (self.weights, self.max_loss, self.force);
        options.steps = self.gate_steps;
        options.budget = self.budget();
    }

    /// Fails on flags that do not go together.
    pub fn validate(&self) -> Result<()> {
        self.budget().validate()
    }

    /// Returns the limits that the flags set.
    pub fn budget(&self) -> Budget<'static> {
        let [flash, ram] = [self.max_flash, self.max_ram].map(|limit| limit.map(|Bytes(bytes)| bytes));
        let [instructions, cycles] =
            [self.max_instructions, self.max_cycles].map(|limit| limit.map(|Count(count)| count));
        Budget { flash, ram, chip: self.chip.0.name, instructions, cycles }
    }

    /// Returns what to try after a refusal.
    pub fn remedies(&self, has_env: bool) -> String {
        let wider = (self.weights == Weights::Int8).then_some("--weights auto");
        let remedies: Vec<_> = [
            wider,
            self.max_flash.map(|_| "a larger --max-flash"),
            self.max_instructions.map(|_| "a larger --max-instructions"),
            self.max_cycles.map(|_| "a larger --max-cycles"),
            has_env.then_some("a larger --max-loss"),
            Some("--force"),
        ]
        .into_iter()
        .flatten()
        .collect();
        remedies.join(", or ")
    }
}
