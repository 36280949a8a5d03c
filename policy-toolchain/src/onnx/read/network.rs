//! Reads a whole subgraph as a network.

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::ModelProto;

use super::blocks::{Blocks, Kind, Retry, Shortcuts};
use super::elements::{Element, Values, check_size};
use super::emit::{KeptState, emit};
use super::operators;
use super::reader::Reader;
use super::resets::Reset;
use super::subgraph::Subgraph;
use crate::foreign::Network;
use crate::tensor::Shape;

/// Reading recurses once for each node on a path, and takes at most this much stack for each.
const STACK_BYTES_PER_NODE: usize = 32 << 10;
/// Any thread has the stack to read a graph of this many nodes.
const MAX_SHALLOW_NODES: usize = 32;

/// A network, and how to give the graph what it gets.
pub(super) struct Reading {
    pub network: Network,
    pub resets: Vec<Reset>,
    /// What the states are to be given at the start of an episode, one after the other.
    pub initial: Vec<f32>,
}

/// Reads the network that the subgraph computes. `empty` has the model's operator sets, and `folder` any external weights.
pub(super) fn read(subgraph: &Subgraph, empty: &ModelProto, folder: Option<&str>) -> Result<Reading> {
    let nodes = subgraph.graph.node.len();
    if nodes <= MAX_SHALLOW_NODES {
        return retrying(subgraph, empty, folder);
    }
    std::thread::scope(|scope| {
        let builder =
            std::thread::Builder::new().stack_size((nodes + MAX_SHALLOW_NODES) * STACK_BYTES_PER_NODE);
        let reading = builder.spawn_scoped(scope, || retrying(subgraph, empty, folder))?;
        reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn retrying(subgraph: &Subgraph, empty: &ModelProto, folder: Option<&str>) -> Result<Reading> {
    let mut shortcuts = Shortcuts { clips_inputs: true, fuses_cells: true };
    loop {
        let mut reader = Reader::new(subgraph, empty, folder, shortcuts)?;
        let result = reader.network();
        match result.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(Retry::WithoutClips) if shortcuts.clips_inputs => shortcuts.clips_inputs = false,
            Some(Retry::WithoutFusedCells) if shortcuts.fuses_cells => shortcuts.fuses_cells = false,
            _ => {
                return result.with_context(|| {
                    reader
                        .failed_node
                        .map_or("in the graph".into(), |node| format!("at {}", operators::named(node)))
                });
            }
        }
    }
}

impl<'a> Reader<'a> {
    fn network(&mut self) -> Result<Reading> {
        let subgraph = self.subgraph;
        let inputs = || subgraph.inputs.iter();
        // Finding the resets needs only the shapes, which any elements have.
        self.start(inputs().map(|input| (input.name.as_str(), &input.shape[..])).collect())?;
        let resets = self.find_resets()?;
        let observed = inputs()
            .filter(|input| self.is_live(&input.name))
            .map(|input| (input.name.as_str(), &input.shape[..]));
        let before = self.start(observed.collect())?;

        let mut actions = Vec::new();
        for output in &subgraph.graph.output[..subgraph.actions] {
            actions.extend(self.lowered(&output.name)?.elements.iter());
        }
        let mut nexts = Vec::new();
        for state in &subgraph.states {
            let next = self.lowered(&state.next)?.elements;
            let (input, output) = (state.input.name.escape_debug(), state.next.escape_debug());
            ensure!(
                next.len() == state.input.size(),
                "the state `{input}` has {} values, and `{output}` has {}",
                state.input.size(),
                next.len()
            );
            nexts.push(next);
        }
        let (output, ending) = self.blocks.head(&actions)?;
        let mut states = Vec::new();
        for ((before, next), initial) in before.iter().zip(nexts).zip(self.initial.clone()) {
            let is_fused = before.iter().any(|element| self.fused.contains_key(&element.unit));
            let is_handed_on = before
                .iter()
                .zip(next.iter())
                .all(|(before, next)| self.fused.get(&before.unit) == Some(next));
            ensure!(is_handed_on || !is_fused, Retry::WithoutFusedCells);
            let next =
                (!is_fused).then(|| self.blocks.operand(&next, Shape::vector(next.len()))).transpose()?;
            states.push(KeptState { initial, next: next.map(|next| next.units) });
        }
        let (mut graph, mut normalizer) = emit(&self.blocks, &output, &states)?;
        let count = graph.inputs();
        graph.split_images(&mut normalizer, |_, columns| self.reads_picture && columns.len() == count);

        Ok(Reading {
            network: Network { normalizer, graph, ending, origins: Vec::new() },
            resets,
            initial: self.initial.concat(),
        })
    }

    /// Drops all layers, and gives these inputs and the states their elements. Returns the states'.
    fn start(&mut self, inputs: Vec<(&'a str, &[usize])>) -> Result<Vec<Vec<Element>>> {
        let sizes = inputs.iter().map(|(_, shape)| check_size(shape)).collect::<Result<Vec<_>>>()?;
        self.blocks = Blocks::new(check_size(&[sizes.iter().sum()])?, self.blocks.shortcuts)?;
        self.values.clear();
        self.fused.clear();
        let mut elements = self.blocks.all[Blocks::INPUTS].units().map(Element::of);
        for ((name, shape), size) in inputs.into_iter().zip(sizes) {
            self.values.insert(name, Values::new(shape, elements.by_ref().take(size)));
        }
        let mut states = Vec::new();
        for (index, input) in self.subgraph.states.iter().map(|state| &state.input).enumerate() {
            let own = self.blocks.push(Kind::State(index), Shape::vector(check_size(&input.shape)?))?;
            self.values.insert(&input.name, Values::new(&input.shape, own.clone()));
            states.push(own);
        }
        Ok(states)
    }
}
