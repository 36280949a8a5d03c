use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use policy_runtime::internal::{Field, HANDLE_BYTES, VERSION};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{CHIPS, Cost, accepted_ranges};
use serde::Serialize;

const LONGEST_LIST: usize = 512;

#[derive(clap::Args)]
pub struct Arguments {
    /// The .policy file
    file: PathBuf,
}

#[derive(Serialize)]
pub struct Contents {
    format_version: u32,
    env: String,
    env_setup: serde_json::Value,
    period_seconds: Option<f64>,
    fingerprint: String,
    crc: String,
    #[serde(flatten)]
    cost: Cost,
    inputs: usize,
    outputs: usize,
    scratch_bytes: usize,
    rust_ram_bytes: usize,
    c_memory_bytes: usize,
    /// The planes, rows, columns and channels of an observation that is a picture.
    picture: Option<[u32; 4]>,
    observations: Vec<FieldSummary>,
    actions: Vec<FieldSummary>,
    layers: Vec<LayerSummary>,
}

#[derive(Serialize)]
struct FieldSummary {
    name: String,
    unit: String,
    count: u32,
    fraction_bits: u8,
    choices: Option<u32>,
    /// An observation is clamped to this range. JSON has no infinity, so an action's missing bound is null.
    low: f32,
    high: f32,
    /// These are the bounds that the environment declares.
    space: [f32; 2],
}

#[derive(Serialize)]
struct LayerSummary {
    kind: String,
    inputs: u32,
    outputs: u32,
    relu: bool,
    bytes: u32,
}

pub fn run(arguments: Arguments) -> Result<Contents> {
    let file = PolicyFile::read(&arguments.file)?;
    let model = file.model();
    let summary =
        |Field { name, unit, count, fraction_bits, choices, low, high }, range: [f32; 2]| FieldSummary {
            name: name.into(),
            unit: unit.into(),
            count,
            fraction_bits,
            choices: (choices > 0).then_some(choices),
            low: range[0],
            high: range[1],
            space: [low, high],
        };
    let layers = model.layers().iter().map(|layer| {
        let kind = layer.kind().to_string();
        let relu =
            (kind.starts_with("dense") || kind.contains("conv") || kind == "copy") && layer.option == 1;
        LayerSummary { kind, inputs: layer.inputs, outputs: layer.outputs, relu, bytes: 4 * layer.words }
    });
    Ok(Contents {
        format_version: VERSION,
        env: file.spec().id,
        env_setup: serde_json::to_value(file.setup()?)?,
        period_seconds: Some(model.interface.period().as_secs_f64()).filter(|seconds| *seconds > 0.0),
        fingerprint: format!("{:08x}", model.interface.fingerprint()),
        crc: format!("{:08x}", model.crc),
        cost: Cost::of(&file),
        inputs: model.inputs(),
        outputs: model.outputs(),
        scratch_bytes: file.scratch_bytes(),
        rust_ram_bytes: file.scratch_bytes() + HANDLE_BYTES,
        c_memory_bytes: file.c_memory_bytes(),
        picture: model
            .pixel_format()
            .map(|format| [format.planes, format.height, format.width, format.channels]),
        observations: model
            .interface
            .observations()
            .zip(accepted_ranges(&model))
            .map(|(field, range)| summary(field, range))
            .collect(),
        actions: model.interface.actions().map(|field| summary(field, [field.low, field.high])).collect(),
        layers: layers.collect(),
    })
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "environment  {}", if self.env.is_empty() { "none" } else { &self.env }.escape_debug())?;
        for (key, value) in self.env_setup.as_object().into_iter().flatten() {
            writeln!(f, "             {key} = {value}")?;
        }
        match self.period_seconds {
            Some(seconds) => writeln!(f, "period       {seconds} s")?,
            None => writeln!(f, "period       unknown")?,
        }
        writeln!(f, "fingerprint  {}", self.fingerprint)?;
        writeln!(f, "crc          {}", self.crc)?;
        writeln!(f, "format       version {}", self.format_version)?;
        f.write_str(&self.cost.lines(CHIPS))?;
        let Self { inputs, outputs, scratch_bytes, rust_ram_bytes, c_memory_bytes, cost, .. } = self;
        writeln!(
            f,
            "declare as   Policy<{inputs}, {outputs}, {scratch_bytes}> in Rust, which takes {rust_ram_bytes} bytes"
        )?;
        writeln!(
            f,
            "             a policy_t and {c_memory_bytes} bytes of memory in C, which take {}",
            cost.ram_bytes
        )?;
        if let Some([planes, height, width, channels]) = self.picture {
            writeln!(
                f,
                "picture      [{planes}][{height}][{width}][{channels}], by plane, row, column and channel"
            )?;
        }
        for (title, fields) in [("observations", &self.observations), ("actions", &self.actions)] {
            writeln!(f, "\n{title}")?;
            fields.iter().take(LONGEST_LIST).try_for_each(|field| writeln!(f, "  {field}"))?;
            if let more @ 1.. = fields.len().saturating_sub(LONGEST_LIST) {
                writeln!(f, "  and {more} more, which --json lists")?;
            }
        }
        writeln!(f, "\nlayers")?;
        // A grid has an argmax for each action of each cell.
        for run in self
            .layers
            .chunk_by(|a, b| a.kind == "argmax" && b.kind == "argmax" && self.outputs > LONGEST_LIST)
        {
            let total = |part: fn(&LayerSummary) -> u32| run.iter().map(part).map(u64::from).sum::<u64>();
            let [inputs, outputs, bytes] =
                [total(|layer| layer.inputs), total(|layer| layer.outputs), total(|layer| layer.bytes)];
            let LayerSummary { kind, relu, .. } = &run[0];
            writeln!(
                f,
                "  {kind:8}{:5}{inputs:5} -> {outputs:<5}{bytes:8} bytes",
                if *relu { "relu" } else { "" }
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for FieldSummary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, unit, count, fraction_bits, choices, low, high, .. } = self;
        let name =
            name.escape_debug().to_string() + &if *count == 1 { String::new() } else { format!("[{count}]") };
        match choices {
            Some(choices) => write!(f, "{name:20} one of {choices}"),
            None => {
                let unit = if unit.is_empty() {
                    String::new()
                } else {
                    format!(", in units of {}", unit.escape_debug())
                };
                write!(f, "{name:20} Q{}.{fraction_bits}, {low} to {high}{unit}", 32 - fraction_bits)
            }
        }
    }
}
