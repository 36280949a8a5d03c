//! A recurrent network, with back-propagation through time.
//!
//! A batch is cut into shards of whole sequences, and each core takes whole shards. The shards do not depend on
//! the number of cores, so neither does the result.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use policy_toolchain::internal::Cell;
use rayon::prelude::*;

use super::cell::{Gru, GruBackward, Lstm, LstmBackward};
use super::elementwise::AddRows;
use super::instructions::InstructionSet;
use super::layer::Layer;
use super::matrix::{Floats, Matrix};
use super::shards::Shards;
use super::weights::Weights;
use crate::nn::Rows;
use crate::nn::recurrent::RecurrentNet;
use crate::nn::sequences::{Packing, shards};
use crate::nn::{Mlp, Model, Network, NetworkState, OptimizerSettings};

const DEFAULT_SHARDS: usize = 4;
/// The minimum number of rows in a shard. Each shard costs a gradient buffer that has to be summed.
const MIN_SHARD: usize = 64;

pub(crate) struct NativeRecurrent {
    net: Net,
    /// The buffers for each shard of the last `forward`, followed by any unused ones.
    passes: Vec<Pass>,
    /// The number of shards in the last `forward`, until an optimiser step consumes them.
    traced: usize,
    /// A pool of buffers for the threads that run inference.
    spare: Mutex<Vec<Pass>>,
    results: Vec<f32>,
}

struct Net {
    shape: RecurrentNet,
    front: Mlp,
    weights: Weights,
}

/// The buffers of a stack of layers: its input and each layer's output, and the loss's gradient at each.
struct Stage {
    values: Vec<Matrix>,
    /// The pre-activations of each layer whose backward pass needs them.
    sums: Vec<Matrix>,
    grads: Vec<Matrix>,
}

/// The buffers for one shard's forward and backward pass. Their rows are in the packing's order.
struct Pass {
    packing: Packing,
    /// The layers before the cell. A step overwrites their last output with the gates' values.
    front: Stage,
    /// The layer that reads the cell's output from the previous step.
    state: Stage,
    /// The layers that read the cell's new output.
    back: Stage,
    /// An LSTM's cell state before and after each step.
    cells: [Matrix; 2],
    /// The gradient that each sequence carries back in time, at a GRU's output or an LSTM's cell state.
    carried: Matrix,
    gradient: Floats,
}

impl Stage {
    fn new(shape: &Mlp) -> Self {
        let [values, grads] = [(); 2].map(|()| shape.value_widths().map(Matrix::new).collect());
        Self { values, sums: shape.value_widths().skip(1).map(Matrix::new).collect(), grads }
    }

    fn forward(&mut self, layers: &[Layer], parameters: &[f32], rows: &Range<usize>) {
        for (index, layer) in layers.iter().enumerate() {
            let (earlier, later) = self.values.split_at_mut(index + 1);
            let sums = layer.keeps_sums().then(|| {
                self.sums[index].make_room(rows.end);
                self.sums[index].rows_mut(rows)
            });
            layer.forward(parameters, earlier[index].rows(rows), later[0].rows_mut(rows), sums);
        }
    }

    /// Backpropagates from the last matrix of `grads` down to the one with the index `first`.
    fn backward(&mut self, layers: &[Layer], parameters: &[f32], rows: &Range<usize>, first: usize) {
        for (index, layer) in layers.iter().enumerate().skip(first).rev() {
            let (earlier, later) = self.grads.split_at_mut(index + 1);
            let before = index.checked_sub(1).map(|before| &layers[before]);
            let kept = if before.is_some_and(Layer::keeps_sums) {
                &self.sums[index - 1]
            } else {
                &self.values[index]
            };
            let kept = (kept.rows(rows), before.and_then(|before| before.activation));
            layer.backward(parameters, later[0].rows(rows), kept, earlier[index].rows_mut(rows));
        }
    }

    fn accumulate(&self, layers: &[Layer], rows: &Range<usize>, gradient: &mut [f32]) {
        for (index, layer) in layers.iter().enumerate() {
            layer.accumulate(self.values[index].rows(rows), self.grads[index + 1].rows(rows), gradient);
        }
    }
}

fn last(matrices: &mut [Matrix]) -> &mut Matrix {
    matrices.last_mut().expect("there is a layer")
}

impl Net {
    /// Returns the layers of the front, the state and the back stage.
    fn layers(&self) -> [&[Layer]; 3] {
        let (front, rest) = self.weights.layers.split_at(self.front.layers().count());
        [front, &rest[..1], &rest[1..]]
    }

