//! LayerNorm, forwards and backwards, on padded rows. The backward passes work each row's moments out again.

use pulp::{Simd, WithSimd};

use super::elementwise::kernels;
use super::matrix::{CACHE_LINE, padded};
use crate::nn::mlp::LAYER_NORM_EPSILON;

kernels! {
    /// Writes the padding of `outputs` too, as zeros.
    LayerNorm(gains: &'a [f32], biases: &'a [f32], inputs: &'a [f32], outputs: &'a mut [f32]) -> () {
        let width = gains.len();
        for (inputs, outputs) in inputs.chunks_exact(padded(width)).zip(outputs.chunks_exact_mut(padded(width))) {
            let [mean, scale] = moments(&inputs[..width]);
            for (((output, input), gain), bias) in outputs.iter_mut().zip(inputs).zip(gains).zip(biases) {
                *output = (input - mean) * scale * gain + bias;
            }
            outputs[width..].fill(0.0);
        }
    }

    /// Adds these samples' part to the gradient at the gains.
    GainGradient(inputs: &'a [f32], grads: &'a [f32], gradient: &'a mut [f32]) -> () {
        let width = gradient.len();
        for (inputs, grads) in inputs.chunks_exact(padded(width)).zip(grads.chunks_exact(padded(width))) {
            let [mean, scale] = moments(&inputs[..width]);
            for ((sum, input), grad) in gradient.iter_mut().zip(inputs).zip(grads) {
                *sum += grad * (input - mean) * scale;
            }
        }
    }

    /// Takes `grads` back to the inputs.
    LayerNormBackward(gains: &'a [f32], inputs: &'a [f32], grads: &'a [f32], results: &'a mut [f32]) -> () {
        let (width, stride) = (gains.len(), padded(gains.len()));
        for ((inputs, grads), results) in inputs.chunks_exact(stride).zip(grads.chunks_exact(stride)).zip(results.chunks_exact_mut(stride)) {
            let (inputs, results) = (&inputs[..width], &mut results[..width]);
            let [mean, scale] = moments(inputs);
            for ((result, grad), gain) in results.iter_mut().zip(grads).zip(gains) {
                *result = grad * gain;
            }
            let shift = average(results, inputs, |grad, _| grad);
            let stretch = average(results, inputs, |grad, input| grad * (input - mean)) * scale * scale;
            for (result, input) in results.iter_mut().zip(inputs) {
                *result = (*result - shift - stretch * (input - mean)) * scale;
            }
        }
    }
}

/// Returns a row's mean, and the inverse of its standard deviation.
#[inline(always)]
fn moments(row: &[f32]) -> [f32; 2] {
    let mean = average(row, row, |value, _| value);
    let variance = average(row, row, |value, _| (value - mean) * (value - mean));
    [mean, (variance + LAYER_NORM_EPSILON).sqrt().recip()]
}

/// Averages a term over two rows. It keeps a sum for each lane, so that the loop vectorises.
#[inline(always)]
fn average(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut sums = [0.0; CACHE_LINE];
    for (first, second) in first.chunks(CACHE_LINE).zip(second.chunks(CACHE_LINE)) {
        for ((sum, &first), &second) in sums.iter_mut().zip(first).zip(second) {
            *sum += term(first, second);
        }
    }
    sums.iter().sum::<f32>() / first.len() as f32
}
