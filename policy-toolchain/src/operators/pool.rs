//! The greatest value, or the mean, of each channel in each window.

use anyhow::{Result, ensure};
use policy_runtime::internal::Operation;

use super::{Operator, Reader, Step};
use crate::integer::{Activations, Consumer, Quantizing};
use crate::onnx_writer::{Builder, Wire, integer, window_attributes};
use crate::tensor::{Patches, Shape, Window};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    Max,
    /// The mean of the window, in which padding counts as zeros.
    Average,
}

/// Max or average pooling.
#[derive(Clone, Debug)]
pub struct Pool {
    /// What it takes of each window.
    pub pooling: Pooling,
    /// The part of the image that gives each output.
    pub window: Window,
}

impl Operator for Pool {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let Window { kernel, padding, .. } = self.window;
        let is_met = (0..2).all(|side| padding[side].iter().all(|&padding| padding < kernel[side]));
        ensure!(is_met, "has windows that hold only padding");
        self.window.output(inputs[0], None, inputs[0].channels)
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let patches =
            Patches::of(&self.window.geometry(step.inputs[0], None).expect("the graph was validated"));
        let channels = step.output.channels;
        let outside = if self.pooling == Pooling::Max { f64::NEG_INFINITY } else { 0.0 };
        let mut patch = vec![0.0; patches.size()];
        let taps = self.window.taps() as f64;
        let mut pooled = vec![outside; step.output.size()];
        for (position, results) in pooled.chunks_mut(channels).enumerate() {
            patches.gather(step.operand(0), position, outside, &mut patch);
            for pixel in patch.chunks(channels) {
                let pairs = results.iter_mut().zip(pixel);
                match self.pooling {
                    Pooling::Max => pairs.for_each(|(result, value)| *result = result.max(*value)),
                    Pooling::Average => pairs.for_each(|(result, value)| *result += value / taps),
                }
            }
        }
        pooled
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let input = q.conform(&inputs[0], q.output.channels)?;
        let geometry = self.window.geometry(q.inputs[0], None)?;
        let operation = match self.pooling {
            Pooling::Max => Operation::MaxPool(geometry),
            Pooling::Average => Operation::AveragePool(geometry),
        };
        q.emit(operation, &[&input], q.output.size(), input.scales.clone())
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let image = onnx.image(&inputs[0]);
        let mut attributes = window_attributes(&self.window);
        attributes.extend((self.pooling == Pooling::Average).then(|| integer("count_include_pad", 1)));
        let operator = if self.pooling == Pooling::Max { "MaxPool" } else { "AveragePool" };
        Wire::image(onnx.node(operator, &[&image], attributes), output)
    }

    fn consumer(&self, _: usize, reader: &Reader) -> Consumer {
        reader.next.for_channels(reader.output.channels)
    }

    fn measured(&self, _: Shape) -> Option<Shape> {
        None
    }

    fn products(&self, output: Shape) -> usize {
        self.window.taps().saturating_mul(output.size())
    }
}
