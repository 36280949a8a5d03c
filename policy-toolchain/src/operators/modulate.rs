//! FiLM: multiplies each channel by a gain, and adds a shift. The second operand holds the gains, and then the shifts.

use anyhow::{Result, ensure};
use policy_runtime::internal::{Operation, SHIFT_BITS};

use super::{Operator, Step};
use crate::integer::{
    Activations, HEADROOM, MAX_ACTIVATION, Quantizing, largest, multiplier_above, per_tensor,
};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::Shape;

#[derive(Clone, Debug)]
pub(crate) struct Modulate;

impl Operator for Modulate {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        ensure!(inputs[1].size() == 2 * inputs[0].channels, "needs a gain and a shift for each channel");
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let (gains, shifts) = step.operand(1).split_at(step.output.channels);
        step.operand(0)
            .iter()
            .zip(gains.iter().zip(shifts).cycle())
            .map(|(value, (gain, shift))| value * gain + shift)
            .collect()
    }

    /// The kernel holds each of its two terms in 16 bits, so the scales come from those and not only from their sum.
    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let channels = q.output.channels;
        let [values, controls] = [q.conform(&inputs[0], channels)?, q.conform(&inputs[1], 2 * channels)?];
        let unit = |channel: usize| {
            [values.scales[channel] * controls.scales[channel], controls.scales[channels + channel]]
        };
        let units: Vec<[f64; 2]> = (0..channels).map(unit).collect();
        // A fixed-point multiplier must be below a half, which limits how fine the output's scale can be.
        let mut scales: Vec<f64> =
            units.iter().map(|&[product, shift]| 4.0 * product.max(shift / MAX_ACTIVATION)).collect();
        for (sample, controls) in values.samples.iter().zip(controls.samples.iter()) {
            for (&value, channel) in sample.iter().zip((0..channels).cycle()) {
                let product = f64::from(value) * f64::from(controls[channel]) * units[channel][0];
                let shift = f64::from(controls[channels + channel]) * units[channel][1];
                scales[channel] = scales[channel]
                    .max(HEADROOM * largest([product, shift, product + shift]) / MAX_ACTIVATION);
            }
        }
        if q.wants_one_scale() {
            scales = per_tensor(scales);
        }
        let multipliers = |(&[product, shift], scale): (&[f64; 2], &f64)| {
            [product, shift / f64::from(1 << SHIFT_BITS)]
                .map(|unit| multiplier_above(unit / scale).expect("the scale is coarse enough"))
        };
        let operation = Operation::Modulate(units.iter().zip(&scales).map(multipliers).collect());
        q.emit(operation, &[&values, &controls], values.length, scales)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let (mut image, controls) = (onnx.image(&inputs[0]), onnx.row(&inputs[1]));
        for (operator, start) in [("Mul", 0), ("Add", output.channels)] {
            let own = onnx.slice(&controls, start, output.channels, 1);
            let own = onnx.reshape(&own, &[output.channels, 1, 1]);
            image = onnx.node(operator, &[&image, &own], vec![]);
        }
        Wire::image(image, output)
    }

    fn measured(&self, _: Shape) -> Option<Shape> {
        None
    }
}
