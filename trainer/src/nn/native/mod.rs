//! The native engine, which computes networks with the CPU's SIMD instructions.
//!
//! A dense network allocates nothing once its buffers have grown to the batch size.

mod cell;
mod dots;
mod elementwise;
mod instructions;
mod layer;
mod matrix;
mod norm;
#[allow(unsafe_code)]
mod product;
mod recurrent;
mod weights;

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{Mlp, Model, Network, NetworkState, OptimizerSettings};
use crate::nn::Rows;
use elementwise::Lerp;
pub(crate) use instructions::InstructionSet;
use matrix::{Floats, copy_rows, padded, span};
pub(super) use recurrent::NativeRecurrent;
use weights::Weights;

/// This many samples go through every layer together, so that their activations stay in the nearest cache.
const BLOCK: usize = 48;

pub(super) struct NativeNetwork {
    shape: Mlp,
    weights: Weights,
    gradient: Floats,
    /// The batch size of the last `forward`, until a backward pass consumes it.
    traced: Option<usize>,
    /// The last batch's inputs, and then each layer's outputs.
    activations: Vec<Floats>,
    /// The last batch's pre-activations, for each layer whose backward pass needs them.
    sums: Vec<Floats>,
    /// The loss's gradient at each layer's pre-activations, for one block.
    grads: Vec<Floats>,
    /// The buffer that `forward` and `input_gradient` return.
    results: Vec<f32>,
}

impl NativeNetwork {
    pub(super) fn new(shape: &Mlp, state: &NetworkState, instructions: InstructionSet) -> Self {
        let weights = Weights::new(&[shape], state, instructions);
        Self {
            shape: shape.clone(),
            gradient: Floats::zeros(weights.parameters.len()),
            traced: None,
            activations: vec![Floats::default(); weights.layers.len() + 1],
            sums: vec![Floats::default(); weights.layers.len()],
            grads: weights.layers.iter().map(|layer| Floats::zeros(BLOCK * padded(layer.outputs))).collect(),
            results: Vec::new(),
            weights,
        }
    }

    /// Writes rows of outputs from the last layer's padded outputs (`sums`) and inputs (`features`), and the constants.
    fn write_outputs(&self, sums: &[f32], features: &[f32], outputs: &mut [f32]) {
        let computed = self.shape.computed();
        let shown = self.shape.features();
        let width = self.shape.outputs();
        copy_rows((sums, padded(computed)), (outputs, width), computed);
        if shown > 0 {
            for (row, features) in outputs.chunks_exact_mut(width).zip(features.chunks_exact(padded(shown))) {
                row[computed..][..shown].copy_from_slice(&features[..shown]);
            }
        }
        for (column, &constant) in
            (computed + shown..).zip(&self.weights.parameters[self.weights.constants.clone()])
        {
            outputs.chunks_exact_mut(width).for_each(|row| row[column] = constant);
        }
    }

    fn take_traced(&mut self, output_gradient: &[f32]) -> Result<usize> {
        let samples = self.traced.take().context("a gradient needs a `forward` before it")?;
        ensure!(output_gradient.len() == samples * self.shape.outputs(), "a gradient has the wrong size");
        Ok(samples)
    }

    /// Backpropagates one block of the last batch, and fills `grads`.
    fn backward(&mut self, block: &Range<usize>, output_gradient: &[f32]) {
        let computed = self.shape.computed();
        let width = self.shape.outputs();
        let last = self.weights.layers.len() - 1;
        let given = &output_gradient[span(block, width)];
        copy_rows((given, width), (&mut self.grads[last], padded(computed)), computed);
        for index in (1..=last).rev() {
            self.weights.layers[index].prepare_backward(&self.weights.parameters);
            let [before, layer] = [index - 1, index].map(|index| &self.weights.layers[index]);
            let (earlier, later) = self.grads.split_at_mut(index);
            let grads = &later[0][..block.len() * padded(layer.outputs)];
            let kept = if before.keeps_sums() { &self.sums[index - 1] } else { &self.activations[index] };
            let kept = &kept[span(block, padded(layer.inputs))];
            let result = &mut earlier[index - 1][..kept.len()];
            layer.backward(&self.weights.parameters, grads, (kept, before.activation), result);
        }
    }
}

