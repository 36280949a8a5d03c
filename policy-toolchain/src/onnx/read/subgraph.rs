//! Cuts out the part of a graph that the action needs.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension::Value::DimValue;
use tract_onnx::pb::{GraphProto, TensorProto, ValueInfoProto};

use super::operators::{self, WEIGHTED};
use super::states::Pair;
use super::wires::{ancestors, declared, declared_shape, descendants, makes_any, reads_any, true_inputs};
use crate::foreign::{MAX_IMAGE_VALUES, MAX_LAYER_WIDTH};

const MAX_NODES: usize = 2000;

pub(super) struct Subgraph {
    /// The graph, with its nodes in topological order. Its inputs are `inputs` and then the states. Its outputs are the
    /// `actions` and then the states' next values.
    pub graph: GraphProto,
    pub inputs: Vec<Input>,
    pub states: Vec<State>,
    pub actions: usize,
    /// The inputs that were taken for action masks. They are now ones.
    pub masks: Vec<String>,
    /// Whether this toolchain exported it.
    pub is_own: bool,
}

#[derive(Clone)]
pub(crate) struct Input {
    pub name: String,
    /// The input's shape for one observation.
    pub shape: Vec<usize>,
}

pub(super) struct State {
    pub input: Input,
    pub next: String,
    /// The value that the graph has for the input, if it is given none.
    pub initial: Option<TensorProto>,
}

impl Input {
    pub(crate) fn size(&self) -> usize {
        self.shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size))
    }
}

impl Subgraph {
    pub(super) fn new(
        whole: GraphProto,
        actions: &[String],
        pairs: &[Pair],
        is_own: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        // A state that the action needs may itself need others.
        let mut outputs: Vec<&str> = actions.iter().map(String::as_str).collect();
        let mut kept = Vec::<&Pair>::new();
        let mut values = ancestors(&whole, outputs.clone(), true);
        while let Some(pair) =
            pairs.iter().find(|pair| values.contains(pair.input.as_str()) && !kept.contains(pair))
        {
            kept.push(pair);
            outputs.push(&pair.output);
            values = ancestors(&whole, outputs.clone(), true);
        }
        let needed = ancestors(&whole, outputs.clone(), false);
        let max_values = if operators::has_window(&whole) { MAX_IMAGE_VALUES } else { MAX_LAYER_WIDTH };
        let mut graph = GraphProto::default();
        let mut inputs = Vec::new();
        let mut masks = Vec::new();
        for input in
            true_inputs(&whole).into_iter().filter(|input| kept.iter().all(|pair| pair.input != input.name))
        {
            let name = input.name.escape_debug();
            let is_read = values.contains(input.name.as_str());
            let is_mask = is_read && is_action_mask(&whole, &input.name, &values);
            if !is_read {
                notes.push(format!("dropping the input `{name}`, on which the output does not depend"));
            } else if is_mask {
                masks.push(input.name.clone());
                notes
                    .push(format!("taking `{name}` to allow every choice; the runtime has masks of its own"));
            }
            if needed.contains(input.name.as_str()) {
                let own = sized(input, false, max_values)?;
                if is_read && !is_mask {
                    graph.input.push(input.clone());
                    inputs.push(own);
                } else {
                    graph.initializer.push(ones(input, &own.shape, own.size()));
                }
            }
        }
        ensure!(!inputs.is_empty(), "the output `{}` depends on no input", actions[0].escape_debug());
        let mut states = Vec::new();
        for Pair { input, output } in kept {
            let declared =
                whole.input.iter().find(|known| known.name == *input).context("a state has no input")?;
            let initial = whole.initializer.iter().find(|tensor| tensor.name == *input).cloned();
            graph.input.push(declared.clone());
            states.push(State { input: sized(declared, true, max_values)?, next: output.clone(), initial });
        }
        graph.node = whole.node.iter().filter(|node| makes_any(node, &needed)).cloned().collect();
        if let Some(node) = graph.node.iter().find(|node| !operators::is_known(node)) {
            let hint = if super::sampling::is_random(node) {
                ", which samples (export the deterministic action)"
            } else {
                ""
            };
            return Err(operators::unsupported().context(format!("at {}{hint}", operators::named(node))));
        }
        ensure!(
            graph.node.len() <= MAX_NODES,
            "it has {} nodes, and the limit is {MAX_NODES}",
            graph.node.len()
        );
        for node in &graph.node {
            super::indices::check_permutation(node)
                .with_context(|| format!("at {}", operators::named(node)))?;
        }
        graph.output = outputs
            .iter()
            .map(|name| ValueInfoProto { name: (*name).into(), ..Default::default() })
            .collect();
        let is_state = |name: &&str| states.iter().any(|state| state.input.name == **name);
        let needed: HashSet<String> =
            needed.into_iter().filter(|name| !is_state(name)).map(str::to_owned).collect();
        graph
            .initializer
            .extend(whole.initializer.into_iter().filter(|tensor| needed.contains(&tensor.name)));
        check_order(&graph)?;
        Ok(Self { graph, inputs, states, actions: actions.len(), masks, is_own })
    }
}

