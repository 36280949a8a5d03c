//! Follows the wires of an ONNX graph.

use std::collections::HashSet;

use tract_onnx::pb::tensor_shape_proto::dimension::Value::DimValue;
use tract_onnx::pb::{GraphProto, NodeProto, ValueInfoProto, type_proto};

use super::operators::read_values;

/// Returns the wires that these need. With `for_values`, that leaves out those of which they need only the shape.
pub(super) fn ancestors<'a>(
    graph: &'a GraphProto,
    wires: impl IntoIterator<Item = &'a str>,
    for_values: bool,
) -> HashSet<&'a str> {
    let mut needed: HashSet<&str> = wires.into_iter().collect();
    for node in graph.node.iter().rev() {
        match (makes_any(node, &needed), for_values) {
            (true, true) => needed.extend(read_values(node)),
            (true, false) => {
                needed.extend(node.input.iter().map(String::as_str).filter(|wire| !wire.is_empty()))
            }
            (false, _) => {}
        }
    }
    needed
}

/// Returns these wires, and those that their values reach through nodes that `pass`.
pub(super) fn descendants<'a>(
    graph: &'a GraphProto,
    wires: impl IntoIterator<Item = &'a str>,
    pass: impl Fn(&NodeProto) -> bool,
) -> HashSet<&'a str> {
    let mut reached: HashSet<&str> = wires.into_iter().collect();
    for node in &graph.node {
        if reads_any(node, &reached) && pass(node) {
            reached.extend(node.output.iter().map(String::as_str).filter(|wire| !wire.is_empty()));
        }
    }
    reached
}

pub(super) fn reads_any(node: &NodeProto, wires: &HashSet<&str>) -> bool {
    read_values(node).any(|wire| wires.contains(wire))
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

/// Returns the words of a wire's name, in lower case.
pub(super) fn words(name: &str) -> Vec<String> {
    name.split(|letter: char| !letter.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

pub(super) fn has_word(wire: &ValueInfoProto, wanted: &[&str]) -> bool {
    words(&wire.name).iter().any(|word| wanted.contains(&word.as_str()))
}