    fn pass(&self) -> Pass {
        let [front, state, back] = [&self.front, &self.shape.state, &self.shape.back].map(Stage::new);
        let [before, after, carried] = [(); 3].map(|()| Matrix::new(self.shape.units()));
        Pass {
            packing: Packing::default(),
            front,
            state,
            back,
            cells: [before, after],
            carried,
            gradient: Floats::default(),
        }
    }

    fn forward(&self, pass: &mut Pass, inputs: Rows, rows: Range<usize>) {
        pass.packing = Packing::new(rows, inputs.follows);
        let Pass { packing: Packing { order, times }, front, state, back, cells, .. } = pass;
        let [front_layers, state_layers, back_layers] = self.layers();
        let all = 0..order.len();
        let Weights { instructions, parameters, .. } = &self.weights;
        let units = self.shape.units();
        let values = [&mut front.values[..], &mut state.values, &mut back.values, cells];
        values.into_iter().flatten().for_each(|matrix| matrix.make_room(order.len()));

        let width = self.front.inputs();
        let [cells_before, cells] = cells;
        for (place, row) in order.iter().enumerate() {
            front.values[0].row_mut(place).copy_from_slice(&inputs.values[row * width..][..width]);
        }
        front.forward(front_layers, parameters, &all);
        for (time, places) in times.iter().enumerate() {
            for (sequence, place) in places.clone().enumerate() {
                let (outputs, carried) = match time {
                    0 => inputs.hidden_state[order[place] * self.shape.hidden_state_size()..].split_at(units),
                    _ => [&back.values[0], &*cells]
                        .map(|matrix| matrix.row(times[time - 1].start + sequence))
                        .into(),
                };
                state.values[0].row_mut(place).copy_from_slice(&outputs[..units]);
                if self.shape.cell == Cell::Lstm {
                    cells_before.row_mut(place).copy_from_slice(&carried[..units]);
                }
            }
            state.forward(state_layers, parameters, places);
            for place in places.clone() {
                let gates = last(&mut front.values).row_mut(place);
                let hidden_sums = state.values[1].row(place);
                let outputs = back.values[0].row_mut(place);
                match self.shape.cell {
                    Cell::Gru => {
                        instructions.run(Gru(gates, hidden_sums, state.values[0].row(place), outputs))
                    }
                    Cell::Lstm => instructions.run(Lstm(
                        gates,
                        hidden_sums,
                        cells_before.row(place),
                        [outputs, cells.row_mut(place)],
                    )),
                }
            }
        }
        back.forward(back_layers, parameters, &all);
    }

    /// Writes the pass's rows of outputs.
    fn write_outputs(&self, Pass { packing, back, .. }: &Pass, outputs: &mut [f32]) {
        let shape = &self.shape.back;
        let constants = &self.weights.parameters[self.weights.constants.clone()];
        let [.., features, sums] = &back.values[..] else { unreachable!("there is a layer") };
        for (place, row) in packing.order.iter().enumerate() {
            let (policy, value) = sums.row(place).split_at(shape.computed() - 1);
            let mut rest = &mut outputs[row * shape.outputs()..];
            for part in [policy, &features.row(place)[..shape.features()], constants, value] {
                rest.split_off_mut(..part.len()).expect("a row has room").copy_from_slice(part);
            }
        }
    }

