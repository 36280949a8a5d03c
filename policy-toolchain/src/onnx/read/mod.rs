//! Reads the network that leads from an ONNX graph's inputs to its action.
//!
//! tract works out whatever does not depend on the inputs' values, and where each value goes when a
//! tensor is reshaped, split or joined. The values themselves are followed as formulas, and those of an image as
//! whole layers.

mod constants;
mod curves;
mod decomposed;
mod formulas;
mod images;
mod indices;
mod lower;
mod operators;
mod outputs;
mod recurrent;
mod subgraph;
mod tensors;
mod trunk;
mod verify;
mod windows;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use prost::Message;
use tract_onnx::pb::ModelProto;

use super::run::{OnnxModel, catching_panics, parser};
use crate::file::read_limited;
use crate::foreign::{MAX_FILE_BYTES, Network};
use crate::graph::{Head, Layer};
use subgraph::Subgraph;

/// Exporters add a penalty far past this to a logit that a mask forbids.
const MAX_LOGIT: f32 = 1e5;

/// What an ONNX file holds.
pub(crate) struct Graph {
    pub network: Network,
    /// The shape of each input, for one observation.
    pub shapes: Vec<Vec<usize>>,
    /// Whether this toolchain exported it, and so has folded its environment's wrappers in already.
    pub is_folded: bool,
    /// What the user should know of how it was read.
    pub notes: Vec<String>,
}

/// Reads the network that computes `output`, or else the deterministic action. `head` is the one that the user chose.
pub(crate) fn read(path: &Path, output: Option<&str>, head: Option<Head>) -> Result<Graph> {
    let not_onnx = || anyhow!("it is not an ONNX file or a Stable-Baselines3 .zip, or it is cut short");
    let mut model = ModelProto::decode(&read_limited(path, MAX_FILE_BYTES)?[..]).map_err(|_| not_onnx())?;
    let graph = model.graph.take().filter(|_| !model.opset_import.is_empty()).ok_or_else(not_onnx)?;
    let output = outputs::choose(&graph, output)?;
    let mut notes = Vec::new();
    if graph.output.len() > 1 {
        notes.push(format!("taking the output `{}`", output.escape_debug()));
    }

    // Large weights may be in a file beside the graph.
    let folder = path.parent().and_then(Path::to_str);
    let squashes_samples = outputs::squashes_samples(&graph);
    let subgraph = Subgraph::new(graph, &output, &mut notes)?;
    let network = lower::lower(&subgraph, &model, folder)?;
    ensure!(
        !(squashes_samples && network.is_bare() && head.is_none()),
        "the graph takes the tanh of its sampled action, and `{}` comes before that: pass --head tanh, \
         or --head clip if the action has no tanh",
        output.escape_debug()
    );
    if let (Some(mask), Some(last)) =
        (subgraph.masks.first(), network.layers.last().and_then(Layer::weighted))
    {
        ensure!(
            last.bias.iter().all(|bias| bias.abs() < MAX_LOGIT),
            "ones in its input `{}` forbid choices instead of allowing them: export the graph without its mask",
            mask.escape_debug()
        );
    }
    let shapes: Vec<_> = subgraph.inputs.into_iter().map(|input| input.shape).collect();
    let is_folded = model.producer_name == super::export::PRODUCER;
    let model = ModelProto { graph: Some(subgraph.graph), ..model };
    let reference =
        catching_panics(|| OnnxModel::new(parser().parse(&model, folder)?.model, shapes.clone()))?;
    verify::verify(&network, &reference)?;
    Ok(Graph { network, shapes, is_folded, notes })
}
