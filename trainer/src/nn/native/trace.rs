//! One block of samples on its way through a dense network, forwards and back.

use super::matrix::{Floats, copy_rows, padded};
use super::threads::BLOCK;
use super::weights::Weights;

/// What the backward pass needs of a block's forward pass.
pub(super) struct Trace {
    samples: usize,
    /// The inputs, and then each layer's outputs.
    activations: Vec<Floats>,
    /// The pre-activations of each layer whose backward pass needs them.
    sums: Vec<Floats>,
}

/// The loss's gradient at each layer's pre-activations, for one block.
pub(super) struct Grads(Vec<Floats>);

impl Grads {
    pub(super) fn new(weights: &Weights) -> Self {
        Self(weights.layers.iter().map(|layer| Floats::zeros(BLOCK * padded(layer.outputs))).collect())
    }
}

impl Trace {
    pub(super) fn new(Weights { layers, .. }: &Weights) -> Self {
        let room = |width| Floats::zeros(BLOCK * padded(width));
        let widths = [layers[0].inputs].into_iter().chain(layers.iter().map(|layer| layer.outputs));
        let sums = layers.iter().map(|layer| room(if layer.keeps_sums() { layer.outputs } else { 0 }));
        Self { samples: 0, activations: widths.map(room).collect(), sums: sums.collect() }
    }

    /// Returns the last layer's outputs and its inputs, both padded.
    pub(super) fn forward(&mut self, weights: &Weights, inputs: &[f32]) -> [&[f32]; 2] {
        let width = weights.layers[0].inputs;
        self.samples = inputs.len() / width;
        copy_rows((inputs, width), (&mut self.activations[0], padded(width)), width);
        for (index, layer) in weights.layers.iter().enumerate() {
            let (earlier, later) = self.activations.split_at_mut(index + 1);
            let [read, written] = [layer.inputs, layer.outputs].map(|width| self.samples * padded(width));
            let sums = layer.keeps_sums().then(|| &mut self.sums[index][..written]);
            layer.forward(&weights.parameters, &earlier[index][..read], &mut later[0][..written], sums);
        }
        [1, 2].map(|from_end| &*self.activations[self.activations.len() - from_end])
    }

    /// Fills `grads` from the gradient at the outputs, whose rows are `width` long.
    pub(super) fn backward(
        &self,
        weights: &Weights,
        (given, width): (&[f32], usize),
        Grads(grads): &mut Grads,
    ) {
        let last = weights.layers.len() - 1;
        let computed = weights.layers[last].outputs;
        copy_rows((given, width), (&mut grads[last], padded(computed)), computed);
        for index in (1..=last).rev() {
            let [before, layer] = [index - 1, index].map(|index| &weights.layers[index]);
            let (earlier, later) = grads.split_at_mut(index);
            let kept = if before.keeps_sums() { &self.sums[index - 1] } else { &self.activations[index] };
            let [read, written] = [layer.outputs, layer.inputs].map(|width| self.samples * padded(width));
            let result = &mut earlier[index - 1][..written];
            layer.backward(
                &weights.parameters,
                &later[0][..read],
                (&kept[..written], before.activation),
                result,
            );
        }
    }

    /// Returns a layer's inputs, and the gradient at its pre-activations.
    pub(super) fn around<'a>(&'a self, weights: &Weights, index: usize, grads: &'a Grads) -> [&'a [f32]; 2] {
        let layer = &weights.layers[index];
        let [inputs, outputs] = [layer.inputs, layer.outputs].map(|width| self.samples * padded(width));
        [&self.activations[index][..inputs], &grads.0[index][..outputs]]
    }
}
