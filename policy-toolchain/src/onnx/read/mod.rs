//! Reads the network that leads from an ONNX graph's inputs to its action.
//!
//! tract works out whatever does not depend on the inputs' values, and where each value goes when a
//! tensor is reshaped, split or joined. The values themselves are followed as formulas, and those of a picture as
//! whole layers.

mod constants;
mod curves;
mod cut;
mod formulas;
mod lower;
mod operators;
mod outputs;
mod pictures;
mod recurrent;
mod spelling;
mod tensors;
mod trunk;
mod windows;

use std::path::Path;

use anyhow::{Result, anyhow};
use prost::Message;
use tract_onnx::pb::ModelProto;

use super::run::{OnnxModel, parser};
use crate::file::read_limited;
use crate::import::{LARGEST_FILE, Source};
use cut::Cut;

pub(crate) fn read(path: &Path, output: Option<&str>) -> Result<Source> {
    let not_onnx = || anyhow!("it is not an ONNX file or a Stable-Baselines3 .zip, or it is cut short");
    let mut model = ModelProto::decode(&read_limited(path, LARGEST_FILE)?[..]).map_err(|_| not_onnx())?;
    let graph = model.graph.take().filter(|_| !model.opset_import.is_empty()).ok_or_else(not_onnx)?;
    let (output, mut notes) = (outputs::choose(&graph, output)?, Vec::new());
    if graph.output.len() > 1 {
        notes.push(format!("note: taking the output `{}`", output.escape_debug()));
    }

    // Large weights may be in a file beside the graph.
    let folder = path.parent().and_then(Path::to_str);
    let cut = Cut::new(graph, &output, &mut notes)?;
    let network = lower::lower(&cut, &model, folder)?;
    let shapes = cut.inputs.into_iter().map(|input| input.shape).collect();
    let is_folded = model.producer_name == super::export::PRODUCER;
    let parsed = parser().parse(&ModelProto { graph: Some(cut.graph), ..model }, folder)?.model;
    Ok(Source {
        network,
        reference: Some(OnnxModel::new(parsed, shapes)?),
        is_folded,
        notes,
        ..Source::default()
    })
}