fn sized(input: &ValueInfoProto, is_state: bool, max_values: usize) -> Result<Input> {
    let name = input.name.escape_debug();
    let mut shape = declared_shape(input).with_context(|| format!("its input `{name}` declares no shape"))?;
    if is_state && shape.len() > 1 {
        // A state's first axis may count layers or frames, where its second is the batch's or it has none.
        let first = declared(input).and_then(|tensor| tensor.shape.as_ref()?.dim[0].value.clone());
        shape[0] = if let Some(DimValue(count)) = first { count.max(1) as usize } else { 1 };
    }
    let own = Input { name: input.name.clone(), shape };
    ensure!(
        own.size() <= max_values,
        "its input `{name}` declares the shape {:?}, and the limit is {max_values} values",
        own.shape
    );
    Ok(own)
}

/// Returns whether an input is named as an action mask, and no layer reads it on the way to the wires in `needed`.
fn is_action_mask(graph: &GraphProto, input: &str, needed: &HashSet<&str>) -> bool {
    let name = input.to_lowercase();
    let reached = descendants(graph, [input], |node| makes_any(node, needed));
    (name.starts_with("mask") || (name.contains("action") && name.contains("mask")))
        && !graph.node.iter().any(|node| {
            operators::is(node, &WEIGHTED) && makes_any(node, needed) && reads_any(node, &reached)
        })
}

fn ones(input: &ValueInfoProto, shape: &[usize], size: usize) -> TensorProto {
    let (name, dims) = (input.name.clone(), shape.iter().map(|&size| size as i64).collect());
    match declared(input).map(|tensor| tensor.elem_type).filter(|&kind| kind == DataType::Bool as i32) {
        Some(data_type) => {
            TensorProto { name, dims, data_type, int32_data: vec![1; size], ..Default::default() }
        }
        None => TensorProto {
            name,
            dims,
            data_type: DataType::Float.into(),
            float_data: vec![1.0; size],
            ..Default::default()
        },
    }
}

/// Fails unless each wire is made once, before it is read, so that no walk can loop.
fn check_order(graph: &GraphProto) -> Result<()> {
    let inputs = graph.input.iter().map(|input| input.name.as_str());
    let mut made: HashSet<&str> =
        graph.initializer.iter().map(|tensor| tensor.name.as_str()).chain(inputs).collect();
    for node in &graph.node {
        let is_in_order = node.input.iter().all(|wire| wire.is_empty() || made.contains(wire.as_str()))
            && node.output.iter().all(|wire| wire.is_empty() || made.insert(wire));
        ensure!(
            is_in_order,
            "{} reads a value that nothing before it makes, or makes one again",
            operators::named(node)
        );
    }
    Ok(())
}
