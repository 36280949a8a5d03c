//! Policies to test with, and a slow, plain reading of the specification to test against.

#![allow(dead_code, reason = "each test uses a part")]

pub mod graph;
pub mod pictures;
pub mod random;
pub mod recurrent;
pub mod reference;
mod reference_layers;

use std::time::Duration;

use policy_runtime::internal::{
    ActionScaling, Blueprint, DenseRow, Field, InputScaling, Node, Operation, Scale, Width,
};

/// An action whose fixed-point value is its activation.
pub const AS_IS: ActionScaling =
    ActionScaling { low: i32::MIN, high: i32::MAX, offset: 0, multiplier: 1, shift: 0, fraction_bits: 16 };

/// Appends an operation that reads the values of these nodes, and returns its own index.
pub fn push(nodes: &mut Vec<Node>, operation: Operation, inputs: &[usize]) -> usize {
    nodes.push(Node { operation, inputs: inputs.into() });
    nodes.len() - 1
}

/// Appends an operation that reads the value of the last node, if there is one.
pub fn then(nodes: &mut Vec<Node>, operation: Operation) -> usize {
    let last = nodes.len().checked_sub(1);
    push(nodes, operation, last.as_slice())
}

/// Returns the graph in which each operation reads the one before.
pub fn chain(operations: Vec<Operation>) -> Vec<Node> {
    let mut nodes = Vec::new();
    operations.into_iter().for_each(|operation| _ = then(&mut nodes, operation));
    nodes
}

/// Takes a slice of a value.
pub fn slice(start: usize, count: usize) -> Operation {
    Operation::Gather((start as u32..).take(count).map(|index| Some([0, index])).collect())
}

/// Wraps a chain in an interface that fits it.
pub fn blueprint(operations: Vec<Operation>) -> Blueprint<'static> {
    graph_blueprint(chain(operations))
}

/// Wraps a graph in an interface that fits it.
pub fn graph_blueprint(nodes: Vec<Node>) -> Blueprint<'static> {
    let field = |count: usize, choices: usize| Field {
        name: "value",
        unit: "",
        count: count as u32,
        fraction_bits: if choices == 0 { 16 } else { 0 },
        choices: choices as u32,
        low: f32::NEG_INFINITY,
        high: f32::INFINITY,
    };
    let (mut observations, mut actions) = (Vec::new(), Vec::new());
    for Node { operation, .. } in &nodes {
        match operation {
            Operation::Input(scalings) => observations.push(field(scalings.len(), 0)),
            Operation::Pixels { format, .. } => observations.push(field(format.size().unwrap() as usize, 0)),
            Operation::Argmax { choices, .. } => actions.push(field(1, *choices)),
            Operation::Output(scalings) => actions.push(field(scalings.len(), 0)),
            _ => {}
        }
    }
    Blueprint { env: "", period: Duration::ZERO, observations, actions, nodes, test_observations: Vec::new() }
}

/// Inputs whose fixed-point value is their activation.
pub fn plain_inputs(count: usize) -> Operation {
    let scaling = InputScaling {
        low: -32766,
        high: 32766,
        scale: Scale::new(1 << 14, 0),
        left_shift: 2,
        fraction_bits: 16,
    };
    Operation::Input(vec![scaling; count])
}

/// Twelve rows that read one input. This one doubles it, and the others give zero.
pub fn doubling(width: Width, relu: bool, row: usize) -> Operation {
    let weight = if width == Width::Int8 { 8 } else { 8 << 8 };
    let rows = (0..12).map(|index| DenseRow {
        weights: vec![if index == row { weight } else { 0 }],
        bias: 0,
        scale: Scale::new(1 << 14, 0),
    });
    Operation::Dense { width, rows: rows.collect(), relu }
}

pub fn bytes(words: &[u32]) -> &[u8] {
    bytemuck::cast_slice(words)
}
