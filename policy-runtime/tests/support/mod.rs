//! Policies to test with, and a slow, plain reading of the specification to test against.

#![allow(dead_code, reason = "each test uses a part")]

pub mod graph;
pub mod pictures;
pub mod random;
pub mod recurrent;
pub mod reference;
mod reference_layers;
pub mod streams;

use std::time::Duration;

use policy_runtime::internal::{
    ActionScaling, Blueprint, DenseRow, Field, InputScaling, Node, Operation, Scale, Width,
};
use rand::SeedableRng;
use rand_pcg::Pcg64;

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

/// Draws a policy from each family of this folder in turn, with a self-test of this many observations.
pub fn any_blueprint(seed: u64, observations: usize) -> Blueprint<'static> {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let mut blueprint = graph_blueprint(match seed % 8 {
        0 | 1 => random::network(rng),
        2 | 3 => pictures::network(rng),
        4 => recurrent::network(rng, seed % 16 == 4),
        5 | 6 => graph::network(rng, 12, if seed % 8 == 5 { 0.0 } else { 0.3 }),
        _ => return streams::blueprint(rng, observations),
    });
    blueprint.test_observations =
        (0..observations).map(|_| random::observation(rng, &blueprint.nodes)).collect();
    blueprint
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

/// Returns a file with one dense layer, whose self-test reaches the largest sums that the loader takes.
pub fn largest_sums(inputs: usize, width: Width) -> Vec<u8> {
    // These inputs saturate at both ends of 16 bits.
    let scaling = InputScaling {
        low: -40_000,
        high: 40_000,
        scale: Scale::new(1 << 14, 0),
        left_shift: 2,
        fraction_bits: 16,
    };
    let [least, greatest] = if width == Width::Int8 { [-128, 127] } else { [i16::MIN, i16::MAX] };
    let row = |(pattern, sign, shift): ([i16; 2], i32, u8)| {
        let weights: Vec<i16> = pattern.into_iter().cycle().take(inputs).collect();
        let reach: i32 = weights.iter().map(|&weight| i32::from(weight).abs() * width.reach() as i32).sum();
        // Some scales show a sum's upper bits, and a bias that cancels it shows the lowest.
        let bias = sign * if shift == 0 { reach.min(i32::MAX - reach) } else { i32::MAX - reach };
        DenseRow { weights, bias, scale: Scale::new(i16::MAX, shift) }
    };
    let patterns = [[least; 2], [greatest; 2], [least, greatest]];
    let cases = patterns
        .into_iter()
        .flat_map(|pattern| [(1, 15), (-1, 15), (1, 0), (-1, 0)].map(|(sign, shift)| (pattern, sign, shift)));
    let dense = Operation::Dense { width, rows: cases.map(row).collect(), relu: false };
    let operations = vec![Operation::Input(vec![scaling; inputs]), dense, Operation::Output(vec![AS_IS; 12])];
    let mut blueprint = blueprint(operations);
    let observation = |pattern: [i32; 2]| pattern.into_iter().cycle().take(inputs).collect();
    blueprint.test_observations =
        [[i32::MIN; 2], [i32::MAX; 2], [i32::MIN, i32::MAX]].map(observation).into();
    bytes(&blueprint.encode().unwrap()).into()
}

pub fn bytes(words: &[u32]) -> &[u8] {
    bytemuck::cast_slice(words)
}
