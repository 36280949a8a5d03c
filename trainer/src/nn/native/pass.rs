//! One shard of a batch on its way through a dense network, forwards and back.

use std::ops::Range;

use super::matrix::{Floats, copy_rows, padded, span};
use super::shards::split;
use super::weights::Weights;

/// This many samples go through every layer together, so that their activations stay in the nearest cache.
pub(super) const BLOCK: usize = 48;
/// The product's kernel is quickest on whole tiles of this many rows.
const TILE_ROWS: usize = 6;

/// Splits a shard into as few blocks as possible, of about equal size. A short last block would run the kernels
/// at half speed.
pub(super) fn blocks(samples: usize) -> impl Iterator<Item = Range<usize>> {
    split(samples, samples.div_ceil(BLOCK), TILE_ROWS)
}

/// A shard's buffers. It is aligned so that two threads' passes share no cache line.
#[repr(align(128))]
pub(super) struct Pass {
    /// The shard's place in the last batch.
    samples: Range<usize>,
    /// The shard's inputs, and then each layer's outputs.
    activations: Vec<Floats>,
    /// The pre-activations of each layer whose backward pass needs them.
    sums: Vec<Floats>,
    /// The loss's gradient at each layer's pre-activations, for one block.
    grads: Vec<Floats>,
    /// The loss's gradient at the parameters.
    pub gradient: Floats,
}

/// A loss's gradient at the outputs of a whole batch, and the length of a row.
pub(super) type OutputGradient<'a> = (&'a [f32], usize);

impl Pass {
    pub(super) fn new(Weights { layers, parameters, .. }: &Weights) -> Self {
        Self {
            samples: 0..0,
            activations: vec![Floats::default(); layers.len() + 1],
            sums: vec![Floats::default(); layers.len()],
            grads: layers.iter().map(|layer| Floats::zeros(BLOCK * padded(layer.outputs))).collect(),
            gradient: Floats::zeros(parameters.len()),
        }
    }

    /// Computes these `samples` of a batch. Returns the last layer's outputs and its inputs, both padded.
    pub(super) fn forward(&mut self, weights: &Weights, batch: &[f32], samples: Range<usize>) -> [&[f32]; 2] {
        let width = weights.layers[0].inputs;
        self.activations[0].grow(samples.len() * padded(width));
        for ((layer, outputs), sums) in
            weights.layers.iter().zip(&mut self.activations[1..]).zip(&mut self.sums)
        {
            outputs.grow(samples.len() * padded(layer.outputs));
            sums.grow(if layer.keeps_sums() { outputs.len() } else { 0 });
        }
        copy_rows((&batch[span(&samples, width)], width), (&mut self.activations[0], padded(width)), width);
        for block in blocks(samples.len()) {
            for (index, layer) in weights.layers.iter().enumerate() {
                let (earlier, later) = self.activations.split_at_mut(index + 1);
                let [read, written] = [layer.inputs, layer.outputs].map(|width| span(&block, padded(width)));
                let sums = layer.keeps_sums().then(|| &mut self.sums[index][written.clone()]);
                layer.forward(&weights.parameters, &earlier[index][read], &mut later[0][written], sums);
            }
        }
        self.samples = samples;
        [1, 2].map(|from_end| &*self.activations[self.activations.len() - from_end])
    }

    /// Fills the layers' part of `gradient`.
    pub(super) fn differentiate(&mut self, weights: &Weights, given: OutputGradient) {
        self.gradient.fill(0.0);
        for block in blocks(self.samples.len()) {
            self.backward(weights, &block, given);
            for ((layer, inputs), grads) in weights.layers.iter().zip(&self.activations).zip(&self.grads) {
                let inputs = &inputs[span(&block, padded(layer.inputs))];
                layer.accumulate(inputs, &grads[..block.len() * padded(layer.outputs)], &mut self.gradient);
            }
        }
    }

    /// Writes a row of `result` for each sample, with the gradient at these `columns` of its inputs.
    pub(super) fn input_gradient(
        &mut self,
        weights: &Weights,
        given: OutputGradient,
        columns: &Range<usize>,
        result: &mut [f32],
    ) {
        let first = &weights.layers[0];
        for block in blocks(self.samples.len()) {
            self.backward(weights, &block, given);
            let grads = &self.grads[0][..block.len() * padded(first.outputs)];
            first.backward_to(columns, &weights.parameters, grads, &mut result[span(&block, columns.len())]);
        }
    }

    /// Backpropagates one block, and fills `grads`.
    fn backward(&mut self, weights: &Weights, block: &Range<usize>, (given, width): OutputGradient) {
        let last = weights.layers.len() - 1;
        let computed = weights.layers[last].outputs;
        let given = &given[span(&self.samples, width)][span(block, width)];
        copy_rows((given, width), (&mut self.grads[last], padded(computed)), computed);
        for index in (1..=last).rev() {
            let [before, layer] = [index - 1, index].map(|index| &weights.layers[index]);
            let (earlier, later) = self.grads.split_at_mut(index);
            let grads = &later[0][..block.len() * padded(layer.outputs)];
            let kept = if before.keeps_sums() { &self.sums[index - 1] } else { &self.activations[index] };
            let kept = &kept[span(block, padded(layer.inputs))];
            let result = &mut earlier[index - 1][..kept.len()];
            layer.backward(&weights.parameters, grads, (kept, before.activation), result);
        }
    }
}