impl Network for NativeNetwork {
    fn infer(&self, Rows { values: inputs, .. }: Rows, outputs: &mut [f32]) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<[Floats; 2]> = RefCell::default());
        let width = self.shape.inputs();
        let max_width = self.shape.widths.iter().map(|&width| padded(width)).max();
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.iter_mut().for_each(|floats| floats.grow(BLOCK * max_width.unwrap_or_default()));
            for (inputs, outputs) in
                inputs.chunks(BLOCK * width).zip(outputs.chunks_mut(BLOCK * self.shape.outputs()))
            {
                let [mut from, mut to] = scratch.each_mut();
                let samples = inputs.len() / width;
                from[..samples * padded(width)].fill(0.0);
                copy_rows((inputs, width), (from, padded(width)), width);
                for layer in &self.weights.layers {
                    let [read, written] = [layer.inputs, layer.outputs].map(|width| samples * padded(width));
                    layer.forward(&self.weights.parameters, &from[..read], &mut to[..written], None);
                    (from, to) = (to, from);
                }
                self.write_outputs(from, to, outputs);
            }
        });
        Ok(())
    }

    fn forward(&mut self, Rows { values: inputs, .. }: Rows) -> Result<&[f32]> {
        let width = self.shape.inputs();
        let samples = inputs.len() / width;
        for (floats, width) in self.activations.iter_mut().zip(self.shape.value_widths()) {
            floats.grow(samples * padded(width));
        }
        for (sums, layer) in
            self.sums.iter_mut().zip(&self.weights.layers).filter(|(_, layer)| layer.keeps_sums())
        {
            sums.grow(samples * padded(layer.outputs));
        }
        copy_rows((inputs, width), (&mut self.activations[0], padded(width)), width);
        for block in blocks(samples) {
            for (index, layer) in self.weights.layers.iter().enumerate() {
                let (earlier, later) = self.activations.split_at_mut(index + 1);
                let [read, written] = [layer.inputs, layer.outputs].map(|width| span(&block, padded(width)));
                let sums = layer.keeps_sums().then(|| &mut self.sums[index][written.clone()]);
                layer.forward(&self.weights.parameters, &earlier[index][read], &mut later[0][written], sums);
            }
        }
        let mut outputs = std::mem::take(&mut self.results);
        outputs.resize(samples * self.shape.outputs(), 0.0);
        let last = self.weights.layers.len();
        self.write_outputs(&self.activations[last], &self.activations[last - 1], &mut outputs);
        (self.results, self.traced) = (outputs, Some(samples));
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        self.gradient.fill(0.0);
        for block in blocks(self.take_traced(output_gradient)?) {
            self.backward(&block, output_gradient);
            for ((layer, inputs), grads) in self.weights.layers.iter().zip(&self.activations).zip(&self.grads)
            {
                let inputs = &inputs[span(&block, padded(layer.inputs))];
                layer.accumulate(inputs, &grads[..block.len() * padded(layer.outputs)], &mut self.gradient);
            }
        }
        for (position, column) in
            self.weights.constants.clone().zip(self.shape.outputs() - self.shape.constants..)
        {
            self.gradient[position] =
                output_gradient.chunks_exact(self.shape.outputs()).map(|row| row[column]).sum();
        }

        Ok(self.weights.optimizer_step(&self.gradient, optimizer))
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let samples = self.take_traced(output_gradient)?;
        self.results.resize(samples * columns.len(), 0.0);
        for block in blocks(samples) {
            self.backward(&block, output_gradient);
            let first = &self.weights.layers[0];
            let result = &mut self.results[span(&block, columns.len())];
            first.backward_to(
                &columns,
                &self.weights.parameters,
                &self.grads[0][..block.len() * padded(first.outputs)],
                result,
            );
        }
        Ok(&self.results)
    }

    fn soft_update(&mut self, online: &dyn Network, tau: f32) -> Result<()> {
        let online: &Self =
            (online as &dyn Any).downcast_ref().context("a network follows one of its own engine")?;
        self.weights.instructions.run(Lerp(&mut self.weights.parameters, &online.weights.parameters, tau));
        self.weights.note_change();
        Ok(())
    }

    fn state(&self) -> Result<NetworkState> {
        Ok(self.weights.state())
    }
}

/// Splits a batch into as few blocks as possible, of about equal size. A short last block would run the kernels
/// at half speed.
fn blocks(samples: usize) -> impl Iterator<Item = Range<usize>> {
    // The size is rounded up to whole tiles of six rows.
    let size = samples.div_ceil(samples.div_ceil(BLOCK).max(1)).next_multiple_of(6).max(1);
    (0..samples).step_by(size).map(move |start| start..samples.min(start + size))
}
