//! A convolution or a transposed one, in which every filter reads every channel.

use std::sync::Arc;

use anyhow::Result;
use policy_runtime::internal::{Axis, Operation, Run};

use super::{Dense, Operator, Reader, Step};
use crate::integer::{Activations, Consumer, Quantizing};
use crate::onnx_writer::{Builder, Wire, integers, window_attributes};
use crate::tensor::{Matrix, Patches, Shape, Window};

/// A convolution, or a transposed one, whose filters each read every channel.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// The weights are in PyTorch's order.
    pub filters: Dense,
    /// The part of the image that each filter reads.
    pub window: Window,
    /// Only a transposed convolution has this.
    pub output_padding: Option<[usize; 2]>,
}

impl Operator for Convolution {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let output = self.window.output(inputs[0], self.output_padding, self.filters.bias.len())?;
        self.filters.check(self.window.taps() * inputs[0].channels).map(|()| output)
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        self.filters.sums(step.products, step.operand(0), step.output.size())
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let input = q.conform(&inputs[0], q.inputs[0].channels)?;
        let geometry = self.window.geometry(q.inputs[0], self.output_padding)?;
        let (width, relu, is_transposed) = (q.width, q.relu(), self.output_padding.is_some());
        q.weighted(&input, |passes| Operation::Convolution { width, geometry, is_transposed, passes, relu })
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let mut channels = [output.channels, inputs[0].shape.channels];
        let mut attributes = window_attributes(&self.window);
        if let Some(padding) = &self.output_padding {
            channels.reverse();
            attributes.push(integers("output_padding", padding));
        }
        let image = onnx.image(&inputs[0]);
        let weights = onnx.floats(&[channels, self.window.kernel].concat(), &self.filters.weights);
        let bias = onnx.floats(&[output.channels], &self.filters.bias);
        let operator = if self.output_padding.is_some() { "ConvTranspose" } else { "Conv" };
        let sums = onnx.node(operator, &[&image, &weights, &bias], attributes);
        let is_pointwise = self.window == Window::new(1, 1, 0) && self.output_padding.is_none();
        Wire {
            projection: is_pointwise.then(|| self.filters.projection(&inputs[0])).flatten(),
            ..Wire::image(sums, output)
        }
    }

    fn consumer(&self, _: usize, reader: &Reader) -> Consumer {
        reader.weights(reader.inputs[0].channels)
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn rescaled(&self, gains_and_offsets: &[[f64; 2]]) -> Option<Arc<dyn Operator>> {
        let run = if self.output_padding.is_some() { self.window.taps() } else { self.filters.inputs() };
        Some(Arc::new(Self { filters: self.filters.scaled(gains_and_offsets, run)?, ..*self }))
    }

    fn weights(&self) -> Option<usize> {
        Some(self.filters.weights.len())
    }

    /// A transposed convolution has a matrix for each phase of its stride.
    fn matrices(&self, inputs: &[Shape]) -> Vec<Matrix> {
        let (input, filters) = (inputs[0], &self.filters);
        let geometry = self.window.geometry(input, self.output_padding).expect("the graph was validated");
        let is_transposed = self.output_padding.is_some();
        // This maps a run's tap to a row or a column of the kernel.
        let place = |axis: Axis, run: Run, tap: usize| {
            let mirrored =
                (run.first + usize::from(axis.padding)) % run.step + (run.taps - 1 - tap) * run.step;
            Some(if is_transposed { mirrored } else { tap }).filter(|&place| place < axis.kernel.into())
        };
        let [height, width] = [geometry.rows.kernel, geometry.columns.kernel].map(usize::from);
        let count = filters.bias.len();
        let matrix = |runs @ [rows, columns]: [Run; 2]| {
            let patches = Patches::new(&geometry, runs);
            let weight = |index: usize| {
                let filter = index / patches.size();
                let tap = index % patches.size() / input.channels;
                let channel = index % input.channels;
                let plane =
                    if is_transposed { channel * count + filter } else { filter * input.channels + channel };
                let row = place(geometry.rows, rows, tap / columns.taps)?;
                let column = place(geometry.columns, columns, tap % columns.taps)?;
                Some(filters.weights[(plane * height + row) * width + column])
            };
            let weights = (0..count * patches.size()).map(|index| weight(index).unwrap_or(0.0));
            Matrix { patches, weights: weights.collect() }
        };
        let each_row = |rows| geometry.columns.runs(is_transposed).map(move |columns| [rows, columns]);
        geometry.rows.runs(is_transposed).flat_map(each_row).map(matrix).collect()
    }
}
