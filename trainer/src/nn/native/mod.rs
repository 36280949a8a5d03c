//! The native engine, which computes networks with the CPU's SIMD instructions.
//!
//! A dense network allocates nothing for a batch of one shard, once its buffers have grown to that size.

mod cell;
mod dots;
mod elementwise;
mod instructions;
mod layer;
mod matrix;
mod norm;
mod pass;
#[allow(unsafe_code)]
mod product;
mod recurrent;
mod shards;
mod weights;

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{Mlp, Model, Network, NetworkState, OptimizerSettings};
use crate::nn::Rows;
use elementwise::{AddRows, Lerp};
pub(crate) use instructions::InstructionSet;
use matrix::{CACHE_LINE, Floats, copy_rows, padded, span};
use pass::{BLOCK, OutputGradient, Pass, blocks};
pub(super) use recurrent::NativeRecurrent;
use shards::Shards;
use weights::Weights;

pub(super) struct NativeNetwork {
    shape: Mlp,
    weights: Weights,
    /// The batch size of the last `forward`, until a backward pass consumes it.
    traced: Option<usize>,
    /// There is one for each shard of the last batch.
    passes: Vec<Pass>,
    /// The buffer that `forward` and `input_gradient` return.
    results: Vec<f32>,
}

impl NativeNetwork {
    pub(super) fn new(shape: &Mlp, state: &NetworkState, instructions: InstructionSet) -> Self {
        let weights = Weights::new(&[shape], state, instructions);
        Self { shape: shape.clone(), weights, traced: None, passes: Vec::new(), results: Vec::new() }
    }

    fn shards(&self, samples: usize) -> Shards {
        Shards::for_batch(samples, self.weights.parameters.len())
    }

    /// Readies a backward pass through the last batch, and returns its size and its shards.
    fn take_traced(&mut self, output_gradient: &[f32]) -> Result<(usize, Shards)> {
        let samples = self.traced.take().context("a gradient needs a `forward` before it")?;
        ensure!(output_gradient.len() == samples * self.shape.outputs(), "a gradient has the wrong size");
        let shards = self.shards(samples);
        let Weights { layers, parameters, .. } = &mut self.weights;
        layers[1..].iter_mut().for_each(|layer| layer.prepare_backward(parameters, shards));
        Ok((samples, shards))
    }
}

/// Leaves the sum of the passes' gradients in the first. Neighbours are added first, as one core has often made both.
fn differentiate(passes: &mut [Pass], weights: &Weights, given: OutputGradient) {
    if let [only] = passes {
        return only.differentiate(weights, given);
    }
    let shards = Shards(passes.len() / 2);
    let (first, second) = passes.split_at_mut(passes.len() / 2);
    rayon::join(|| differentiate(first, weights, given), || differentiate(second, weights, given));
    let parts = shards.rows(weights.parameters.len(), CACHE_LINE, &mut first[0].gradient, 1);
    shards.for_each(parts, |(part, sums)| weights.instructions.run(AddRows(&second[0].gradient[part], sums)));
}

/// Writes rows of outputs from the last layer's padded outputs (`sums`) and inputs (`features`), and the constants.
fn write_outputs(shape: &Mlp, weights: &Weights, [sums, features]: [&[f32]; 2], outputs: &mut [f32]) {
    let computed = shape.computed();
    let shown = shape.features();
    let width = shape.outputs();
    copy_rows((sums, padded(computed)), (outputs, width), computed);
    if shown > 0 {
        for (row, features) in outputs.chunks_exact_mut(width).zip(features.chunks_exact(padded(shown))) {
            row[computed..][..shown].copy_from_slice(&features[..shown]);
        }
    }
    for (column, &constant) in (computed + shown..).zip(&weights.parameters[weights.constants.clone()]) {
        outputs.chunks_exact_mut(width).for_each(|row| row[column] = constant);
    }
}

impl Network for NativeNetwork {
    fn infer(&self, Rows { values: inputs, .. }: Rows, outputs: &mut [f32]) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<[Floats; 2]> = RefCell::default());
        let width = self.shape.inputs();
        let samples = inputs.len() / width;
        let max_width = self.shape.widths.iter().map(|&width| padded(width)).max();
        let shards = self.shards(samples);
        shards.for_each(shards.rows(samples, 1, outputs, self.shape.outputs()), |(shard, outputs)| {
            let inputs = &inputs[span(&shard, width)];
            SCRATCH.with_borrow_mut(|scratch| {
                scratch.iter_mut().for_each(|floats| floats.grow(BLOCK * max_width.unwrap_or_default()));
                for block in blocks(shard.len()) {
                    let [mut from, mut to] = scratch.each_mut();
                    from[..block.len() * padded(width)].fill(0.0);
                    copy_rows((&inputs[span(&block, width)], width), (from, padded(width)), width);
                    for layer in &self.weights.layers {
                        let [read, written] =
                            [layer.inputs, layer.outputs].map(|width| block.len() * padded(width));
                        layer.forward(&self.weights.parameters, &from[..read], &mut to[..written], None);
                        (from, to) = (to, from);
                    }
                    write_outputs(
                        &self.shape,
                        &self.weights,
                        [from, to],
                        &mut outputs[span(&block, self.shape.outputs())],
                    );
                }
            });
        });
        Ok(())
    }

    fn forward(&mut self, Rows { values: inputs, .. }: Rows) -> Result<&[f32]> {
        let samples = inputs.len() / self.shape.inputs();
        let shards = self.shards(samples);
        let Self { shape, weights, passes, results, .. } = self;
        passes.resize_with(shards.0.max(passes.len()), || Pass::new(weights));
        results.resize(samples * shape.outputs(), 0.0);
        shards.for_each(
            shards.rows(samples, 1, results, shape.outputs()).zip(passes),
            |((shard, outputs), pass)| {
                write_outputs(shape, weights, pass.forward(weights, inputs, shard), outputs);
            },
        );
        self.traced = Some(samples);
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let (samples, shards) = self.take_traced(output_gradient)?;
        ensure!(samples > 0, "a gradient step needs a sample");
        let width = self.shape.outputs();
        differentiate(
            &mut self.passes[..shards.parts(samples, 1).count()],
            &self.weights,
            (output_gradient, width),
        );
        let gradient = &mut self.passes[0].gradient;
        for (position, column) in self.weights.constants.clone().zip(width - self.shape.constants..) {
            gradient[position] = output_gradient.chunks_exact(width).map(|row| row[column]).sum();
        }
        Ok(self.weights.optimizer_step(gradient, optimizer, shards))
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let (samples, shards) = self.take_traced(output_gradient)?;
        let Self { shape, weights, passes, results, .. } = self;
        results.resize(samples * columns.len(), 0.0);
        shards.for_each(
            shards.rows(samples, 1, results, columns.len()).zip(passes),
            |((_, result), pass)| {
                pass.input_gradient(weights, (output_gradient, shape.outputs()), &columns, result);
            },
        );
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
