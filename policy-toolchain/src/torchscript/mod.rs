//! Reads a TorchScript module, by having the user's own PyTorch turn it into ONNX.
//!
//! Loading such a file can run any code, so only an interpreter that the user has named for it does.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::file::read_limited;
use crate::foreign::MAX_FILE_BYTES;
use crate::onnx::Model;

const CONVERTER: &str = include_str!("convert.py");
/// The error allowed between the module and its export, as a share of the largest output.
const TOLERANCE: f32 = 1e-3;

/// What the converter says besides the graph.
#[derive(Deserialize)]
struct Conversion {
    /// The name and the shape of each of the graph's inputs.
    inputs: Vec<(String, Vec<usize>)>,
    /// The value that each tensor which the module changes has at the start of an episode, by the name of its input.
    initial: Vec<(String, Vec<f32>)>,
    /// All the inputs and all the outputs of some calls of the module itself. It has none if it samples.
    calls: Vec<[Vec<f32>; 2]>,
    notes: Vec<String>,
}

/// Returns the module as an ONNX model, with the notes on how it was read. It takes inputs of these `shapes`. Without those
/// they are searched for, starting from a row of `width` values.
pub(crate) fn convert(
    path: &Path,
    python: Option<&Path>,
    shapes: &[Vec<usize>],
    width: Option<usize>,
) -> Result<(Model, Vec<String>)> {
    ensure!(path.metadata()?.len() <= MAX_FILE_BYTES, "it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
    let python = python.context(
        "it is a TorchScript module, and loading one can run any code. If you trust it, pass --python with an interpreter that has torch and onnx",
    )?;
    let folder = tempfile::tempdir()?;
    let script = folder.path().join("convert.py");
    std::fs::write(&script, CONVERTER)?;
    let request = serde_json::json!({"shapes": shapes, "width": width}).to_string();
    let arguments: [OsString; 4] = [script.into(), path.into(), folder.path().into(), request.into()];
    let ran = Command::new(python).args(arguments).stdin(Stdio::null()).output();
    let ran = ran.with_context(|| format!("cannot run {}", python.display()))?;
    if !ran.status.success() {
        // A crash leaves no reason of the converter's own.
        let reason = std::fs::read_to_string(folder.path().join("refusal.txt")).unwrap_or_else(|_| {
            format!(
                "{} failed ({}): {}",
                python.display(),
                ran.status,
                String::from_utf8_lossy(&ran.stderr).lines().last().unwrap_or_default()
            )
        });
        bail!("{}", reason.replace(char::is_control, " "));
    }
    let described = std::fs::read(folder.path().join("conversion.json"))
        .with_context(|| format!("{} did not convert it", python.display()))?;
    let Conversion { inputs, initial, calls, notes } = serde_json::from_slice(&described)?;
    let mut model = Model::decode(&read_limited(&folder.path().join("model.onnx"), MAX_FILE_BYTES)?)?;
    if !calls.is_empty() {
        let exported = model
            .runnable(inputs.iter().map(|(_, shape)| shape.clone()).collect())
            .context("cannot run what PyTorch exported")?;
        for [given, expected] in calls {
            let found = exported.run(&given)?.concat();
            let largest = expected.iter().fold(1.0, |largest: f32, value| largest.max(value.abs()));
            ensure!(
                found.len() == expected.len()
                    && found
                        .iter()
                        .zip(&expected)
                        .all(|(found, expected)| (found - expected).abs() <= TOLERANCE * largest),
                "what PyTorch exported does not compute what the module does"
            );
        }
    }
    for ((name, shape), (_, values)) in
        inputs.iter().filter_map(|input| Some((input, initial.iter().find(|(name, _)| *name == input.0)?)))
    {
        model.add_state(name, &format!("{}_out", name.strip_suffix("_in").unwrap_or(name)), shape, values);
    }
    Ok((model, notes))
}
