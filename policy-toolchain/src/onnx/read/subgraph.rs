//! Cuts out the part of a graph that one output needs.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension::Value::DimValue;
use tract_onnx::pb::{GraphProto, NodeProto, TensorProto, ValueInfoProto, type_proto};

use super::operators::{self, FIRST_STATE, MEASURES, RECURRENT, WINDOWS};
use crate::foreign::{MAX_IMAGE_VALUES, MAX_LAYER_WIDTH};

const MAX_NODES: usize = 2000;

pub(super) struct Subgraph {
    /// The graph, with one output. Its nodes are in topological order.
    pub graph: GraphProto,
    pub inputs: Vec<Input>,
    /// The wires that depend on the inputs' values.
    pub live: HashSet<String>,
    /// The inputs that held a recurrent layer's state. They are now constants.
    pub states: HashSet<String>,
    /// The inputs that were taken for action masks. They are now ones.
    pub masks: Vec<String>,
}

pub(super) struct Input {
    pub name: String,
    /// The input's shape for one observation.
    pub shape: Vec<usize>,
}

/// Returns the wires that `output` needs. With `for_values`, that leaves out those of which it needs only the shape,
/// and the states that recurrent layers start from.
pub(super) fn ancestors<'a>(graph: &'a GraphProto, output: &'a str, for_values: bool) -> HashSet<&'a str> {
    let mut needed = HashSet::from([output]);
    for node in graph.node.iter().rev() {
        if makes_any(node, &needed) && !(for_values && operators::is(node, &[MEASURES])) {
            let read =
                if for_values && operators::is(node, &[RECURRENT]) { FIRST_STATE - 1 } else { usize::MAX };
            needed.extend(node.input.iter().take(read).map(String::as_str).filter(|wire| !wire.is_empty()));
        }
    }
    needed
}

pub(super) fn makes_any(node: &NodeProto, wires: &HashSet<&str>) -> bool {
    node.output.iter().any(|wire| wires.contains(wire.as_str()))
}

/// Returns the graph's inputs without its weights, which old exporters list as inputs too.
pub(super) fn true_inputs(graph: &GraphProto) -> Vec<&ValueInfoProto> {
    let weights: HashSet<&str> = graph.initializer.iter().map(|tensor| tensor.name.as_str()).collect();
    graph.input.iter().filter(|input| !weights.contains(input.name.as_str())).collect()
}

pub(super) fn declared(wire: &ValueInfoProto) -> Option<&type_proto::Tensor> {
    wire.r#type.as_ref()?.value.as_ref().map(|type_proto::Value::TensorType(tensor)| tensor)
}

/// Returns a wire's declared shape for a batch of one. A dynamic axis counts as the batch's.
pub(super) fn declared_shape(wire: &ValueInfoProto) -> Option<Vec<usize>> {
    let sizes = &declared(wire)?.shape.as_ref()?.dim;
    let size = |axis: usize| match sizes[axis].value {
        Some(DimValue(size)) if axis > 0 || sizes.len() == 1 => size.max(1) as usize,
        _ => 1,
    };
    Some((0..sizes.len()).map(size).collect())
}

