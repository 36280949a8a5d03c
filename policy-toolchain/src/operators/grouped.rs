//! A convolution in which each filter reads only its own group of channels. With one channel in a group it is depthwise.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use policy_runtime::internal::{Operation, grouped};

use super::{Dense, Operator, Step};
use crate::integer::{Activations, MAX_ACTIVATION, Quantizing, largest, multiplier_above};
use crate::onnx_writer::{Builder, Wire, integer, window_attributes};
use crate::tensor::{Patches, Shape, Window, dot};

const MAX_SUM: f64 = i32::MAX as f64;

#[derive(Clone, Debug)]
pub(crate) struct Grouped {
    /// The weights are by filter, channel of its group, row and column, as in PyTorch.
    pub filters: Dense,
    pub window: Window,
    pub groups: usize,
}

impl Grouped {
    /// Returns a filter's weights by row, column and channel, each with the channel of the input that it reads.
    fn filter(&self, index: usize) -> impl Iterator<Item = (f64, usize)> {
        let (count, taps) = (self.filters.inputs(), self.window.taps());
        let depth = count / taps;
        let first = index / (self.filters.bias.len() / self.groups) * depth;
        let weights = &self.filters.weights[index * count..];
        (0..count)
            .map(move |place| (weights[place % depth * taps + place / depth].into(), first + place % depth))
    }
}

impl Operator for Grouped {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let (channels, count, groups) = (inputs[0].channels, self.filters.bias.len(), self.groups);
        let output = self.window.output(inputs[0], None, count)?;
        ensure!(
            channels.is_multiple_of(groups) && count.is_multiple_of(groups),
            "cannot share {channels} channels and {count} filters among {groups} groups"
        );
        self.filters.check(self.window.taps() * (channels / groups)).map(|()| output)
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let channels = step.inputs[0].channels;
        let patches =
            Patches::of(&self.window.geometry(step.inputs[0], None).expect("the graph was validated"));
        let depth = channels / self.groups;
        let weights: Vec<f64> = (0..self.filters.bias.len())
            .flat_map(|index| self.filter(index))
            .map(|(weight, _)| weight)
            .collect();
        let per_group = self.filters.bias.len() / self.groups;
        let (mut patch, mut own) = (vec![0.0; patches.size()], Vec::new());
        let mut sums = Vec::with_capacity(step.output.size());
        for position in 0..patches.count() {
            patches.gather(step.operand(0), position, 0.0, &mut patch);
            for (index, (weights, &bias)) in
                weights.chunks(self.filters.inputs()).zip(&self.filters.bias).enumerate()
            {
                if index.is_multiple_of(per_group) {
                    own.clear();
                    own.extend(
                        patch.chunks(channels).flat_map(|pixel| &pixel[index / per_group * depth..][..depth]),
                    );
                }
                sums.push(f64::from(bias) + dot(weights, &own));
            }
        }
        sums
    }

    /// The weights always get 16 bits. They are few, so each is simply rounded to the finest step at which the sum fits.
    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let input = q.conform(&inputs[0], q.inputs[0].channels)?;
        let gains = |index| -> Vec<f64> {
            self.filter(index).map(|(weight, channel)| weight * input.scales[channel]).collect()
        };
        let reach = |weights: &[f64], bias: f64| {
            32768.0 * weights.iter().map(|weight| weight.abs()).sum::<f64>() + bias.abs()
        };
        let finest_unit = |index: usize| {
            let gains = gains(index);
            (reach(&gains, self.filters.bias[index].into()) / MAX_SUM)
                .max(largest(gains) / MAX_ACTIVATION)
                .max(1e-30)
        };
        let scales = q.output_scales(|index| 8.0 * finest_unit(index));
        let round = |(index, &scale): (usize, &f64)| {
            let mut factor = finest_unit(index) / scale;
            loop {
                let multiplier =
                    multiplier_above(factor).context("a filter's sum cannot be made to fit 32 bits")?;
                let unit = multiplier.factor() * scale;
                let weights: Vec<f64> = gains(index).iter().map(|gain| (gain / unit).round()).collect();
                // Adding half the scale turns the kernel's rounding down into rounding to nearest.
                let bias = ((f64::from(self.filters.bias[index]) + scale / 2.0) / unit).round();
                if reach(&weights, bias) <= MAX_SUM {
                    return Ok((
                        bias as i32,
                        multiplier,
                        weights.iter().map(|&weight| weight as i16).collect::<Vec<_>>(),
                    ));
                }
                factor *= 1.02;
            }
        };
        let filters = scales.iter().enumerate().map(round).collect::<Result<Vec<_>>>()?;
        let filters: Vec<_> =
            filters.iter().map(|(bias, scale, weights)| (*bias, *scale, &weights[..])).collect();
        let layer =
            grouped::encode(self.window.geometry(q.inputs[0], None)?, self.groups, &filters, q.relu());
        q.emit(Operation::Layer(layer), &[&input], q.output.size(), scales)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let image = onnx.image(&inputs[0]);
        let channels = [output.channels, inputs[0].shape.channels / self.groups];
        let weights = onnx.floats(&[channels, self.window.kernel].concat(), &self.filters.weights);
        let bias = onnx.floats(&[output.channels], &self.filters.bias);
        let attributes =
            [window_attributes(&self.window), vec![integer("group", self.groups as i64)]].concat();
        Wire::image(onnx.node("Conv", &[&image, &weights, &bias], attributes), output)
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn rescaled(&self, gains_and_offsets: &[[f64; 2]]) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self {
            filters: self.filters.scaled(gains_and_offsets, self.filters.inputs())?,
            ..*self
        }))
    }

    fn products(&self, output: Shape) -> usize {
        self.filters.weights.len().saturating_mul(output.pixels())
    }
}
