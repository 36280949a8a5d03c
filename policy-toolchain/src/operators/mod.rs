//! The operators of the float graph. Each has one file, with its shape rule, its float forward pass, its quantization, its
//! ONNX form and its cost.

mod add;
mod affine;
mod convolution;
mod dense;
mod gather;
mod grouped;
mod identity;
mod modulate;
mod multiply;
mod norm;
mod pool;
mod prelu;
mod recurrent;
mod sine;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use anyhow::Result;
use policy_runtime::internal::Width;

use crate::integer::{Activations, Calibrated, Consumer, Quantizing};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::{Matrix, Product, Shape};
pub use add::Add;
pub(crate) use affine::Affine;
pub use convolution::Convolution;
pub use dense::Dense;
pub(crate) use gather::Gather;
pub(crate) use grouped::Grouped;
pub use identity::Identity;
pub(crate) use modulate::Modulate;
pub(crate) use multiply::Multiply;
pub use norm::Norm;
pub use pool::{Pool, Pooling};
pub(crate) use recurrent::{Recurrent, onnx_gates};
pub(crate) use sine::Sine;

/// The operators that the importer takes straight from one ONNX node.
pub(crate) const ONNX_READERS: &[OnnxReader] = &[norm::READER, prelu::READER, sine::READER];

/// What a node of the graph does to its operands. All tensors are in the order row, column, channel.
pub(crate) trait Operator: Any + Debug + Send + Sync {
    /// Checks the operator against its operands, and returns the shape of its value. An error's text continues a sentence
    /// that starts with the layer's name.
    fn output(&self, inputs: &[Shape]) -> Result<Shape>;

    /// Computes the value in floats.
    fn forward(&self, step: &mut Step) -> Vec<f64>;

    /// Appends the integer layers that compute the value.
    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations>;

    /// Appends the ONNX nodes that compute the value.
    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire;

    /// Returns the scales that it would like an operand to have.
    fn consumer(&self, _operand: usize, _reader: &Reader) -> Consumer {
        Consumer::Any
    }

    /// Returns whether it can end with its node's activation. If so, its kernel must apply a ReLU itself.
    fn takes_activation(&self) -> bool {
        false
    }

    /// Returns the operator that also multiplies each channel of its value by a gain and adds an offset, if there is one.
    fn rescaled(&self, _gains_and_offsets: &[[f64; 2]]) -> Option<Arc<dyn Operator>> {
        None
    }

    /// Returns the shape of the values whose ranges calibration is to find, if it chooses scales for any.
    fn measured(&self, output: Shape) -> Option<Shape> {
        Some(output)
    }

    /// Returns the number of its weights, if the gate is to choose their size.
    fn weights(&self) -> Option<usize> {
        None
    }

    /// Returns those weights as matrices, in the runtime's order.
    fn matrices(&self, _inputs: &[Shape]) -> Vec<Matrix> {
        Vec::new()
    }

    /// Returns how many multiplications by a weight, or visits to a window's value, it takes.
    fn products(&self, output: Shape) -> usize {
        self.weights().unwrap_or(0).saturating_mul(output.pixels())
    }

    /// Returns how many numbers it keeps from one action to the next.
    fn hidden_state_len(&self) -> usize {
        0
    }
}

/// What one operator is given in a forward pass.
pub(crate) struct Step<'a> {
    /// The values of all earlier nodes, and which of them are its operands.
    pub values: &'a [Vec<f64>],
    pub operands: &'a [usize],
    pub inputs: &'a [Shape],
    pub output: Shape,
    /// Its [matrices](Operator::matrices), laid out for multiplying.
    pub products: &'a [Product],
    pub hidden_state: &'a mut [f32],
    /// Is shown the values that are [measured](Operator::measured), if they are not the operator's own. Whoever takes it
    /// must call it.
    pub watch: Option<&'a mut Watch<'a>>,
}

pub(crate) type Watch<'a> = dyn FnMut(&mut [f64]) + 'a;

impl<'a> Step<'a> {
    fn operand(&self, index: usize) -> &'a [f64] {
        &self.values[self.operands[index]]
    }
}

/// What is known of a node when it is asked for the scales that it would like.
pub(crate) struct Reader<'a> {
    pub inputs: &'a [Shape],
    pub output: Shape,
    pub calibrated: &'a Calibrated,
    pub width: Width,
    /// What its own readers would like.
    pub next: &'a Consumer,
}

impl Reader<'_> {
    /// Returns the wish of a node whose matrices read rows of this many values.
    fn weights(&self, length: usize) -> Consumer {
        Consumer::Weights { sizes: self.calibrated.column_sizes(length), width: self.width, widest: 0.0 }
    }
}

/// How to read the ONNX nodes of an operator that has one operand, and keeps its shape.
pub(crate) struct OnnxReader {
    pub names: &'static [&'static str],
    /// Returns the axes that it works along, which become the channels of its operand. There are none if it works on each
    /// value alone.
    pub axes: fn(&OnnxNode) -> Result<Vec<usize>>,
    /// Makes the operator, for an operand of this shape. It is given the node's further operands, each with an entry for
    /// every value.
    pub build: fn(&OnnxNode, Shape, Constants) -> Result<Arc<dyn Operator>>,
}

pub(crate) type Constants<'a> = &'a [Option<Vec<f32>>];

pub(crate) struct OnnxNode<'a> {
    pub name: &'a str,
    /// The number of axes that its first operand has.
    pub rank: usize,
    /// Returns an attribute that is a number.
    pub attribute: &'a dyn Fn(&str) -> Option<f64>,
}
