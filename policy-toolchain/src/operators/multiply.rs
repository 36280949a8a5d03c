//! The product of two tensors, value by value. The second may instead have one value for each channel of the first.

use anyhow::{Context, Result, ensure};
use policy_runtime::internal::{Operation, multiply};

use super::{Operator, Step};
use crate::integer::{Activations, Quantizing, multiplier_above};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::Shape;

#[derive(Clone, Debug)]
pub(crate) struct Multiply;

impl Operator for Multiply {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let fits = [inputs[0].size(), inputs[0].channels].contains(&inputs[1].size());
        ensure!(fits, "multiplies {} values by {}", inputs[0], inputs[1]);
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        step.operand(0)
            .iter()
            .zip(step.operand(1).iter().cycle())
            .map(|(value, factor)| value * factor)
            .collect()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let factors = [q.conform(&inputs[0], q.output.channels)?, q.conform(&inputs[1], q.output.channels)?];
        // The kernel's scale gives twice the product, and must be below a half.
        let doubled = |channel: usize| 2.0 * factors[0].scales[channel] * factors[1].scales[channel];
        let mut scales = q.output_scales(|channel| 4.0 * doubled(channel));
        let multipliers =
            scales.iter().enumerate().map(|(channel, scale)| multiplier_above(doubled(channel) / scale));
        let multipliers: Vec<_> = multipliers.collect::<Option<_>>().context("its product has no scale")?;
        if q.has_free_scales() {
            scales = multipliers
                .iter()
                .enumerate()
                .map(|(channel, multiplier)| doubled(channel) / multiplier.factor())
                .collect();
        }
        q.emit(Operation::Layer(multiply::encode(&multipliers)), &factors.each_ref(), q.output.size(), scales)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let [values, factors] = [0, 1].map(|side| onnx.rows(&inputs[side], output.channels));
        let products = onnx.node("Mul", &[&values, &factors], vec![]);
        onnx.flat(&products, output)
    }
}
