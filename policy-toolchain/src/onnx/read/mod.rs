//! Reads the network that leads from an ONNX graph's inputs to its action.
//!
//! tract works out whatever does not depend on the inputs' values, and where each value goes when a tensor is reshaped, split
//! or joined. The values themselves are followed as [`elements`], from one of the [`blocks`] that become layers to the next.

mod arithmetic;
mod blocks;
mod constants;
mod curves;
mod decomposed;
mod elements;
mod emit;
mod head;
mod indices;
mod linear;
mod lower;
mod network;
mod normalization;
mod operators;
mod outputs;
mod quantized;
mod reader;
mod recurrent;
mod resets;
mod sampling;
mod states;
mod subgraph;
mod verify;
mod windows;
mod wires;

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::ModelProto;

use super::Model;
use super::run::OnnxModel;
use crate::foreign::Network;
use crate::graph::Head;
use crate::operators::Dense;
use network::Reading;
pub(crate) use quantized::NOTE as QUANTIZED_NOTE;

pub(crate) use subgraph::Input;
use subgraph::Subgraph;

/// Exporters add a penalty far past this to a logit that a mask forbids.
const MAX_LOGIT: f32 = 1e5;

/// What an ONNX graph holds.
pub(crate) struct Graph {
    pub network: Network,
    /// The inputs that make an observation.
    pub inputs: Vec<Input>,
    /// Whether this toolchain exported it, and so has folded its environment's wrappers in already.
    pub is_folded: bool,
    /// What the user should know of how it was read.
    pub notes: Vec<String>,
}

/// What the user has said of a graph.
#[derive(Clone, Copy)]
pub(crate) struct Choices<'a> {
    pub output: Option<&'a str>,
    pub head: Option<Head>,
    /// The input and the output of each state.
    pub states: Option<&'a [(String, String)]>,
}

/// Reads the network that computes the chosen output, or else the deterministic action. Large weights may be in `folder`.
pub(crate) fn read(
    Model { proto: mut model, states: known }: Model,
    folder: Option<&str>,
    choices: Choices,
) -> Result<Graph> {
    let mut graph = model.graph.take().context("it holds no graph")?;
    let mut notes = Vec::new();
    if quantized::dequantize(&mut graph)? {
        notes.push(QUANTIZED_NOTE.into());
    }
    let pairs = states::find(&graph, &known, choices.states)?;
    let outputs = outputs::choose(&graph, choices.output, &pairs)?;
    let named = outputs
        .iter()
        .map(|output| format!("`{}`", output.escape_debug()))
        .collect::<Vec<_>>()
        .join(", then ");
    if graph.output.len() > 1 {
        notes.push(format!("taking the output {named}"));
    }
    let squashes_samples = sampling::squashes_samples(&graph);
    let sampled = sampling::remove(
        &mut graph,
        &[outputs.clone(), pairs.iter().map(|pair| pair.output.clone()).collect()].concat(),
    );
    let is_sampled = sampled.is_some();
    notes.extend(sampled);
    let is_folded = model.producer_name == super::export::PRODUCER;
    let mut subgraph = Subgraph::new(graph, &outputs, &pairs, is_folded, &mut notes)?;
    let reading = network::read(&subgraph, &model, folder)?;
    let network = &reading.network;
    ensure!(
        !(squashes_samples && !is_sampled && network.is_bare() && choices.head.is_none()),
        "the graph takes the tanh of its sampled action, and {named} comes before that: pass --head tanh, \
         or --head clip if the action has no tanh"
    );
    if let (Some(mask), Some(last)) =
        (subgraph.masks.first(), network.graph.nodes()[network.graph.output()].downcast::<Dense>())
    {
        ensure!(
            last.bias.iter().all(|bias| bias.abs() < MAX_LOGIT),
            "ones in its input `{}` forbid choices instead of allowing them: export the graph without its mask",
            mask.escape_debug()
        );
    }
    let is_observed = |(index, _): &(usize, &Input)| reading.resets.iter().all(|reset| reset.index != *index);
    let inputs: Vec<Input> =
        subgraph.inputs.iter().enumerate().filter(is_observed).map(|(_, input)| input.clone()).collect();
    notes.extend(describe(&subgraph, &reading, &inputs));

    let all_inputs = subgraph.inputs.iter().chain(subgraph.states.iter().map(|state| &state.input));
    let shapes = all_inputs.map(|input| input.shape.clone()).collect();
    let model = ModelProto { graph: Some(std::mem::take(&mut subgraph.graph)), ..model };
    let reference = OnnxModel::reference(model, folder, shapes)?;
    verify::verify(&reading, &subgraph, &reference)?;
    Ok(Graph { network: reading.network, inputs, is_folded, notes })
}

/// Returns the notes on what became of the graph's inputs.
fn describe(subgraph: &Subgraph, reading: &Reading, observed: &[Input]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut initial = &reading.initial[..];
    for state in &subgraph.states {
        let is_zero =
            initial.split_off(..state.input.size()).unwrap_or_default().iter().all(|&value| value == 0.0);
        notes.push(format!(
            "dropping the input `{}`, as the runtime takes over the state, which comes back from `{}` and starts each episode as {}",
            state.input.name.escape_debug(),
            state.next.escape_debug(),
            if is_zero { "zeros" } else { "the graph's own values" }
        ));
    }
    for reset in &reading.resets {
        let name = subgraph.inputs[reset.index].name.escape_debug();
        notes.push(format!(
            "dropping the input `{name}`, which marks the start of an episode: reset the policy there"
        ));
    }
    if observed.len() > 1 {
        let each = observed.iter().map(|input| format!("`{}` {:?}", input.name.escape_debug(), input.shape));
        notes.push(format!("the observation is {}", each.collect::<Vec<_>>().join(", then ")));
    }
    notes
}
