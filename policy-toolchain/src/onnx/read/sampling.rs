//! Makes a graph that samples its action give the likeliest choice, or the mean.

use std::collections::HashSet;

use tract_onnx::pb::{GraphProto, NodeProto};

use super::operators::{self, WEIGHTED, attribute, operand};
use super::wires::{ancestors, descendants, makes_any, reads_any};
use crate::onnx::nodes::{Nodes, integer};

const COMPARISONS: &[&str] = &["Greater", "GreaterOrEqual", "Less", "LessOrEqual"];

/// Returns whether the graph takes the tanh of a sample, as SAC does for its action.
pub(super) fn squashes_samples(graph: &GraphProto) -> bool {
    let mut sampled = HashSet::new();
    for node in &graph.node {
        if is_random(node) || node.input.iter().any(|wire| sampled.contains(wire)) {
            if node.op_type == "Tanh" {
                return true;
            }
            sampled.extend(&node.output);
        }
    }
    false
}

pub(super) fn is_random(node: &NodeProto) -> bool {
    node.op_type.starts_with("Random") || ["Multinomial", "Bernoulli"].contains(&node.op_type.as_str())
}

/// Replaces each draw that these outputs need with its mode or its mean. Returns a note for the user if there was one.
pub(super) fn remove(graph: &mut GraphProto, outputs: &[String]) -> Option<String> {
    let needed = ancestors(graph, outputs.iter().map(String::as_str), true);
    // A uniform draw that is compared with something picks by chance, and its middle is not the likeliest pick.
    let is_compared = |node: &NodeProto| {
        let drawn = descendants(graph, node.output.iter().map(String::as_str), |_| true);
        graph.node.iter().any(|later| {
            operators::is(later, &[COMPARISONS]) && makes_any(later, &needed) && reads_any(later, &drawn)
        })
    };
    let is_replaced = |node: &NodeProto| match node.op_type.as_str() {
        "Multinomial" | "RandomNormal" | "RandomNormalLike" => true,
        "RandomUniform" | "RandomUniformLike" => !is_compared(node),
        _ => false,
    };
    let drawn: HashSet<String> = graph
        .node
        .iter()
        .filter(|node| makes_any(node, &needed) && is_replaced(node))
        .flat_map(|node| node.output.clone())
        .collect();
    if drawn.is_empty() {
        return None;
    }
    let sampled = descendants(graph, drawn.iter().map(String::as_str), |_| true);
    let feeds_layers = graph
        .node
        .iter()
        .any(|node| operators::is(node, &WEIGHTED) && makes_any(node, &needed) && reads_any(node, &sampled));
    let mut nodes = Nodes::new("unsampled");
    for node in std::mem::take(&mut graph.node) {
        if !node.output.iter().any(|wire| drawn.contains(wire)) {
            nodes.keep(node);
            continue;
        }
        let number = |name, default| attribute(&node, name).map_or(default, |number| number.f);
        let made = if node.op_type == "Multinomial" {
            nodes.add_with("ArgMax", &[operand(&node, 0)], vec![integer("axis", 1)])
        } else {
            let mean = if node.op_type.contains("Normal") {
                number("mean", 0.0)
            } else {
                number("low", 0.0).midpoint(number("high", 1.0))
            };
            let shape = match attribute(&node, "shape") {
                Some(shape) => nodes.integers(&shape.ints),
                None => nodes.add("Shape", &[operand(&node, 0)]),
            };
            let mean = nodes.floats(&[], &[mean]);
            nodes.add("Expand", &[&mean, &shape])
        };
        nodes.stand_for(&node, &made);
    }
    nodes.finish(graph);
    Some(match feeds_layers {
false => "the graph only samples its action, so the policy gives the likeliest choice or the mean".into(),
true => "layers of the graph read a random draw, which is held at its mean or its likeliest value: the action then need not be a typical one".into(),
})
}
