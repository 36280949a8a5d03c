//! Describes a policy file: its interface, its layers and its cost.

use std::fmt;

use policy_runtime::internal::{Field, HANDLE_BYTES, VERSION};
use serde::Serialize;

use crate::chip::CHIPS;
use crate::cost::Cost;
use crate::error::Result;
use crate::fields::accepted_ranges;
use crate::file::PolicyFile;

/// The text lists at most this many fields.
const MAX_LISTED: usize = 512;

/// What a policy file holds. It displays as `policy inspect` prints it, and serializes as that does with `--json`.
#[derive(Serialize, Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The version of the file format.
    pub format_version: u32,
    /// The id of the policy's environment, which is empty if it has none.
    pub env: String,
    /// How that environment was set up, as a JSON object.
    pub env_setup: serde_json::Value,
    /// The control period, if it is known.
    pub period_seconds: Option<f64>,
    /// The hash of the interface, in hexadecimal. A device takes an update only if this is the same.
    pub fingerprint: String,
    /// The checksum of the file, in hexadecimal.
    pub crc: String,
    /// The memory and the time that the policy takes on a chip.
    #[serde(flatten)]
    pub cost: Cost,
    /// The number of values in an observation.
    pub inputs: usize,
    /// The number of values in an action.
    pub outputs: usize,
    /// The working memory that firmware declares.
    pub scratch_bytes: usize,
    /// The RAM that the loaded policy takes in Rust.
    pub rust_ram_bytes: usize,
    /// The memory that C gives to `policy_load`.
    pub c_memory_bytes: usize,
    /// The planes, rows, columns and channels of an observation that is an image.
    #[serde(rename = "picture")]
    pub image: Option<[u32; 4]>,
    /// The fields of an observation, in order.
    pub observations: Vec<FieldSummary>,
    /// The fields of an action, in order.
    pub actions: Vec<FieldSummary>,
    /// The layers, in the order in which they run.
    pub layers: Vec<LayerSummary>,
}

/// One field of an observation or an action, in an [`Inspection`].
#[derive(Serialize, Clone, Debug)]
#[non_exhaustive]
pub struct FieldSummary {
    /// The name that firmware and CSV files know it by.
    pub name: String,
    /// The field's unit, which may be empty.
    pub unit: String,
    /// How many values it has. That is 1 unless it is an array.
    pub count: u32,
    /// The fraction bits of its fixed-point values.
    pub fraction_bits: u8,
    /// How many choices it has, if it is discrete.
    pub choices: Option<u32>,
    /// The least value that the policy accepts or gives. An observation below it is clamped.
    pub low: f32,
    /// The greatest value that the policy accepts or gives. JSON has no infinity, so a missing bound is null there.
    pub high: f32,
    /// The bounds that the environment declares.
    pub space: [f32; 2],
}

/// One layer, in an [`Inspection`].
#[derive(Serialize, Clone, Debug)]
#[non_exhaustive]
pub struct LayerSummary {
    /// The layer's kind, as the file format names it.
    pub kind: String,
    /// The number of values that the layer reads.
    pub inputs: u32,
    /// The number of values that the layer writes.
    pub outputs: u32,
    /// Whether the layer ends with a ReLU.
    pub relu: bool,
    /// The size of its parameters.
    pub bytes: u32,
}

/// Describes a policy file, as `policy inspect` does.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/LunarLander-v2.policy");
/// let file = policy_toolchain::PolicyFile::read(path)?;
/// let inspection = policy_toolchain::inspect(&file)?;
/// assert_eq!(inspection.observations[0].name, "x");
/// assert!(inspection.cost.flash_bytes < 16 * 1024);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn inspect(file: &PolicyFile) -> Result<Inspection> {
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
    Ok(Inspection {
        format_version: VERSION,
        env: file.spec().id,
        env_setup: serde_json::to_value(file.setup()?).expect("a setup holds only numbers and text"),
        period_seconds: Some(model.interface.period().as_secs_f64()).filter(|seconds| *seconds > 0.0),
        fingerprint: format!("{:08x}", model.interface.fingerprint()),
        crc: format!("{:08x}", model.crc),
        cost: Cost::of(file),
        inputs: model.inputs(),
        outputs: model.outputs(),
        scratch_bytes: file.scratch_bytes(),
        rust_ram_bytes: file.scratch_bytes() + HANDLE_BYTES,
        c_memory_bytes: file.c_memory_bytes(),
        image: model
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

impl fmt::Display for Inspection {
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
        if let Some([planes, height, width, channels]) = self.image {
            writeln!(
                f,
                "picture      [{planes}][{height}][{width}][{channels}], by plane, row, column and channel"
            )?;
        }
        for (title, fields) in [("observations", &self.observations), ("actions", &self.actions)] {
            writeln!(f, "\n{title}")?;
            fields.iter().take(MAX_LISTED).try_for_each(|field| writeln!(f, "  {field}"))?;
            if let more @ 1.. = fields.len().saturating_sub(MAX_LISTED) {
                writeln!(f, "  and {more} more, which --json lists")?;
            }
        }
        writeln!(f, "\nlayers")?;
        // A grid has an argmax for each action of each cell.
        for run in
            self.layers.chunk_by(|a, b| a.kind == "argmax" && b.kind == "argmax" && self.outputs > MAX_LISTED)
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
