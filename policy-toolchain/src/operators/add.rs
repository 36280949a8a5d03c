//! The sum of two tensors of one shape.

use anyhow::{Result, ensure};
use policy_runtime::internal::{Operation, add};

use super::{Operator, Step};
use crate::integer::{Activations, MAX_ACTIVATION, Quantizing, per_tensor};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::Shape;

const ONE: f64 = (1 << add::FACTOR_BITS) as f64;

/// The sum of two values of one shape.
#[derive(Clone, Debug)]
pub struct Add;

impl Operator for Add {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        ensure!(inputs[0] == inputs[1], "adds {} values to {}", inputs[1], inputs[0]);
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        step.operand(0).iter().zip(step.operand(1)).map(|(first, second)| first + second).collect()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let terms = [q.conform(&inputs[0], q.output.channels)?, q.conform(&inputs[1], q.output.channels)?];
        let given = |channel: usize| terms.each_ref().map(|term| term.scales[channel]);
        // Each term's fixed-point factor must be below 2.
        let finest = |channel| given(channel).into_iter().fold(0.0, f64::max) * ONE / MAX_ACTIVATION;
        let wanted = q.output_scales(|_| 0.0);
        let mut scales: Vec<f64> =
            wanted.iter().enumerate().map(|(channel, scale)| scale.max(finest(channel))).collect();
        if q.wants_one_scale() {
            scales = per_tensor(scales);
        }
        if q.has_free_scales() {
            for (channel, scale) in scales.iter_mut().enumerate() {
                let larger = given(channel).into_iter().fold(0.0, f64::max) * ONE;
                *scale = (larger / (larger / *scale).floor().max(1.0)).max(*scale);
            }
        }
        let factors = scales
            .iter()
            .enumerate()
            .map(|(channel, scale)| given(channel).map(|own| (own / scale * ONE).round() as i16));
        q.emit(Operation::Add(factors.collect()), &terms.each_ref(), q.output.size(), scales)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        if inputs[0].is_image && inputs[1].is_image {
            return Wire::image(onnx.node("Add", &[&inputs[0].name, &inputs[1].name], vec![]), output);
        }
        let [first, second] = [onnx.row(&inputs[0]), onnx.row(&inputs[1])];
        Wire::row(onnx.node("Add", &[&first, &second], vec![]), output)
    }
}
