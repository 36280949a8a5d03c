//! A matrix of weights and a bias, on all of its operand.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use policy_runtime::internal::Operation;

use super::{Operator, Reader, Step};
use crate::integer::{Activations, Consumer, Quantizing};
use crate::onnx_writer::{Builder, Projection, Wire, integer};
use crate::tensor::{Matrix, Patches, Product, Shape, finite};

/// A matrix product with a bias.
#[derive(Clone, Debug)]
pub struct Dense {
    /// The weights, with one row for each output.
    pub weights: Vec<f32>,
    /// One number for each output.
    pub bias: Vec<f32>,
}

impl Dense {
    /// Makes the layer that changes nothing.
    pub(crate) fn identity(size: usize) -> Self {
        Self {
            weights: (0..size * size).map(|index| f32::from(index % (size + 1) == 0)).collect(),
            bias: vec![0.0; size],
        }
    }

    pub(crate) fn inputs(&self) -> usize {
        self.weights.len() / self.bias.len()
    }

    /// Fails unless each output has this many weights, and all are finite.
    pub(super) fn check(&self, inputs: usize) -> Result<()> {
        let Self { weights, bias } = self;
        ensure!(
            !bias.is_empty() && Some(weights.len()) == inputs.checked_mul(bias.len()),
            "has {} weights, but {inputs} inputs and {} outputs",
            weights.len(),
            bias.len()
        );
        ensure!(finite(weights) && finite(bias), "holds a NaN or an infinity");
        Ok(())
    }

    /// Returns `count` sums, from these weights laid out as `products`.
    pub(super) fn sums(&self, products: &[Product], values: &[f64], count: usize) -> Vec<f64> {
        let mut sums = vec![0.0; count];
        products.iter().for_each(|product| product.apply(values, &mut sums));
        for pixel in sums.chunks_mut(self.bias.len()) {
            pixel.iter_mut().zip(&self.bias).for_each(|(sum, &bias)| *sum += f64::from(bias));
        }
        sums
    }

    /// Gives each output a gain and an offset, from a list that repeats. The weights take the outputs in turn, `run` at a time.
    pub(crate) fn scaled(&self, gains_and_offsets: &[[f64; 2]], run: usize) -> Option<Self> {
        let mut scaled = self.bias.len().is_multiple_of(gains_and_offsets.len()).then(|| self.clone())?;
        let each = || gains_and_offsets.iter().map(|pair| pair.map(|number| number as f32)).cycle();
        for (weights, [gain, _]) in scaled.weights.chunks_mut(run).zip(each()) {
            weights.iter_mut().for_each(|weight| *weight *= gain);
        }
        scaled.bias.iter_mut().zip(each()).for_each(|(bias, [gain, offset])| *bias = *bias * gain + offset);
        Some(scaled)
    }

    pub(super) fn projection(&self, input: &Wire) -> Option<Rc<Projection>> {
        Some(Rc::new(Projection {
            input: input.clone(),
            weights: self.weights.clone(),
            bias: self.bias.clone(),
        }))
    }
}

impl Operator for Dense {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        self.check(inputs[0].size()).map(|()| Shape::vector(self.bias.len()))
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        self.sums(step.products, step.operand(0), self.bias.len())
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let (width, relu) = (q.width, q.relu());
        q.weighted(&inputs[0], |mut passes| Operation::Dense { width, rows: passes.remove(0), relu })
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let row = onnx.row(&inputs[0]);
        let weights = onnx.floats(&[self.bias.len(), self.inputs()], &self.weights);
        let bias = onnx.floats(&[self.bias.len()], &self.bias);
        let sums = onnx.node("Gemm", &[&row, &weights, &bias], vec![integer("transB", 1)]);
        Wire { projection: self.projection(&inputs[0]), ..Wire::row(sums, output) }
    }

    fn consumer(&self, _: usize, reader: &Reader) -> Consumer {
        reader.weights(self.inputs())
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn rescaled(&self, gains_and_offsets: &[[f64; 2]]) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(self.scaled(gains_and_offsets, self.inputs())?))
    }

    fn weights(&self) -> Option<usize> {
        Some(self.weights.len())
    }

    fn matrices(&self, _: &[Shape]) -> Vec<Matrix> {
        vec![Matrix { patches: Patches::whole(self.inputs()), weights: self.weights.clone() }]
    }
}
