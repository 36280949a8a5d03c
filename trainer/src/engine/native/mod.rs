//! Networks on the CPU's vector units. Once its buffers have grown to a batch, nothing allocates.

mod dots;
mod elementwise;
mod instructions;
mod layer;
mod matrix;
#[allow(unsafe_code)]
mod product;

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{Descent, Mlp, Network, NetworkState};
use crate::observations::Rows;
use elementwise::{Approach, Descend, Norm};
pub(crate) use instructions::InstructionSet;
use layer::Layer;
use matrix::{Floats, copy_rows, padded, span};

/// Samples that go through every layer together, while their activations are in the nearest cache.
const BLOCK: usize = 48;

pub(super) struct NativeNetwork {
    shape: Mlp,
    instructions: InstructionSet,
    layers: Vec<Layer>,
    /// Where the constants are among the parameters.
    constants: Range<usize>,
    parameters: Floats,
    gradient: Floats,
    moments: [Floats; 2],
    steps: u64,
    /// The samples in the last `forward`, until they are used.
    traced: Option<usize>,
    /// That batch at each of the shape's widths, from the inputs on.
    activations: Vec<Floats>,
    /// The loss's gradient at each layer's sums, for one block.
    slopes: Vec<Floats>,
    /// What was last returned.
    results: Vec<f32>,
}

impl NativeNetwork {
    pub(super) fn new(shape: &Mlp, state: &NetworkState, instructions: InstructionSet) -> Self {
        let (mut layers, mut end) = (Vec::new(), 0);
        for layer in shape.layers() {
            let activation = (!layer.is_last).then_some(shape.activation);
            end = layers
                .push_mut(Layer::new([layer.inputs, layer.outputs], activation, end, instructions))
                .end();
        }
        let constants = end..end + shape.constants;
        let store = |values: &[f32]| {
            let mut stored = Floats::zeros(constants.end);
            positions(&layers, &constants)
                .zip(values)
                .for_each(|(position, &value)| stored[position] = value);
            stored
        };
        Self {
            shape: shape.clone(),
            instructions,
            parameters: store(&state.parameters),
            gradient: store(&[]),
            moments: state.moments.each_ref().map(|moment| store(moment)),
            steps: state.steps,
            traced: None,
            activations: vec![Floats::default(); shape.widths.len()],
            slopes: layers.iter().map(|layer| Floats::zeros(BLOCK * padded(layer.outputs))).collect(),
            results: Vec::new(),
            layers,
            constants,
        }
    }

    /// Makes rows of outputs from the last layer's padded sums and inputs.
    fn deliver(&self, sums: &[f32], features: &[f32], outputs: &mut [f32]) {
        let (computed, shown, width) = (self.shape.computed(), self.shape.features(), self.shape.outputs());
        copy_rows((sums, padded(computed)), (outputs, width), computed);
        if shown > 0 {
            for (row, features) in outputs.chunks_exact_mut(width).zip(features.chunks_exact(padded(shown))) {
                row[computed..][..shown].copy_from_slice(&features[..shown]);
            }
        }
        for (column, &constant) in (computed + shown..).zip(&self.parameters[self.constants.clone()]) {
            outputs.chunks_exact_mut(width).for_each(|row| row[column] = constant);
        }
    }

    fn take_traced(&mut self, output_gradient: &[f32]) -> Result<usize> {
        let samples = self.traced.take().context("a gradient needs a `forward` before it")?;
        ensure!(output_gradient.len() == samples * self.shape.outputs(), "a gradient has the wrong size");
        Ok(samples)
    }

    /// Fills `slopes` for one block of the traced samples.
    fn backward(&mut self, block: &Range<usize>, output_gradient: &[f32]) {
        let (computed, width, last) = (self.shape.computed(), self.shape.outputs(), self.layers.len() - 1);
        let given = &output_gradient[span(block, width)];
        copy_rows((given, width), (&mut self.slopes[last], padded(computed)), computed);
        for (index, layer) in self.layers.iter_mut().enumerate().skip(1).rev() {
            let (earlier, later) = self.slopes.split_at_mut(index);
            let slopes = &later[0][..block.len() * padded(layer.outputs)];
            let inputs = &self.activations[index][span(block, padded(layer.inputs))];
            let result = &mut earlier[index - 1][..inputs.len()];
            layer.backward(&self.parameters, slopes, (inputs, self.shape.activation), result);
        }
    }
}

