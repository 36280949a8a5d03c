//! Hands its operand on, so that an activation can be a node of its own.

use anyhow::Result;
use policy_runtime::internal::Operation;

use super::{Operator, Reader, Step};
use crate::integer::{Activations, Consumer, Quantizing};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::Shape;

/// Passes its operand on, so that its node is an activation alone.
#[derive(Clone, Debug)]
pub struct Identity;

impl Operator for Identity {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        step.operand(0).into()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        if !q.relu() {
            return Ok(inputs[0].clone());
        }
        let input = q.conform(&inputs[0], q.output.channels)?;
        q.emit(Operation::Relu, &[&input], input.length, input.scales.clone())
    }

    fn onnx(&self, _: &mut Builder, inputs: &[Wire], _: Shape) -> Wire {
        inputs[0].clone()
    }

    fn consumer(&self, _: usize, reader: &Reader) -> Consumer {
        if reader.calibrated.activation.needs_table() { Consumer::OneScale } else { reader.next.clone() }
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn measured(&self, _: Shape) -> Option<Shape> {
        None
    }
}
