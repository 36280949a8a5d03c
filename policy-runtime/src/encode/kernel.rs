//! Runs one operation on its own, so that a quantizer sees just what the next layer will.

use alloc::vec;
use alloc::vec::Vec;

use super::program::Program;
use super::scratch::Span;
use super::{Node, Operation};
use crate::Error;
use crate::fixed::{Quad, values, values_mut};
use crate::layers::{self, Frame, Sizes};
use crate::options::ActOptions;

/// The layers of one operation, which have been checked.
pub struct Kernel(Program);

impl Kernel {
    /// Lays out an operation on operands of these lengths, and an observation of `inputs` values.
    pub fn new(operation: Operation, operands: &[usize], inputs: usize) -> Result<Self, Error> {
        let given =
            operands.iter().map(|&count| Node { operation: Operation::State(count), inputs: Vec::new() });
        let nodes: Vec<Node> =
            given.chain([Node { operation, inputs: (0..operands.len()).collect() }]).collect();
        let program = Program::new(&nodes, inputs);
        let sizes = Sizes { inputs, outputs: 0, scratch: program.scratch, choices: 0 };
        for (index, layer) in (0..).zip(&program.layers) {
            let is_valid = layers::check(layer, layer.parameters(&program.parameters), &sizes);
            is_valid
                .ok_or(Error::UnknownLayer(layer.kind()))?
                .then_some(())
                .ok_or(Error::InvalidLayer(index))?;
        }
        Ok(Self(program))
    }

    /// Returns the operation's value.
    pub fn run<'a>(&self, operands: impl IntoIterator<Item = &'a [i16]>, observation: &[f32]) -> Vec<i16> {
        let Program { layers, parameters, scratch, values: spans } = &self.0;
        let mut scratch = vec![Quad::default(); scratch / 4];
        for (operand, &Span { start, count }) in operands.into_iter().zip(spans) {
            values_mut(&mut scratch)[start..][..count].copy_from_slice(operand);
        }
        let options = ActOptions::new();
        let mut frame = Frame {
            observation,
            action: &mut [],
            scratch: &mut scratch,
            options,
            saturated: 0,
            is_clamped: false,
        };
        for layer in layers {
            layers::run(layer, parameters, &mut frame).expect("the layer was checked");
        }
        let Span { start, count } = spans[spans.len() - 1];
        values(&scratch)[start..][..count].into()
    }
}
