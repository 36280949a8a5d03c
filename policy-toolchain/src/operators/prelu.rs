//! PReLU: multiplies the negative values by a slope that each channel has learned.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{OnnxReader, Operator, Step};
use crate::integer::{Activations, MAX_ACTIVATION, Quantizing, RealChannel, largest};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::{Shape, finite, shortest_period};

pub(super) const READER: OnnxReader = OnnxReader {
    names: &["PRelu"],
    axes: |_| Ok(Vec::new()),
    build: |_, _, constants| {
        let slopes = constants.first().cloned().flatten().context("it has no slopes")?;
        Ok(Arc::new(PRelu { slopes: shortest_period(slopes) }))
    },
};

#[derive(Clone, Debug)]
struct PRelu {
    /// The list repeats over the values.
    slopes: Vec<f32>,
}

impl Operator for PRelu {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        ensure!(
            inputs[0].size().is_multiple_of(self.slopes.len()),
            "has {} slopes for {} values",
            self.slopes.len(),
            inputs[0]
        );
        ensure!(finite(&self.slopes), "holds a NaN or an infinity");
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let each = step.operand(0).iter().zip(self.slopes.iter().cycle());
        each.map(|(&value, &slope)| if value < 0.0 { value * f64::from(slope) } else { value }).collect()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let input = q.conform(&inputs[0], q.output.channels)?;
        let channel = |&slope: &f32| RealChannel { gains: [1.0, slope.into()], ..RealChannel::UNCHANGED };
        let steepest = largest(self.slopes.iter().map(|&slope| slope.into())).max(1.0);
        let scales = q.output_scales(|channel| steepest * input.scales[channel] / MAX_ACTIVATION);
        q.affine(&input, &self.slopes.iter().map(channel).collect::<Vec<_>>(), scales)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let rows = onnx.rows(&inputs[0], self.slopes.len());
        let rectified = onnx.with("PRelu", &rows, &self.slopes);
        onnx.flat(&rectified, output)
    }
}
