//! `policy bench`.

use std::fmt;
use std::hint::black_box;
use std::path::PathBuf;

use crate::internal::{Runner, nanoseconds_per_call};
use crate::{PolicyFile, Target};
use anyhow::{Result, ensure};
use policy_runtime::ActOptions;
use policy_runtime::internal::{Number, Quad, kernel_name};
use serde::ser::{Serialize, SerializeMap, Serializer};
use simulator::internal::Setup;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The .policy file
    file: PathBuf,
    #[arg(long, value_name = "TARGET", help = Target::help())]
    on: Target,
}

pub(super) struct Cost {
    kernel: String,
    unit: &'static str,
    /// There is a count for each self-test vector. This one is empty for tract, which has no fixed-point entry.
    fixed: Vec<u32>,
    float: Vec<u32>,
}

pub(super) fn run(arguments: Arguments) -> Result<Cost> {
    let file = PolicyFile::read(&arguments.file)?;
    ensure!(
        file.model().test_vectors().next().is_some(),
        "the file has no self-test vectors to measure with"
    );
    let runner = Runner::from(arguments.on);
    match runner.target {
        Target::Host | Target::Tract => on_host(&file, &runner),
        _ => on_device(&file, &runner),
    }
}

fn on_device(file: &PolicyFile, runner: &Runner) -> Result<Cost> {
    let mut device = runner.device_running(file, true)?;
    device.log()?.iter().for_each(|line| eprintln!("{}: {line}", runner.target));
    let emulated = runner.target.emulated_chip();
    let unit = match emulated {
        Some(_) => "instructions",
        None if device.status.counts_cycles => "cycles",
        None => "ticks",
    };
    let count = |ticks| emulated.map_or(ticks, |chip| chip.instructions(ticks));
    let counts = (0..file.model().test_vectors().count())
        .map(|vector| device.ticks(vector).map(|[fixed, float]| (count(fixed), count(float))));
    let (fixed, float) = counts.collect::<Result<_>>()?;
    Ok(Cost { kernel: device.status.kernel.to_string(), unit, fixed, float })
}

fn on_host(file: &PolicyFile, runner: &Runner) -> Result<Cost> {
    let model = file.model();
    let fields = file.spec().observations;
    let mut agent = runner.agent(file, &Setup::default())?;
    let is_integer = runner.target == Target::Host;
    let kernel = if is_integer { kernel_name() } else { "tract" }.into();
    let mut cost = Cost { kernel, unit: "nanoseconds", fixed: Vec::new(), float: Vec::new() };
    let mut scratch = vec![Quad::default(); model.scratch_quads()];
    let (mut fixed_action, mut action) = (vec![0; model.outputs()], vec![0.0; model.outputs()]);
    for vector in model.test_vectors() {
        let values = vector.observation.iter().zip(&fields);
        let floats: Vec<f32> =
            values.map(|(&value, field)| f32::from_fixed(value, field.fraction_bits.into())).collect();
        cost.float
            .push(nanoseconds_per_call(|| agent.act(black_box(&floats), None, &mut action))?.round() as u32);
        if is_integer {
            let act = || {
                Ok(model
                    .act(
                        black_box(vector.observation),
                        black_box(&mut fixed_action),
                        &mut scratch,
                        ActOptions::new(),
                    )
                    .map(drop)?)
            };
            cost.fixed.push(nanoseconds_per_call(act)?.round() as u32);
        }
    }
    Ok(cost)
}

fn mean(counts: &[u32]) -> u32 {
    (counts.iter().copied().map(f64::from).sum::<f64>() / counts.len() as f64).round() as u32
}

/// Each key names its unit, so that one is never taken for another.
impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kernel", &self.kernel)?;
        if let Some(worst) = self.fixed.iter().max() {
            map.serialize_entry(self.unit, &mean(&self.fixed))?;
            map.serialize_entry(&format!("max_{}", self.unit), worst)?;
        }
        map.serialize_entry(&format!("f32_{}", self.unit), &mean(&self.float))?;
        map.end()
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "kernel     {}", self.kernel)?;
        if let Some(worst) = self.fixed.iter().max() {
            writeln!(f, "act_fixed  {} {}, {worst} at most", mean(&self.fixed), self.unit)?;
        }
        writeln!(f, "act        {} {}", mean(&self.float), self.unit)
    }
}