impl Network for NativeNetwork {
    fn infer(&self, Rows { values: inputs, .. }: Rows, outputs: &mut [f32]) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<[Floats; 2]> = RefCell::default());
        let (width, widest) =
            (self.shape.inputs(), self.shape.widths.iter().map(|&width| padded(width)).max());
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.iter_mut().for_each(|floats| floats.grow(BLOCK * widest.unwrap_or_default()));
            for (inputs, outputs) in
                inputs.chunks(BLOCK * width).zip(outputs.chunks_mut(BLOCK * self.shape.outputs()))
            {
                let ([mut from, mut to], samples) = (scratch.each_mut(), inputs.len() / width);
                from[..samples * padded(width)].fill(0.0);
                copy_rows((inputs, width), (from, padded(width)), width);
                for layer in &self.layers {
                    let [read, written] = [layer.inputs, layer.outputs].map(|width| samples * padded(width));
                    layer.forward(&self.parameters, &from[..read], &mut to[..written]);
                    (from, to) = (to, from);
                }
                self.deliver(from, to, outputs);
            }
        });
        Ok(())
    }

    fn forward(&mut self, Rows { values: inputs, .. }: Rows) -> Result<&[f32]> {
        let width = self.shape.inputs();
        let samples = inputs.len() / width;
        for (floats, &width) in self.activations.iter_mut().zip(&self.shape.widths) {
            floats.grow(samples * padded(width));
        }
        copy_rows((inputs, width), (&mut self.activations[0], padded(width)), width);
        for block in blocks(samples) {
            for (index, layer) in self.layers.iter().enumerate() {
                let (earlier, later) = self.activations.split_at_mut(index + 1);
                let [read, written] = [layer.inputs, layer.outputs].map(|width| span(&block, padded(width)));
                layer.forward(&self.parameters, &earlier[index][read], &mut later[0][written]);
            }
        }
        let mut outputs = std::mem::take(&mut self.results);
        outputs.resize(samples * self.shape.outputs(), 0.0);
        let last = self.layers.len();
        self.deliver(&self.activations[last], &self.activations[last - 1], &mut outputs);
        (self.results, self.traced) = (outputs, Some(samples));
        Ok(&self.results)
    }

    fn descend(&mut self, output_gradient: &[f32], descent: Descent) -> Result<f32> {
        self.gradient.fill(0.0);
        for block in blocks(self.take_traced(output_gradient)?) {
            self.backward(&block, output_gradient);
            for ((layer, inputs), slopes) in self.layers.iter().zip(&self.activations).zip(&self.slopes) {
                let inputs = &inputs[span(&block, padded(layer.inputs))];
                layer.accumulate(inputs, &slopes[..block.len() * padded(layer.outputs)], &mut self.gradient);
            }
        }
        for (position, column) in self.constants.clone().zip(self.shape.outputs() - self.shape.constants..) {
            self.gradient[position] =
                output_gradient.chunks_exact(self.shape.outputs()).map(|row| row[column]).sum();
        }

        let norm = self.instructions.run(Norm(&self.gradient));
        self.steps += 1;
        let step = descent.step(self.steps, norm);
        let [means, squares] = &mut self.moments;
        self.instructions.run(Descend(step, &mut self.parameters, &self.gradient, [means, squares]));
        self.layers.iter_mut().for_each(Layer::note_changed_weights);
        Ok(norm)
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let samples = self.take_traced(output_gradient)?;
        self.results.resize(samples * columns.len(), 0.0);
        for block in blocks(samples) {
            self.backward(&block, output_gradient);
            let (first, result) = (&self.layers[0], &mut self.results[span(&block, columns.len())]);
            first.backward_to(
                &columns,
                &self.parameters,
                &self.slopes[0][..block.len() * padded(first.outputs)],
                result,
            );
        }
        Ok(&self.results)
    }

    fn follow(&mut self, leader: &dyn Network, rate: f32) -> Result<()> {
        let leader: &Self =
            (leader as &dyn Any).downcast_ref().context("a network follows one of its own engine")?;
        self.instructions.run(Approach(&mut self.parameters, &leader.parameters, rate));
        self.layers.iter_mut().for_each(Layer::note_changed_weights);
        Ok(())
    }

    fn state(&self) -> Result<NetworkState> {
        let load = |stored: &Floats| {
            positions(&self.layers, &self.constants).map(|position| stored[position]).collect()
        };
        Ok(NetworkState {
            parameters: load(&self.parameters),
            moments: self.moments.each_ref().map(load),
            steps: self.steps,
        })
    }
}

fn positions(layers: &[Layer], constants: &Range<usize>) -> impl Iterator<Item = usize> {
    layers.iter().flat_map(Layer::positions).chain(constants.clone())
}

/// No more blocks than are needed, and no short one at the end to run the kernels at half speed.
fn blocks(samples: usize) -> impl Iterator<Item = Range<usize>> {
    // Whole tiles of six rows.
    let size = samples.div_ceil(samples.div_ceil(BLOCK).max(1)).next_multiple_of(6).max(1);
    (0..samples).step_by(size).map(move |start| start..samples.min(start + size))
}
