use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::{
    Chip, Cost, EnvFlags, GateFlags, Given, NetworkNeeds, Normalize, Output, OutputKind, Progress, Recording,
    States, read_ranges,
};
use policy_toolchain::{QuantizeOptions, Verdict, quantize};
use serde::Serialize;
use simulator::internal::{EnvFactory, Task};

use crate::source::SourceFlags;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("states").required(true).multiple(true))]
pub struct Arguments {
    /// An ONNX file, or a .zip that Stable-Baselines3 saved
    file: PathBuf,
    /// The .policy file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Calibrate on this environment, take its fields and its wrappers, and check the return there
    #[arg(long, value_name = "ID", group = "states")]
    env: Option<String>,
    /// Calibrate on these observations, one in each row. Without --env, a header names the fields
    #[arg(long, value_name = "CSV", group = "states")]
    calibration: Option<PathBuf>,
    /// Rows of NAME,LOW,HIGH: the range beyond which an input saturates
    #[arg(long, value_name = "CSV")]
    input_range: Option<PathBuf>,
    /// The fixed-point scale of every observation, and then of every action [default: 16, or what a field needs]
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
        let of_setup = self.setup.names().filter(|name| *name != "period");
        let of_gate = self.gate.names().filter(|name| ["max-loss", "gate-steps"].contains(name));
        let idle: Vec<_> = of_setup.chain(of_gate).map(|name| format!("--{name}")).collect();
        ensure!(
            self.env.is_some() || idle.is_empty(),
            "without an environment, {} cannot apply: pass --env, or leave that out",
            idle.join(" and ")
        );
        Ok(())
    }
}

pub fn run(arguments: Arguments) -> Result<Imported> {
    let Arguments { file, out, env, calibration, input_range, source, .. } = &arguments;
    arguments.gate.validate()?;
    arguments.check_flags_apply()?;
    ensure!(
        arguments.fraction_bits.len() <= 2,
        "--fraction-bits takes one number for the observations, and one for the actions"
    );
    let inputs = [calibration.as_deref(), input_range.as_deref(), source.statistics(), Some(file)];
    let output = Output::new(out, OutputKind::Policy, inputs.into_iter().flatten())?;
    let failure = || format!("cannot import {}", file.display());
    let import = source.read(file).with_context(failure)?;

    let recording = calibration.as_deref().map(Recording::read).transpose()?;
    let needs = NetworkNeeds { inputs: import.inputs(), ignores_action_start: import.ignores_action_start() };
    let open = |id: &str| {
        arguments.setup.options().open_for_network(id.into(), needs, &policy_toolchain::PrintMessages)
    };
    let task = env.as_deref().map(open).transpose()?;
    let policy = match (&task, &recording) {
        (Some(task), _) => import.for_task(task),
        (None, Some(recording)) => import.for_recording(
            recording,
            [0, 1].map(|side| arguments.fraction_bits.get(side).copied()),
            arguments.setup.period()?.unwrap_or_default(),
        ),
        (None, None) => unreachable!("clap requires one of them"),
    };
    let policy = policy.with_context(failure)?;
    let fields = &policy.interface().observations;
    let observations = recording.map(|recording| recording.observations(fields)).transpose()?;
    let ranges =
        input_range.as_deref().map(|path| read_ranges(path, fields)).transpose()?.unwrap_or_default();
    match &task {
        Some(task) => source.check_return(&import, &policy, task, arguments.gate.force),
        None => import.check_recording(observations.as_deref().unwrap_or_default()),
    }
    .with_context(failure)?;
    let make = task.as_ref().map(|task| || Task::make(task));
    let factory = make.as_ref().map(|make| make as &EnvFactory);
    let mut options = QuantizeOptions::from(States {
        env: factory,
        observations: observations.as_deref(),
        ranges: &ranges,
    });
    arguments.gate.apply(&mut options);
    let progress = Progress::new(&policy_toolchain::PrintMessages);
    options.progress = Some(&progress);
    let quantized = quantize(&policy, &options).with_context(failure)?;
    eprintln!("{quantized}");
    ensure!(
        !(quantized.is_no_better_than_random() && import.may_lack_normalizer()),
        "{}: the agent's normaliser seems to be missing, as it is no better than random play: pass --normalize with the \
         file that VecNormalize.save wrote, or --normalize none if its observations were not normalised",
        failure()
    );
    if quantized.is_no_better_than_random()
        && import.lacks_normalizer()
        && source.normalize() == Normalize::Unstated
    {
        eprintln!(
            "warning: if the agent learned on normalised observations, its normaliser is missing: pass --normalize"
        );
    }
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
