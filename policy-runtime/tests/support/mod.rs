//! Policies to test with, and a slow, plain reading of the specification to test against.

#![allow(dead_code, reason = "each test uses a part")]

pub mod pictures;
pub mod random;
pub mod recurrent;
pub mod reference;

use std::time::Duration;

use policy_runtime::internal::{
    ActionScaling, Blueprint, DenseRow, Field, InputScaling, Operation, Scale, Width,
};

/// An action whose fixed-point value is its activation.
pub const AS_IS: ActionScaling =
    ActionScaling { low: i32::MIN, high: i32::MAX, offset: 0, multiplier: 1, shift: 0, fraction_bits: 16 };

/// Wraps layers in an interface that fits them.
pub fn blueprint(operations: Vec<Operation>) -> Blueprint<'static> {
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
    for operation in &operations {
        match operation {
            Operation::Input(scalings) => observations.push(field(scalings.len(), 0)),
            Operation::Pixels { format, .. } => observations.push(field(format.size().unwrap() as usize, 0)),
            Operation::Argmax { choices, .. } => actions.push(field(1, *choices)),
            Operation::Output(scalings) => actions.push(field(scalings.len(), 0)),
            _ => {}
        }
    }
    Blueprint {
        env: "",
        period: Duration::ZERO,
        observations,
        actions,
        operations,
        test_observations: Vec::new(),
    }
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
