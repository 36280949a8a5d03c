//! `policy import`.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::{Chip, EnvFlags, Format, GateFlags, Given, Output, OutputKind};
use policy_toolchain::{Cost, ImportOptions, PrintMessages, Rows, Verdict, import};
use serde::Serialize;

use crate::source::SourceFlags;

#[derive(clap::Args)]

pub struct Arguments {
    /// An ONNX, TorchScript or TFLite file, or a .zip that Stable-Baselines3 saved
    file: PathBuf,
    /// The .policy file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Calibrate on this environment, take its fields and its wrappers, and check the return there
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// Calibrate on these observations, one in each row. Without --env, a header names the fields
    /// [default without --env: drawn from the normaliser]
    #[arg(long, value_name = "CSV")]
    calibration: Option<PathBuf>,
    /// A file with rows of NAME,LOW,HIGH, each giving the range beyond which an input saturates
    #[arg(long, value_name = "CSV")]
    input_range: Option<PathBuf>,
    /// The fraction bits of every fixed-point observation, and then of every action [default: 16, or what a field needs]
    #[arg(long, value_name = "N[,N]", value_delimiter = ',', conflicts_with = "env")]
    #[arg(value_parser = clap::value_parser!(u8).range(..32))]
    fraction_bits: Vec<u8>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    gate: Given<GateFlags>,
    #[command(flatten)]
    setup: Given<EnvFlags>,
}

#[derive(Serialize)]
pub struct Imported {
    policy: PathBuf,
    #[serde(flatten)]
    cost: Cost,
    #[serde(skip)]
    chip: &'static Chip,
    gate: Verdict,
    report: serde_json::Value,
}

impl Arguments {
    /// Fails on flags that would do nothing, as there is no environment.
    fn check_flags_apply(&self) -> Result<()> {
        // A file that is refused for what it is gets that message first.
        let loads_module = || Format::of(&self.file).ok().is_none_or(|format| format == Format::TorchScript);
        let of_setup =
            self.setup.names().filter(|&name| name != "period" && !(name == "python" && loads_module()));
        let of_gate = self.gate.names().filter(|name| ["max-loss", "gate-steps"].contains(name));
        let idle: Vec<_> = of_setup.chain(of_gate).map(|name| format!("--{name}")).collect();
        ensure!(
            self.env.is_some() || idle.is_empty(),
            "without an environment, {} cannot apply: pass --env, or leave that out",
            idle.join(" and ")
        );
        Ok(())
    }

    fn options(&self) -> Result<ImportOptions<'_>> {
        self.gate.validate()?;
        self.check_flags_apply()?;
        ensure!(
            self.fraction_bits.len() <= 2,
            "--fraction-bits takes one number for the observations, and one for the actions"
        );
        let mut options = ImportOptions::default();
        options.env = self.env.as_deref().map(Into::into);
        options.env_options = self.setup.options();
        options.calibration = self.calibration.as_deref().map(Rows::Csv);
        options.input_ranges = self.input_range.as_deref().map(Rows::Csv);
        options.fraction_bits = [0, 1].map(|side| self.fraction_bits.get(side).copied());
        options.read = self.source.options()?;
        options.weights = self.gate.weights;
        options.max_loss = self.gate.max_loss;
        options.steps = self.gate.gate_steps;
        options.force = self.gate.force;
        options.budget = self.gate.budget();
        options.observer = &PrintMessages;
        Ok(options)
    }
}

pub fn run(arguments: Arguments) -> Result<Imported> {
    let Arguments { file, out, env, calibration, input_range, source, .. } = &arguments;
    let options = arguments.options()?;
    let inputs = [calibration.as_deref(), input_range.as_deref(), source.statistics(), Some(file)];
    let output = Output::new(out, OutputKind::Policy, inputs.into_iter().flatten())?;
    let quantized = import(file, &options)?.quantized;
    let refusal =
        || format!("{} was not written (try {})", out.display(), arguments.gate.remedies(env.is_some()));
    let written = quantized.policy_file().with_context(refusal)?;
    output.write(written.bytes())?;
    let report = serde_json::from_str(&quantized.report_json())?;
    Ok(Imported {
        policy: out.clone(),
        cost: Cost::of(written),
        chip: arguments.gate.chip.0,
        gate: quantized.verdict(),
        report,
    })
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cost.lines([self.chip]))?;
        writeln!(f, "policy       {}", self.policy.display())
    }
}
