//! One dense layer or LayerNorm: how its parameters are stored, its forward pass, and its weight and input gradients.

use std::ops::Range;

use super::dots::{Dots, MAX_DOTS};
use super::elementwise::{
    AddRows, Elu, EluBackward, LeakyRelu, Relu, Silu, SiluBackward, Tanh, TanhBackward,
};
use super::instructions::InstructionSet;
use super::matrix::{CACHE_LINE, Floats, padded, span, transpose};
use super::norm::{GainGradient, LayerNorm, LayerNormBackward};
use super::product::{Finish, Product, Start, Strided};
use super::shards::Shards;
use crate::nn::HiddenActivation;
use crate::nn::mlp::LayerShape;

/// A dense layer or a LayerNorm. Its methods take the whole network's parameters, and matrices with a padded row for each sample.
///
/// The layer's "sums" are its pre-activations.
pub(super) struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    /// The activation of the outputs. The last layer has none, and nor has one before a LayerNorm.
    pub activation: Option<HiddenActivation>,
    instructions: InstructionSet,
    /// Whether this is an output layer that is narrow enough for [`Dots`]. Its weights then have a row for each
    /// output, and otherwise a row for each input.
    is_narrow: bool,
    is_norm: bool,
    weights: Range<usize>,
    biases: Range<usize>,
    /// A copy of the weights with a row for each output, which the backward pass needs.
    transposed: Floats,
    is_transposed_current: bool,
}

impl Layer {
    /// Makes a layer whose parameters begin at the index `start`.
    pub(super) fn new(
        &LayerShape { inputs, outputs, activation, is_norm, is_last, .. }: &LayerShape,
        start: usize,
        instructions: InstructionSet,
    ) -> Self {
        let is_narrow = is_last && outputs <= MAX_DOTS;
        let rows = if is_norm { 1 } else { inputs };
        let length = if is_narrow { outputs * padded(inputs) } else { rows * padded(outputs) };
        Self {
            inputs,
            outputs,
            activation,
            instructions,
            is_narrow,
            is_norm,
            weights: start..start + length,
            biases: start + length..start + length + padded(outputs),
            transposed: Floats::default(),
            is_transposed_current: false,
        }
    }

    pub(super) fn end(&self) -> usize {
        self.biases.end
    }

