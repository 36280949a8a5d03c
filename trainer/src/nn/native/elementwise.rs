//! Elementwise kernels, as plain loops that the compiler vectorises for each instruction set.

use std::f32::consts::{LN_2, LOG2_E};

use pulp::{Simd, WithSimd};

use super::matrix::CACHE_LINE;
use crate::nn::activation::LEAKY_RELU_SLOPE;
use crate::nn::optimizer::OptimizerStep;

macro_rules! kernels {
    ($($(#[$doc:meta])* $name:ident($($field:ident: $type:ty),*) -> $output:ty $body:block)*) => {$(
        $(#[$doc])*
        pub(super) struct $name<'a>($(pub $type),*);

        impl<'a> WithSimd for $name<'a> {
            type Output = $output;

            #[inline(always)]
            fn with_simd<S: Simd>(self, _: S) -> $output {
                let Self($($field),*) = self;
                $body
            }
        }
    )*};
}
pub(super) use kernels;

kernels! {
    Relu(values: &'a mut [f32]) -> () {
        for value in values {
            *value = if *value < 0.0 { 0.0 } else { *value };
        }
    }

    Tanh(values: &'a mut [f32]) -> () {
        for value in values {
            *value = tanh(*value);
        }
    }

    /// Takes a gradient back through the tanh that gave `outputs`.
    TanhBackward(gradient: &'a mut [f32], outputs: &'a [f32]) -> () {
        for (gradient, output) in gradient.iter_mut().zip(outputs) {
            *gradient *= 1.0 - output * output;
        }
    }

    /// Applies a leaky ReLU. Given the `inputs` of one, it takes the gradient in `values` back through it instead.
    LeakyRelu(values: &'a mut [f32], inputs: Option<&'a [f32]>) -> () {
        for (index, value) in values.iter_mut().enumerate() {
            *value *= if inputs.map_or(*value, |inputs| inputs[index]) < 0.0 { LEAKY_RELU_SLOPE } else { 1.0 };
        }
    }

    Elu(values: &'a mut [f32]) -> () {
        for value in values {
            *value = elu(*value);
        }
    }

    /// Takes a gradient back through the ELU that gave `outputs`. Below zero, its derivative is its output plus one.
    EluBackward(gradient: &'a mut [f32], outputs: &'a [f32]) -> () {
        for (gradient, output) in gradient.iter_mut().zip(outputs) {
            *gradient *= 1.0 + output.min(0.0);
        }
    }

    Silu(values: &'a mut [f32]) -> () {
        for value in values {
            *value *= sigmoid(*value);
        }
    }

    /// Takes a gradient back through the SiLU that was given `inputs`.
    SiluBackward(gradient: &'a mut [f32], inputs: &'a [f32]) -> () {
        for (gradient, &input) in gradient.iter_mut().zip(inputs) {
            let share = sigmoid(input);
            *gradient *= share * (1.0 + input * (1.0 - share));
        }
    }

    /// Adds every row of a matrix to `sums`, which is one padded row.
    AddRows(rows: &'a [f32], sums: &'a mut [f32]) -> () {
        let lines = sums.len() / CACHE_LINE;
        for (index, line) in sums.as_chunks_mut::<CACHE_LINE>().0.iter_mut().enumerate() {
            let mut sum = *line;
            for row in rows.as_chunks::<CACHE_LINE>().0.chunks_exact(lines) {
                for (sum, value) in sum.iter_mut().zip(row[index]) {
                    *sum += value;
                }
            }
            *line = sum;
        }
    }

    /// Returns the Euclidean norm of `values`, whose length must be a whole number of cache lines.
    Norm(values: &'a [f32]) -> f32 {
        let mut sums = [0.0; CACHE_LINE];
        for line in values.as_chunks::<CACHE_LINE>().0 {
            for (sum, value) in sums.iter_mut().zip(line) {
                *sum += value * value;
            }
        }
        sums.iter().sum::<f32>().sqrt()
    }

    ApplyStep(step: OptimizerStep, parameters: &'a mut [f32], gradient: &'a [f32], moments: [&'a mut [f32]; 2]) -> () {
        let [means, squares] = moments;
        for (((parameter, gradient), mean), square) in parameters.iter_mut().zip(gradient).zip(means).zip(squares) {
            step.apply(parameter, *gradient, [mean, square]);
        }
    }

    /// Moves each value the fraction `rate` of the way to its goal.
    Lerp(values: &'a mut [f32], goals: &'a [f32], rate: f32) -> () {
        for (value, goal) in values.iter_mut().zip(goals) {
            *value += rate * (goal - *value);
        }
    }
}

/// Beyond this, exp is too large or too small to matter in ELU and SiLU, and is still a normal float.
const MAX_EXPONENT: f32 = 80.0;

/// Approximates tanh to within a few units in the last place, with no branch or call, so that it vectorises.
#[inline(always)]
pub(super) fn tanh(value: f32) -> f32 {
    const SATURATED: f32 = 10.0;
    let growth = exp2_minus_one(value.clamp(-SATURATED, SATURATED) * (2.0 * LOG2_E));
    growth / (growth + 2.0)
}

#[inline(always)]
fn elu(value: f32) -> f32 {
    let below_zero = exp2_minus_one(value.clamp(-MAX_EXPONENT, 0.0) * LOG2_E);
    if value < 0.0 { below_zero } else { value }
}

#[inline(always)]
fn sigmoid(value: f32) -> f32 {
    1.0 / (2.0 + exp2_minus_one(value.clamp(-MAX_EXPONENT, MAX_EXPONENT) * -LOG2_E))
}

#[inline(always)]
fn exp2_minus_one(exponent: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let rounded = exponent + ROUNDER;
    let rest = (exponent - (rounded - ROUNDER)) * LN_2;
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    // This is the Taylor series of exp(rest) - 1, which keeps its precision near zero.
    let mut series = 1.0 / 5040.0;
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0] {
        series = series * rest + 1.0 / factorial;
    }
    power * (series * rest) + (power - 1.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn tanh_keeps_its_relative_precision_everywhere() {
        let grid = (-12_000..12_000).map(|step| step as f32 / 1000.0);
        for value in grid.chain([1e-30, -1e-6, 1e30, f32::NEG_INFINITY]) {
            let found = super::tanh(value);
            let expected = f64::from(value).tanh() as f32;
            assert!((found - expected).abs() <= 5e-7 * expected.abs(), "{value}: {found} against {expected}");
        }
        assert!(super::tanh(f32::NAN).is_nan());
    }

    #[test]
    fn elu_and_the_sigmoid_keep_their_precision_everywhere() {
        let grid = (-30_000..30_000).map(|step| step as f32 / 1000.0);
        for value in grid.chain([0.0, -1e-20, 1e30, -1e30]) {
            let exact = f64::from(value);
            let elu = if exact < 0.0 { exact.exp_m1() } else { exact };
            for (found, expected) in
                [(super::elu(value), elu), (super::sigmoid(value), 1.0 / (1.0 + (-exact).exp()))]
            {
                let error = (f64::from(found) - expected).abs();
                assert!(error <= 3e-6 * expected.abs() + 1e-30, "{value}: {found} against {expected}");
            }
        }
        assert!(super::elu(f32::NAN).is_nan() && super::sigmoid(f32::NAN).is_nan());
    }
}