    /// Backpropagates through time, and fills the pass's `gradient`.
    fn backward(&self, pass: &mut Pass, output_gradient: &[f32]) {
        let Pass { packing: Packing { order, times }, front, state, back, cells, carried, gradient } = pass;
        let [front_layers, state_layers, back_layers] = self.layers();
        let all = 0..order.len();
        let Weights { instructions, parameters, constants, .. } = &self.weights;
        let width = self.shape.back.outputs();
        let grads = [&mut front.grads[1..], &mut state.grads, &mut back.grads, std::slice::from_mut(carried)];
        grads.into_iter().flatten().for_each(|matrix| matrix.make_room(order.len()));
        gradient.grow(parameters.len());
        gradient.fill(0.0);
        carried.rows_mut(&times[0]).fill(0.0);

        for (place, row) in order.iter().enumerate() {
            let (value, given) =
                output_gradient[row * width..][..width].split_last().expect("there is a value");
            let (grad_value, grad_policy) =
                last(&mut back.grads).row_mut(place).split_last_mut().expect("it has room");
            grad_policy.copy_from_slice(&given[..grad_policy.len()]);
            *grad_value = *value;
            add(&mut gradient[constants.clone()], &given[given.len() - constants.len()..]);
        }
        back.backward(back_layers, parameters, &all, 0);
        for (time, places) in times.iter().enumerate().rev() {
            for (sequence, place) in places.clone().enumerate() {
                let grads = back.grads[0].row_mut(place);
                let carried = carried.row_mut(sequence);
                if let Some(next) = times.get(time + 1).and_then(|next| next.clone().nth(sequence)) {
                    add(grads, state.grads[0].row(next));
                }
                let gates = last(&mut front.values).row(place);
                let grad_input_sums = last(&mut front.grads).row_mut(place);
                let grad_hidden_sums = state.grads[1].row_mut(place);
                if self.shape.cell == Cell::Gru {
                    add(grads, carried);
                    let [before, hidden_sums] = [0, 1].map(|side| state.values[side].row(place));
                    instructions.run(GruBackward(
                        gates,
                        hidden_sums,
                        before,
                        grads,
                        [grad_input_sums, grad_hidden_sums, carried],
                    ));
                } else {
                    instructions.run(LstmBackward(
                        gates,
                        cells.each_ref().map(|cells| cells.row(place)),
                        grads,
                        [grad_input_sums, carried],
                    ));
                    grad_hidden_sums.copy_from_slice(grad_input_sums);
                }
            }
            state.backward(state_layers, parameters, places, usize::from(time == 0));
        }
        front.backward(front_layers, parameters, &all, 1);
        for (stage, layers) in [(front, front_layers), (state, state_layers), (back, back_layers)] {
            stage.accumulate(layers, &all, gradient);
        }
    }
}

fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

impl NativeRecurrent {
    pub(crate) fn new(
        shape: &RecurrentNet,
        front: &Mlp,
        state: &NetworkState,
        instructions: InstructionSet,
    ) -> Self {
        let weights = Weights::new(&[front, &shape.state, &shape.back], state, instructions);
        let net = Net { shape: shape.clone(), front: front.clone(), weights };
        Self { net, passes: Vec::new(), traced: 0, spare: Mutex::default(), results: Vec::new() }
    }
}

impl Network for NativeRecurrent {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        self.advance(inputs, outputs, &mut [])
    }

    fn advance(&self, inputs: Rows, outputs: &mut [f32], hidden_state: &mut [f32]) -> Result<()> {
        let net = &self.net;
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let mut pass = spare().pop().unwrap_or_else(|| net.pass());
        net.forward(
            &mut pass,
            Rows { follows: &[], ..inputs },
            0..inputs.hidden_state.len() / net.shape.hidden_state_size(),
        );
        net.write_outputs(&pass, outputs);
        for (row, hidden_state) in hidden_state.chunks_mut(net.shape.hidden_state_size()).enumerate() {
            for (part, matrix) in
                hidden_state.chunks_mut(net.shape.units()).zip([&pass.back.values[0], &pass.cells[1]])
            {
                part.copy_from_slice(matrix.row(row));
            }
        }
        spare().push(pass);
        Ok(())
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        let net = &self.net;
        let samples = inputs.hidden_state.len() / self.net.shape.hidden_state_size();
        let shards = shards(samples, samples.div_ceil(DEFAULT_SHARDS).max(MIN_SHARD), inputs.follows);
        self.traced = shards.len();
        self.passes.resize_with(self.passes.len().max(self.traced), || net.pass());
        self.passes
            .par_iter_mut()
            .zip(shards)
            .with_max_len(1)
            .for_each(|(pass, rows)| net.forward(pass, inputs, rows));
        self.results.resize(samples * net.shape.back.outputs(), 0.0);
        self.passes[..self.traced].iter().for_each(|pass| net.write_outputs(pass, &mut self.results));
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let passes = &mut self.passes[..std::mem::take(&mut self.traced)];
        ensure!(!passes.is_empty(), "a gradient needs a `forward` before it");
        ensure!(output_gradient.len() == self.results.len(), "a gradient has the wrong size");
        let Weights { layers, parameters, .. } = &mut self.net.weights;
        layers.iter_mut().skip(1).for_each(|layer| layer.prepare_backward(parameters, Shards::ONE));
        passes.par_iter_mut().with_max_len(1).for_each(|pass| self.net.backward(pass, output_gradient));
        let (first, others) = passes.split_first_mut().expect("there is one");
        others.iter().for_each(|other| {
            self.net.weights.instructions.run(AddRows(&other.gradient, &mut first.gradient))
        });
        Ok(self.net.weights.optimizer_step(&first.gradient, optimizer, Shards::ONE))
    }

    fn state(&self) -> Result<NetworkState> {
        Ok(self.net.weights.state())
    }
}
