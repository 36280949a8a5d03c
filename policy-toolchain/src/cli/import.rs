//! `policy import`.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::internal::{Chip, EnvFlags, Format, GateFlags, Given, Keyword, Output, OutputKind, from_keywords};
use crate::{Cost, Environment, ImportOptions, PrintMessages, Rows, Verdict, import};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::source::SourceFlags;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An ONNX, TorchScript or TFLite file, or a .zip that Stable-Baselines3 saved
    file: PathBuf,
    /// The .policy file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    flags: ImportFlags,
}

/// The flags of `policy import`, but for its input and its output.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ImportFlags {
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
pub(super) struct Imported {
    policy: PathBuf,
    #[serde(flatten)]
    cost: Cost,
    #[serde(skip)]
    chip: &'static Chip,
    gate: Verdict,
    report: serde_json::Value,
    report_html: Option<PathBuf>,
}

impl ImportFlags {
    /// Reads the flags, with the checks and the messages of the command line.
    pub fn from_keywords(keywords: &[Keyword]) -> crate::Result<Self> {
        Ok(from_keywords(keywords)?)
    }

    /// Returns the options that the flags stand for, to import `file` with. An `env` takes the place of the flag's.
    pub fn options<'a>(
        &'a self,
        file: &Path,
        env: Option<Environment<'a>>,
    ) -> crate::Result<ImportOptions<'a>> {
        let env = env.or(self.env.as_deref().map(Into::into));
        self.check(file, env.is_some())?;
        Ok(ImportOptions {
            env,
            env_options: self.setup.options(),
            calibration: self.calibration.as_deref().map(Rows::Csv),
            input_ranges: self.input_range.as_deref().map(Rows::Csv),
            fraction_bits: [0, 1].map(|side| self.fraction_bits.get(side).copied()),
            read: self.source.options()?,
            weights: self.gate.weights,
            max_loss: self.gate.max_loss,
            steps: self.gate.gate_steps,
            force: self.gate.force,
            budget: self.gate.budget(),
            ..ImportOptions::default()
        })
    }

    /// Returns the flags to try after the gate has refused a policy.
    pub fn remedies(&self, has_env: bool) -> String {
        self.gate.remedies(has_env)
    }

    /// Fails on flags that do not go together, or that would do nothing.
    fn check(&self, file: &Path, has_env: bool) -> Result<()> {
        self.gate.validate()?;
        // A file that is refused for what it is gets that message first.
        let loads_module = || Format::of(file).ok().is_none_or(|format| format == Format::TorchScript);
        let of_setup =
            self.setup.names().filter(|&name| name != "period" && !(name == "python" && loads_module()));
        let of_gate = self.gate.names().filter(|name| ["max-loss", "gate-steps"].contains(name));
        let idle: Vec<_> = of_setup.chain(of_gate).map(|name| format!("--{name}")).collect();
        ensure!(
            has_env || idle.is_empty(),
            "without an environment, {} cannot apply: pass --env, or leave that out",
            idle.join(" and ")
        );
        ensure!(
            self.fraction_bits.len() <= 2,
            "--fraction-bits takes one number for the observations, and one for the actions"
        );
        Ok(())
    }
}

pub(super) fn run(Arguments { file, out, flags }: Arguments) -> Result<Imported> {
    let ImportFlags { env, calibration, input_range, source, gate, .. } = &flags;
    let options = ImportOptions { observer: &PrintMessages, ..flags.options(&file, None)? };
    let inputs = [calibration.as_deref(), input_range.as_deref(), source.statistics(), Some(&file)];
    let output = Output::new(&out, OutputKind::Policy, inputs.into_iter().flatten())?;
    let crate::Imported { quantized, report: page, .. } = import(&file, &options)?;
    // A device or a pipe has no folder to put a page in.
    let is_file = out.metadata().ok().is_none_or(|found| found.is_file()) && !output.is_standard_output();
    let write_page = || is_file.then(|| options.observer.warn_on(page.write_beside(&out))).flatten();
    if quantized.policy_file().is_err()
        && let Some(path) = write_page()
    {
        options.observer.status(format!("report       {}", path.display()));
    }
    let refusal = || format!("{} was not written (try {})", out.display(), gate.remedies(env.is_some()));
    let written = quantized.policy_file().with_context(refusal)?;
    output.write(written.bytes())?;
    let report = serde_json::from_str(&quantized.report_json())?;
    Ok(Imported {
        policy: out.clone(),
        cost: Cost::of(written),
        chip: gate.chip.0,
        gate: quantized.verdict(),
        report,
        report_html: write_page(),
    })
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cost.lines([self.chip]))?;
        writeln!(f, "policy       {}", self.policy.display())?;
        if let Some(path) = &self.report_html {
            writeln!(f, "report       {}", path.display())?;
        }
        Ok(())
    }
}