    /// Returns where each parameter is stored, in [`Mlp`](crate::nn::Mlp)'s order.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        let [output_step, input_step] =
            if self.is_narrow { [padded(self.inputs), 1] } else { [1, padded(self.outputs)] };
        let columns = if self.is_norm { 1 } else { self.inputs };
        let row = move |output| (0..columns).map(move |input| output * output_step + input * input_step);
        let weights = (0..self.outputs).flat_map(row).map(|offset| self.weights.start + offset);
        weights.chain(self.biases.clone().take(self.outputs))
    }

    pub(super) fn note_changed_weights(&mut self) {
        self.is_transposed_current = false;
    }

    /// Whether the backward pass through this layer's activation needs the pre-activations.
    pub(super) fn keeps_sums(&self) -> bool {
        self.activation.is_some_and(HiddenActivation::needs_input_for_gradient)
    }

    /// Writes the outputs, and copies the pre-activations into `sums` if it is given.
    pub(super) fn forward(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        outputs: &mut [f32],
        sums: Option<&mut [f32]>,
    ) {
        let weights = &parameters[self.weights.clone()];
        let bias = &parameters[self.biases.clone()];
        if self.is_narrow {
            let depth = self.inputs;
            let result_stride = padded(self.outputs);
            return self.instructions.run(Dots {
                depth,
                left: inputs,
                right: weights,
                bias,
                result: outputs,
                result_stride,
            });
        }
        if self.is_norm {
            self.instructions.run(LayerNorm(&weights[..self.outputs], bias, inputs, outputs));
        } else {
            self.instructions.run(Product {
                rows: inputs.len() / padded(self.inputs),
                depth: self.inputs,
                columns: self.outputs,
                left: Strided::new(inputs, self.inputs),
                right: weights,
                start: Start::Bias(bias),
                finish: if self.activation == Some(HiddenActivation::Relu) {
                    Finish::Relu
                } else {
                    Finish::Keep
                },
                result: outputs,
            });
        }
        if let Some(sums) = sums {
            sums.copy_from_slice(outputs);
        }
        match self.activation {
            Some(HiddenActivation::Elu) => self.instructions.run(Elu(outputs)),
            Some(HiddenActivation::Silu) => self.instructions.run(Silu(outputs)),
            Some(HiddenActivation::Tanh) => self.instructions.run(Tanh(outputs)),
            Some(HiddenActivation::LeakyRelu) => self.instructions.run(LeakyRelu(outputs, None)),
            Some(HiddenActivation::Relu) if self.is_norm => self.instructions.run(Relu(outputs)),
            Some(HiddenActivation::Relu) | None => {}
        }
    }

    /// Adds these samples' weight and bias gradients to `gradient`. `grads` is the gradient at the pre-activations.
    pub(super) fn accumulate(&self, inputs: &[f32], grads: &[f32], gradient: &mut [f32]) {
        self.instructions.run(AddRows(grads, &mut gradient[self.biases.clone()]));
        if self.is_norm {
            return self.instructions.run(GainGradient(
                inputs,
                grads,
                &mut gradient[self.weights.clone()][..self.outputs],
            ));
        }
        let mut sides = [(inputs, self.inputs), (grads, self.outputs)];
        if self.is_narrow {
            sides.reverse();
        }
        let [(left, rows), (right, columns)] = sides;
        self.instructions.run(Product {
            rows,
            depth: inputs.len() / padded(self.inputs),
            columns,
            left: Strided::new(left, rows).transposed(),
            right,
            start: Start::Existing,
            finish: Finish::Keep,
            result: &mut gradient[self.weights.clone()],
        });
    }

    /// Refreshes the transposed weights. It must be called between a change of the weights and [`Self::backward`].
    pub(super) fn prepare_backward(&mut self, parameters: &[f32], shards: Shards) {
        if !self.is_narrow && !self.is_norm && !std::mem::replace(&mut self.is_transposed_current, true) {
            let Self { inputs, outputs, .. } = *self;
            let weights = &parameters[self.weights.clone()];
            self.transposed.grow(outputs * padded(inputs));
            let parts = shards.rows(outputs, CACHE_LINE, &mut self.transposed, padded(inputs));
            shards.for_each(parts, |(columns, to)| transpose(weights, [inputs, outputs], columns, to));
        }
    }

    /// Takes `grads` back through the weights, and through any `activation` of the layer before.
    ///
    /// `kept` is that layer's pre-activations if it [keeps them](Self::keeps_sums), and otherwise its outputs.
    pub(super) fn backward(
        &self,
        parameters: &[f32],
        grads: &[f32],
        (kept, activation): (&[f32], Option<HiddenActivation>),
        result: &mut [f32],
    ) {
        let weights = &parameters[self.weights.clone()];
        if self.is_norm {
            return self.instructions.run(LayerNormBackward(&weights[..self.outputs], kept, grads, result));
        }
        self.instructions.run(Product {
            rows: grads.len() / padded(self.outputs),
            depth: self.outputs,
            columns: self.inputs,
            left: Strided::new(grads, self.outputs),
            right: if self.is_narrow { weights } else { &self.transposed },
            start: Start::Zero,
            finish: if activation == Some(HiddenActivation::Relu) {
                Finish::WherePositive(kept)
            } else {
                Finish::Keep
            },
            result,
        });
        match activation {
            Some(HiddenActivation::Elu) => self.instructions.run(EluBackward(result, kept)),
            Some(HiddenActivation::Silu) => self.instructions.run(SiluBackward(result, kept)),
            Some(HiddenActivation::Tanh) => self.instructions.run(TanhBackward(result, kept)),
            Some(HiddenActivation::LeakyRelu) => self.instructions.run(LeakyRelu(result, Some(kept))),
            Some(HiddenActivation::Relu) | None => {}
        }
    }

    /// Takes `grads` back through the weights to the given `columns` of the inputs. The rows of `result` have no padding.
    pub(super) fn backward_to(
        &self,
        columns: &Range<usize>,
        parameters: &[f32],
        grads: &[f32],
        result: &mut [f32],
    ) {
        let weights = &parameters[self.weights.clone()];
        if !self.is_narrow {
            let right = &weights[span(columns, padded(self.outputs))];
            let depth = self.outputs;
            let result_stride = columns.len();
            return self.instructions.run(Dots {
                depth,
                left: grads,
                right,
                bias: &[],
                result,
                result_stride,
            });
        }
        // Only a network with no hidden layer comes here.
        for (grads, result) in grads.chunks(padded(self.outputs)).zip(result.chunks_mut(columns.len())) {
            for (result, column) in result.iter_mut().zip(columns.clone()) {
                let terms = weights.chunks(padded(self.inputs)).zip(grads);
                *result = terms.map(|(row, grad)| row[column] * grad).sum();
            }
        }
    }
}
