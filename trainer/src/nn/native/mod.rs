//! The native engine, which computes networks with the CPU's SIMD instructions.
//!
//! On one thread, a dense network allocates nothing once its buffers have grown to the batch size.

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
pub(super) mod threads;
mod trace;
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
use threads::{BLOCK, Threads, with_rows};
use trace::{Grads, Trace};
use weights::Weights;

pub(super) struct NativeNetwork {
    shape: Mlp,
    weights: Weights,
    gradient: Floats,
    /// The batch size of the last `forward` and its threads, until a backward pass consumes them.
    traced: Option<(usize, Threads)>,
    /// There is one for each block of the last batch.
    traces: Vec<Trace>,
    /// One thread uses the first of these for each block in turn. Several need one for every block.
    grads: Vec<Grads>,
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
            traces: Vec::new(),
            grads: Vec::new(),
            results: Vec::new(),
            weights,
        }
    }

    /// Readies a backward pass through the last batch, and returns its size and its threads.
    fn take_traced(&mut self, output_gradient: &[f32]) -> Result<(usize, Threads)> {
        let (samples, threads) = self.traced.take().context("a gradient needs a `forward` before it")?;
        ensure!(output_gradient.len() == samples * self.shape.outputs(), "a gradient has the wrong size");
        let Weights { layers, parameters, .. } = &mut self.weights;
        layers[1..].iter_mut().for_each(|layer| layer.prepare_backward(parameters, threads));
        let sets = if threads == Threads::ONE { 1 } else { threads.blocks(samples).count() };
        self.grads.resize_with(sets.max(self.grads.len()), || Grads::new(&self.weights));
        Ok((samples, threads))
    }

    /// Backpropagates every block of the last batch at once, each into its own `grads`.
    fn backward_together(&mut self, samples: usize, threads: Threads, output_gradient: &[f32]) {
        let width = self.shape.outputs();
        let blocks = threads.blocks(samples).zip(&self.traces).zip(&mut self.grads);
        threads.for_each(blocks, |((block, trace), grads)| {
            trace.backward(&self.weights, (&output_gradient[span(&block, width)], width), grads);
        });
    }

    /// Fills the layers' part of `gradient`.
    fn differentiate(&mut self, samples: usize, threads: Threads, output_gradient: &[f32]) {
        if threads == Threads::ONE {
            let width = self.shape.outputs();
            self.gradient.fill(0.0);
            for (block, trace) in threads.blocks(samples).zip(&self.traces) {
                trace.backward(
                    &self.weights,
                    (&output_gradient[span(&block, width)], width),
                    &mut self.grads[0],
                );
                for (index, layer) in self.weights.layers.iter().enumerate() {
                    let [inputs, grads] = trace.around(&self.weights, index, &self.grads[0]);
                    layer.accumulate(inputs, grads, &mut self.gradient);
                }
            }
            return;
        }
        self.backward_together(samples, threads, output_gradient);
        let blocks = self.traces.iter().zip(&self.grads).take(threads.blocks(samples).count());
        self.weights.for_each_part(threads, &mut self.gradient, |index, part, gradient| {
            gradient.fill(0.0);
            for (trace, grads) in blocks.clone() {
                let [inputs, grads] = trace.around(&self.weights, index, grads);
                self.weights.layers[index].accumulate_part(inputs, grads, &part, gradient);
            }
        });
    }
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
        let threads = Threads::for_batch(samples, self.gradient.len());
        threads.for_each(
            with_rows(threads.blocks(samples), outputs, self.shape.outputs()),
            |(block, outputs)| {
                SCRATCH.with_borrow_mut(|scratch| {
                    scratch.iter_mut().for_each(|floats| floats.grow(BLOCK * max_width.unwrap_or_default()));
                    let [mut from, mut to] = scratch.each_mut();
                    from[..block.len() * padded(width)].fill(0.0);
                    copy_rows((&inputs[span(&block, width)], width), (from, padded(width)), width);
                    for layer in &self.weights.layers {
                        let [read, written] =
                            [layer.inputs, layer.outputs].map(|width| block.len() * padded(width));
                        layer.forward(&self.weights.parameters, &from[..read], &mut to[..written], None);
                        (from, to) = (to, from);
                    }
                    write_outputs(&self.shape, &self.weights, [from, to], outputs);
                });
            },
        );
        Ok(())
    }

    fn forward(&mut self, Rows { values: inputs, .. }: Rows) -> Result<&[f32]> {
        let Self { shape, weights, traces, results, .. } = self;
        let samples = inputs.len() / shape.inputs();
        let threads = Threads::for_batch(samples, self.gradient.len());
        traces.resize_with(threads.blocks(samples).count().max(traces.len()), || Trace::new(weights));
        results.resize(samples * shape.outputs(), 0.0);
        let blocks = with_rows(threads.blocks(samples), results, shape.outputs()).zip(traces);
        threads.for_each(blocks, |((block, outputs), trace)| {
            write_outputs(
                shape,
                weights,
                trace.forward(weights, &inputs[span(&block, shape.inputs())]),
                outputs,
            );
        });
        self.traced = Some((samples, threads));
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let (samples, threads) = self.take_traced(output_gradient)?;
        self.differentiate(samples, threads, output_gradient);
        for (position, column) in
            self.weights.constants.clone().zip(self.shape.outputs() - self.shape.constants..)
        {
            self.gradient[position] =
                output_gradient.chunks_exact(self.shape.outputs()).map(|row| row[column]).sum();
        }
        Ok(self.weights.optimizer_step(&self.gradient, optimizer, threads))
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let (samples, threads) = self.take_traced(output_gradient)?;
        if threads != Threads::ONE {
            self.backward_together(samples, threads, output_gradient);
        }
        let Self { weights, traces, grads, results, .. } = self;
        let width = self.shape.outputs();
        results.resize(samples * columns.len(), 0.0);
        for (index, (block, result)) in with_rows(threads.blocks(samples), results, columns.len()).enumerate()
        {
            let grads = &mut grads[if threads == Threads::ONE { 0 } else { index }];
            if threads == Threads::ONE {
                traces[index].backward(weights, (&output_gradient[span(&block, width)], width), grads);
            }
            let [_, grads] = traces[index].around(weights, 0, grads);
            weights.layers[0].backward_to(&columns, &weights.parameters, grads, result);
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
