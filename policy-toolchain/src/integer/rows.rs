//! Turns a node's matrices into integer rows.

use anyhow::{Context, Result};
use policy_runtime::internal::{DenseRow, Operation, Scale, Width};
use rayon::prelude::*;

use super::rounding::Rounder;
use super::{
    Activations, CalibratedMatrix, Consumer, MAX_ACTIVATION, Quantizing, Samples, largest, multiplier_above,
    widened,
};
use crate::progress::Progress;
use crate::tensor::{Matrix, Product, dot};

const MAX_WEIGHT: f64 = 127.0;
const MAX_SUM: f64 = i32::MAX as f64;

/// Returns how many stored weights make one unit of the accumulator.
pub(super) fn subdivisions(width: Width) -> f64 {
    f64::from(Width::Int8.reach() / width.reach())
}

/// Returns what an input of 1, as an integer, adds to a row's real sum, for each input.
fn gains(row: &[f64], input_scales: &[f64]) -> Vec<f64> {
    row.iter().zip(input_scales.iter().cycle()).map(|(weight, scale)| weight * scale).collect()
}

/// Returns the finest scale of the accumulator at which the weights, and the accumulator itself, should fit.
fn finest_unit(gains: &[f64], mean: f64) -> f64 {
    let reach = MAX_ACTIVATION * gains.iter().map(|gain| gain.abs()).sum::<f64>();
    (largest(gains.iter().copied()) / MAX_WEIGHT).max((reach + mean.abs()) / MAX_SUM).max(1e-30)
}

impl Quantizing<'_> {
    /// Quantizes a dense layer or a convolution. `operation` makes the encoder's from the rows of each of its matrices.
    pub(crate) fn weighted(
        &mut self,
        input: &Activations,
        operation: impl FnOnce(Vec<Vec<DenseRow>>) -> Operation,
    ) -> Result<Activations> {
        let (passes, scales) = self.rows(input, self.next)?;
        let samples = self.simulate(&passes, if self.is_read { &input.samples } else { &[] })?;
        Ok(self.push(operation(passes), &[input], self.output.size(), scales, samples))
    }

    /// Rounds the weights. Returns the integer rows of each of the node's matrices, and the scales of their sums.
    ///
    /// The input may have offsets, as each bias is chosen from the row's mean.
    pub(crate) fn rows(
        &self,
        input: &Activations,
        next: &Consumer,
    ) -> Result<(Vec<Vec<DenseRow>>, Vec<f64>)> {
        let Samples { observations, visited, is_large, progress, .. } = self.samples;
        let matrices = &self.calibrated.matrices;
        // A fixed-point multiplier is below a half, so an output is coarser than the accumulator. The margin leaves room to
        // coarsen the accumulator when a sum turns out not to fit.
        let scales =
            self.scales_for(next, |row| {
                8.0 * largest(matrices.iter().map(|matrix| {
                    finest_unit(&gains(&matrix.weights[row], &input.scales), matrix.means[row])
                }))
            });
        let round = |matrix: &CalibratedMatrix| {
            if self.is_mock_up() {
                // Each layer gets its own bias, as two layers with equal parameters would share them.
                let row = DenseRow {
                    weights: vec![0; matrix.patches.size()],
                    bias: self.nodes.len() as i32,
                    scale: Scale::new(0, 0),
                };
                return Ok(vec![row; matrix.weights.len()]);
            }
            // A recurrent layer may have several samples for each observation.
            let samples = input.samples.split_at(input.samples.len() / observations.len() * visited);
            let rounder = Rounder::new(samples.into(), &matrix.patches, is_large, progress)?;
            rows(matrix, self.width, input, &scales, &rounder, progress)
        };
        Ok((matrices.iter().map(round).collect::<Result<_>>()?, scales))
    }

    /// Returns what the runtime's kernels would output for each sample. The host's float SIMD is faster than they are.
    fn simulate(&self, passes: &[Vec<DenseRow>], samples: &[Vec<i16>]) -> Result<Vec<Vec<i16>>> {
        let Samples { is_large, progress, .. } = self.samples;
        let size = self.output.size();
        let floor = if self.relu() { 0 } else { i16::MIN };
        let prepare = |(&CalibratedMatrix { patches, .. }, rows): (&CalibratedMatrix, &Vec<DenseRow>)| {
            let weights = rows.iter().flat_map(|row| &row.weights).map(|&weight| weight.into()).collect();
            let affines: Vec<_> = rows.iter().map(|row| [row.bias.into(), row.scale.factor()]).collect();
            (Product::new(Matrix { patches, weights }, is_large), patches, affines)
        };
        let (passes, part): (Vec<_>, _) = (
            self.calibrated.matrices.iter().zip(passes).map(prepare).collect(),
            subdivisions(self.width).recip(),
        );
        let outputs = |sample: &Vec<i16>| {
            progress.tick()?;
            let input = widened(sample);

            let mut products = vec![0.0; size];
            let mut outputs = vec![0; size];
            for (product, patches, affines) in &passes {
                product.apply(&input, &mut products);
                for start in (0..patches.count()).map(|position| patches.target(position) * affines.len()) {
                    for ((output, product), [bias, factor]) in
                        outputs[start..].iter_mut().zip(&products[start..]).zip(affines)
                    {
                        *output = floor.max(((product * part + bias) * factor).floor() as i16);
                    }
                }
            }
            Ok(outputs)
        };
        samples.par_iter().map(outputs).collect()
    }
}

fn rows(
    matrix: &CalibratedMatrix,
    width: Width,
    input: &Activations,
    scales: &[f64],
    rounder: &Rounder,
    progress: &Progress,
) -> Result<Vec<DenseRow>> {
    let quantize_row = |row: usize| {
        let gains = gains(&matrix.weights[row], &input.scales);
        let mean = matrix.means[row];
        let scale = scales[row];
        let mut factor = finest_unit(&gains, mean) / scale;
        loop {
            progress.tick()?;
            let multiplier = multiplier_above(factor).context("a row's sum cannot be made to fit 32 bits")?;
            let unit = multiplier.factor() * scale;
            let parts = subdivisions(width);
            let ideal: Vec<f64> = gains.iter().map(|gain| gain / unit * parts).collect();
            let weights = rounder.round(&ideal, MAX_WEIGHT * parts);
            // The bias is chosen last, so that the mean output is the float layer's whatever went wrong before. Adding
            // half the scale turns the kernels' rounding down into rounding to nearest.
            let bias = ((mean + scale / 2.0) / unit - dot(&weights, &rounder.means) / parts).round();
            if f64::from(width.reach()) * weights.iter().map(|weight| weight.abs()).sum::<f64>() + bias.abs()
                <= MAX_SUM
            {
                return Ok(DenseRow {
                    weights: weights.iter().map(|&weight| weight as i16).collect(),
                    bias: bias as i32,
                    scale: multiplier,
                });
            }
            factor *= 1.1;
        }
    };
    (0..matrix.weights.len()).into_par_iter().map(quantize_row).collect()
}
