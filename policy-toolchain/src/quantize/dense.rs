//! Turns one float layer into integer rows.

use anyhow::{Context, Result};
use policy_runtime::internal::{DenseRow, Width};
use rayon::prelude::*;

use super::network::{Layer, Matrix};
use super::rounding::Rounder;
use super::{Activations, MAX_ACTIVATION, Quantizer, largest, multiplier_above, widened};
use crate::activation::Activation;
use crate::graph::{self, Product, dot};
use crate::progress::Progress;

const MAX_WEIGHT: f64 = 127.0;
const MAX_SUM: f64 = i32::MAX as f64;

/// Returns how many stored weights make one unit of the accumulator.
fn subdivisions(width: Width) -> f64 {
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

/// Returns the finest scale that each output channel can have. A fixed-point multiplier is below a half, so that is
/// coarser than the accumulator's. The margin lets [`rows`] coarsen the accumulator when a sum turns out not to fit.
pub(super) fn finest_scales(layer: &Layer, input_scales: &[f64]) -> Vec<f64> {
    let finest = |row: usize| {
        largest(
            layer
                .matrices
                .iter()
                .map(|matrix| finest_unit(&gains(&matrix.weights[row], input_scales), matrix.means[row])),
        )
    };
    (0..layer.output.channels).map(|row| 8.0 * finest(row)).collect()
}

impl Quantizer<'_> {
    /// Rounds the weights, and returns the integer rows of each of the layer's matrices.
    pub(super) fn round(
        &self,
        layer: &Layer,
        width: Width,
        input: &Activations,
        scales: &[f64],
    ) -> Result<Vec<Vec<DenseRow>>> {
        // A recurrent layer may have several samples for each observation.
        let samples = input.samples.split_at(input.samples.len() / self.observations.len() * self.visited);
        let rows = |matrix: &Matrix| {
            let rounder =
                Rounder::new(samples.into(), &matrix.patches, self.policy.is_large(), self.progress)?;
            rows(matrix, width, input, scales, &rounder, self.progress)
        };
        layer.matrices.iter().map(rows).collect()
    }

    /// Returns what the runtime's kernels would output for each sample.
    pub(super) fn simulate(
        &self,
        layer: &Layer,
        passes: &[Vec<DenseRow>],
        width: Width,
        samples: &[Vec<i16>],
    ) -> Result<Vec<Vec<i16>>> {
        let floor = if layer.activation == Activation::Relu { 0 } else { i16::MIN };
        let prepare = |(&Matrix { patches, .. }, rows): (&Matrix, &Vec<DenseRow>)| {
            let weights = rows.iter().flat_map(|row| &row.weights).map(|&weight| weight.into()).collect();
            let affines: Vec<_> = rows.iter().map(|row| [row.bias.into(), row.scale.factor()]).collect();
            (Product::new(graph::Matrix { patches, weights }, self.policy.is_large()), patches, affines)
        };
        let (passes, part): (Vec<_>, _) =
            (layer.matrices.iter().zip(passes).map(prepare).collect(), subdivisions(width).recip());
        let outputs = |sample: &Vec<i16>| {
            self.progress.tick()?;
            let input = widened(sample);
            let size = layer.output.size();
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
    matrix: &Matrix,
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
