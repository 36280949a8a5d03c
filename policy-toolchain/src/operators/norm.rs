//! LayerNorm, and RMS and L2 normalisation, over the channels of each pixel.

use std::sync::Arc;

use anyhow::{Result, ensure};
use policy_runtime::internal::{Operation, norm};

use super::{Constants, OnnxNode, OnnxReader, Operator, Reader, Step};
use crate::integer::{Activations, Consumer, MAX_ACTIVATION, Quantizing};
use crate::onnx_writer::{Builder, Wire, integers};
use crate::tensor::{Shape, cyclic, finite};

pub(super) const READER: OnnxReader = OnnxReader {
    names: &["LayerNormalization", "LpNormalization", "RMSNormalization", "SimplifiedLayerNormalization"],
    axes: onnx_axes,
    build: from_onnx,
};

/// Computes `(x - mean) / sqrt(variance + epsilon) * gain + bias`.
#[derive(Clone, Debug)]
pub struct Norm {
    /// Without this the mean is taken to be zero, which makes the variance a mean square.
    pub is_centred: bool,
    /// What is added to the mean square before its root is taken.
    pub epsilon: f64,
    /// What each channel is then multiplied by.
    pub gains: Vec<f32>,
    /// What is then added to each channel.
    pub biases: Vec<f32>,
}

fn onnx_axes(node: &OnnxNode) -> Result<Vec<usize>> {
    let axis = (node.attribute)("axis").unwrap_or(-1.0);
    let rank = node.rank as f64;
    ensure!((-rank..rank).contains(&axis), "it names the axis {axis}, and its operand has {rank}");
    let first = axis.rem_euclid(rank) as usize;
    Ok((first..if node.name == "LpNormalization" { first + 1 } else { node.rank }).collect())
}

fn from_onnx(
    node: &OnnxNode,
    Shape { channels, .. }: Shape,
    constants: Constants,
) -> Result<Arc<dyn Operator>> {
    if node.name == "LpNormalization" {
        ensure!((node.attribute)("p").is_none_or(|p| p == 2.0), "only p=2 can be imported");
        let gains = vec![(channels as f32).sqrt().recip(); channels];
        return Ok(Arc::new(Norm { is_centred: false, epsilon: 0.0, gains, biases: vec![0.0; channels] }));
    }
    let first_row = |index: usize, default: f32| match constants.get(index) {
        Some(Some(values)) => values[..channels].to_vec(),
        _ => vec![default; channels],
    };
    Ok(Arc::new(Norm {
        is_centred: node.name == "LayerNormalization",
        epsilon: (node.attribute)("epsilon").unwrap_or(1e-5),
        gains: first_row(0, 1.0),
        biases: first_row(1, 0.0),
    }))
}

impl Operator for Norm {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let channels = inputs[0].channels;
        ensure!(
            [self.gains.len(), self.biases.len()] == [channels; 2],
            "needs a gain and a bias for each of {channels} channels"
        );
        ensure!(
            channels <= norm::MAX_LENGTH,
            "normalises {channels} values, and the limit is {}",
            norm::MAX_LENGTH
        );
        ensure!(finite(&self.gains) && finite(&self.biases), "holds a NaN or an infinity");
        ensure!(
            (0.0..f64::INFINITY).contains(&self.epsilon),
            "has an epsilon that is negative or not finite"
        );
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let length = self.gains.len() as f64;
        let mut values = step.operand(0).to_vec();
        for row in values.chunks_mut(self.gains.len()) {
            let mean = if self.is_centred { row.iter().sum::<f64>() / length } else { 0.0 };
            let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / length;
            let deviation = (variance + self.epsilon).sqrt().max(f64::MIN_POSITIVE);
            for ((value, &gain), &bias) in row.iter_mut().zip(&self.gains).zip(&self.biases) {
                *value = (*value - mean) / deviation * f64::from(gain) + f64::from(bias);
            }
        }
        values
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let input = q.conform(&inputs[0], 1)?;
        let unit = f64::from(1 << norm::UNIT_BITS);
        let scales = q.output_scales(|channel| {
            (f64::from(self.gains[channel].abs()) / unit / MAX_ACTIVATION).max(1e-30)
        });
        let column = |((&gain, &bias), scale): ((&f32, &f32), &f64)| {
            // The half turns the kernel's rounding down into rounding to nearest.
            let [gain, bias] = [f64::from(gain) / scale / unit, f64::from(bias) / scale + 0.5];
            let limit = f64::from(norm::BIAS_LIMIT - 1);
            let shifted = |value: f64, shift: u16| (value * f64::from(1u32 << shift)).round();
            let fits = |&shift: &u16| {
                shifted(gain, shift).abs() <= MAX_ACTIVATION && shifted(bias, shift).abs() <= limit
            };
            let shift = (0..32).rfind(fits).unwrap_or(0);
            norm::Column {
                bias: shifted(bias, shift).clamp(-limit, limit) as i32,
                gain: shifted(gain, shift) as i16,
                shift,
            }
        };
        let columns: Vec<_> = self.gains.iter().zip(&self.biases).zip(&scales).map(column).collect();
        let epsilon = self.epsilon * (columns.len() as f64 / input.scales[0]).powi(2);
        let layer = norm::encode(
            &columns,
            (epsilon as u64).clamp(1, norm::EPSILON_LIMIT - 1),
            self.is_centred,
            q.relu(),
        );
        q.emit(Operation::Layer(layer), &[&input], input.length, scales)
    }

    /// The operator set that is exported has no `LayerNormalization`, so this spells it out.
    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let mean =
            |onnx: &mut Builder, rows: &str| onnx.node("ReduceMean", &[rows], vec![integers("axes", &[2])]);
        let mut rows = onnx.rows(&inputs[0], output.channels);
        if self.is_centred {
            let means = mean(onnx, &rows);
            rows = onnx.node("Sub", &[&rows, &means], vec![]);
        }
        let squares = onnx.node("Mul", &[&rows, &rows], vec![]);
        let variances = mean(onnx, &squares);
        let variances = onnx.with("Add", &variances, &[(self.epsilon as f32).max(f32::MIN_POSITIVE)]);
        let deviations = onnx.node("Sqrt", &[&variances], vec![]);
        rows = onnx.node("Div", &[&rows, &deviations], vec![]);
        rows = onnx.with("Mul", &rows, &self.gains);
        rows = onnx.with("Add", &rows, &self.biases);
        onnx.flat(&rows, output)
    }

    fn consumer(&self, _: usize, _: &Reader) -> Consumer {
        Consumer::OneScale
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn rescaled(&self, gains_and_offsets: &[[f64; 2]]) -> Option<Arc<dyn Operator>> {
        let mut scaled = self.gains.len().is_multiple_of(gains_and_offsets.len()).then(|| self.clone())?;
        for (channel, (gain, bias)) in scaled.gains.iter_mut().zip(&mut scaled.biases).enumerate() {
            let [factor, term] = cyclic(gains_and_offsets, channel).map(|number| number as f32);
            (*gain, *bias) = (*gain * factor, *bias * factor + term);
        }
        Some(Arc::new(scaled))
    }
}
