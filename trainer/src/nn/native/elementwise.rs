//! Elementwise kernels, as plain loops that the compiler vectorises for each instruction set.

use pulp::{Simd, WithSimd};

use super::matrix::CACHE_LINE;
use crate::nn::activation::LEAKY_RELU_SLOPE;
use crate::nn::math::{elu, sigmoid, tanh};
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

    /// Returns the sum of the squares of `values`, whose length must be a whole number of cache lines.
    SquaredNorm(values: &'a [f32]) -> f32 {
        let mut sums = [0.0; CACHE_LINE];
        for line in values.as_chunks::<CACHE_LINE>().0 {
            for (sum, value) in sums.iter_mut().zip(line) {
                *sum += value * value;
            }
        }
        sums.iter().sum()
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