impl Subgraph {
    pub(super) fn new(whole: GraphProto, output: &str, notes: &mut Vec<String>) -> Result<Self> {
        let needed = ancestors(&whole, output, false);
        let values = ancestors(&whole, output, true);
        let mut graph = GraphProto::default();
        let mut inputs = Vec::new();
        let max_values = if operators::has_window(&whole) { MAX_IMAGE_VALUES } else { MAX_LAYER_WIDTH };
        let recurrent =
            whole.node.iter().filter(|node| operators::is(node, &[RECURRENT]) && makes_any(node, &needed));
        let starts = recurrent.clone().flat_map(|node| node.input.iter().skip(FIRST_STATE));
        let state_wires: HashSet<&str> =
            starts.take(MAX_NODES).flat_map(|wire| ancestors(&whole, wire, true)).collect();
        let mut states = HashSet::new();
        let mut masks = Vec::new();
        for input in true_inputs(&whole) {
            let is_state = state_wires.contains(input.name.as_str()) && !values.contains(input.name.as_str());
            let name = input.name.escape_debug();
            let is_mask = {
                let name = input.name.to_lowercase();
                (name.starts_with("mask") || (name.contains("action") && name.contains("mask")))
                    && !reaches_weights(&whole, &input.name, &values)
            };
            if is_state {
                notes.push(format!("dropping the input `{name}`, as the runtime takes over the state, which starts each episode as zeros"));
                states.insert(input.name.clone());
            } else if !values.contains(input.name.as_str()) {
                notes.push(format!("dropping the input `{name}`, on which the output does not depend"));
            } else if is_mask {
                masks.push(input.name.clone());
                notes
                    .push(format!("taking `{name}` to allow every choice; the runtime has masks of its own"));
            }
            if !needed.contains(input.name.as_str()) {
                continue;
            }
            let mut shape =
                declared_shape(input).with_context(|| format!("its input `{name}` declares no shape"))?;
            if is_state && shape.len() == 3 {
                // A hidden state's first axis counts layers, and its second is the batch's.
                let layers = declared(input).and_then(|tensor| tensor.shape.as_ref()?.dim[0].value.clone());
                shape[0] = if let Some(DimValue(layers)) = layers { layers.max(1) as usize } else { 1 };
            }
            let size = shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size));
            ensure!(
                size <= max_values,
                "its input `{name}` declares the shape {shape:?}, and the limit is {max_values} values"
            );
            if is_mask || !values.contains(input.name.as_str()) {
                graph.initializer.push(ones(input, &shape, size));
            } else {
                graph.input.push(input.clone());
                inputs.push(Input { name: input.name.clone(), shape });
            }
        }
        ensure!(!inputs.is_empty(), "the output `{}` depends on no input", output.escape_debug());

        if inputs.len() > 1 {
            let each =
                inputs.iter().map(|input| format!("`{}` {:?}", input.name.escape_debug(), input.shape));
            notes.push(format!("the observation is {}", each.collect::<Vec<_>>().join(", then ")));
        }

        graph.node = whole.node.iter().filter(|node| makes_any(node, &needed)).cloned().collect();
        if let Some(node) = graph.node.iter().find(|node| !operators::is_known(node)) {
            let hint = if super::outputs::is_random(node) {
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
        for node in recurrent {
            super::recurrent::check_state_is_unchanged(&whole, node, &states)
                .with_context(|| format!("at {}", operators::named(node)))?;
        }
        graph.output = whole.output.iter().filter(|known| known.name == output).take(1).cloned().collect();
        let needed: HashSet<String> = needed.into_iter().map(str::to_owned).collect();
        graph
            .initializer
            .extend(whole.initializer.into_iter().filter(|tensor| needed.contains(&tensor.name)));
        Ok(Self { live: live_wires(&graph)?, graph, inputs, states, masks })
    }
}

/// Returns whether a layer with weights reads the input, on the way to the wires in `needed`. No layer reads
/// an action mask.
fn reaches_weights(graph: &GraphProto, input: &str, needed: &HashSet<&str>) -> bool {
    let mut reached = HashSet::from([input]);
    for node in graph.node.iter().filter(|node| makes_any(node, needed) && !operators::is(node, &[MEASURES]))
    {
        if node.input.iter().any(|wire| reached.contains(wire.as_str())) {
            if operators::is(node, &[&["Gemm", "MatMul"], WINDOWS, RECURRENT]) {
                return true;
            }
            reached.extend(node.output.iter().map(String::as_str));
        }
    }
    false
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

/// Returns the wires that depend on the inputs' values. Fails unless each wire is made once, before it is read, so that
/// no walk can loop.
fn live_wires(graph: &GraphProto) -> Result<HashSet<String>> {
    let mut live: HashSet<String> = graph.input.iter().map(|input| input.name.clone()).collect();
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
        // The second operand of CastLike gives only its type.
        let read = if node.op_type == "CastLike" { 1 } else { node.input.len() };
        if !operators::is(node, &[MEASURES]) && node.input.iter().take(read).any(|wire| live.contains(wire)) {
            live.extend(node.output.iter().filter(|wire| !wire.is_empty()).cloned());
        }
    }
    Ok(live)
}
