//! Multiplies each value by a gain, adds an offset, and clips it.

use anyhow::{Result, ensure};

use super::{Operator, Step};
use crate::integer::{Activations, MAX_ACTIVATION, Quantizing, RealChannel, UNBOUNDED, largest};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::{Shape, common_period, cyclic, finite, shortest_period};

/// Each list repeats over the values.
#[derive(Clone, Debug)]
pub(crate) struct Affine {
    pub gains_and_offsets: Vec<[f64; 2]>,
    /// These may be infinite.
    pub bounds: Vec<[f64; 2]>,
}

impl Affine {
    pub(crate) fn new(gains_and_offsets: Vec<[f64; 2]>, bounds: Vec<[f64; 2]>) -> Self {
        Self { gains_and_offsets: shortest_period(gains_and_offsets), bounds: shortest_period(bounds) }
    }

    pub(crate) fn unclipped(gains_and_offsets: Vec<[f64; 2]>) -> Self {
        Self::new(gains_and_offsets, vec![UNBOUNDED])
    }

    pub(crate) fn clips(&self) -> bool {
        self.bounds != [UNBOUNDED]
    }

    fn period(&self) -> usize {
        common_period(&[self.gains_and_offsets.len(), self.bounds.len()])
    }
}

impl Operator for Affine {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        ensure!(
            inputs[0].size().is_multiple_of(self.period()),
            "has {} gains for {} values",
            self.period(),
            inputs[0]
        );
        ensure!(finite(self.gains_and_offsets.as_flattened()), "holds a NaN or an infinity");
        ensure!(self.bounds.iter().all(|[low, high]| low <= high), "clips to a range that holds no value");
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let each =
            step.operand(0).iter().zip(self.gains_and_offsets.iter().cycle()).zip(self.bounds.iter().cycle());
        each.map(|((value, [gain, offset]), &[low, high])| (value * gain + offset).clamp(low, high)).collect()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let input = &inputs[0];
        let period = common_period(&[self.period(), input.scales.len(), input.offsets.len()]);
        let own = |index| cyclic(&self.gains_and_offsets, index);
        // A positive gain and an offset change only what the numbers stand for, and so take no layer.
        if !self.clips()
            && !q.relu()
            && !q.wants_one_scale()
            && self.gains_and_offsets.iter().all(|[gain, _]| *gain > 0.0)
        {
            let scales = (0..period).map(|index| cyclic(&input.scales, index) * own(index)[0]).collect();
            let offsets = (0..period)
                .map(|index| cyclic(&input.offsets, index) * own(index)[0] + own(index)[1])
                .collect();
            return Ok(Activations {
                scales: shortest_period(scales),
                offsets: shortest_period(offsets),
                ..input.clone()
            });
        }
        let channel = |index| {
            let [gain, offset] = own(index);
            let bounds =
                cyclic(&self.bounds, index).map(|bound| if q.relu() { bound.max(0.0) } else { bound });
            RealChannel { gains: [gain; 2], offset, bounds }
        };
        let mut channels: Vec<RealChannel> = (0..self.period()).map(channel).collect();
        let finest =
            largest((0..period).map(|index| cyclic(&input.scales, index) * own(index)[0])) / MAX_ACTIVATION;
        let scales = q.output_scales(|_| finest.max(1e-30));
        // A bound of the layer's own is not counted as saturation, wherever in a file the layer stands.
        if q.calibrated.activation.flat_beyond().is_some() {
            let end = scales[0] * (MAX_ACTIVATION - 1.0);
            channels
                .iter_mut()
                .for_each(|channel| channel.bounds = channel.bounds.map(|bound| bound.clamp(-end, end)));
        }
        q.affine(input, &channels, scales)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let period = self.period();
        let narrow = |list: &[[f64; 2]]| -> Vec<[f32; 2]> {
            (0..period).map(|index| cyclic(list, index).map(|number| number as f32)).collect()
        };
        let mut rows = onnx.rows(&inputs[0], period);
        for (side, operator) in ["Mul", "Add"].into_iter().enumerate() {
            rows = onnx.with(
                operator,
                &rows,
                &narrow(&self.gains_and_offsets).iter().map(|pair| pair[side]).collect::<Vec<_>>(),
            );
        }
        if self.clips() {
            rows = onnx.clip(&rows, &narrow(&self.bounds));
        }
        onnx.flat(&rows, output)
    }

    fn takes_activation(&self) -> bool {
        true
    }
}
