//! A GRU or an LSTM, as PyTorch defines them. Its operand is the sums that the gates get from the input.

use anyhow::{Result, ensure};
use policy_runtime::internal::{
    Cell, MAX_LEFT_SHIFT, Operation, Recurrence, SEGMENTS, TABLE_END, decisive_shift,
};
use rayon::prelude::*;

use super::{Dense, Operator, Reader, Step};
use crate::activation::Activation;
use crate::integer::{
    Activations, Consumer, GATE_SCALE, MAX_ACTIVATION, Quantizing, RealChannel, gate_scale, gate_shift,
    largest,
};
use crate::onnx_writer::{Builder, Wire, integer, integers};
use crate::tensor::{Matrix, Product, Shape};

/// The scale of the hidden state's outputs, which lie within ±1.
const OUTPUT_SCALE: f64 = 1.0 / 32768.0;

#[derive(Clone, Debug)]
pub(crate) struct Recurrent {
    pub cell: Cell,
    /// The hidden-to-hidden weights and biases of all gates.
    pub state: Dense,
    /// The length of the sequence that the layer reads within one action, from a hidden state of zeros. It reads a row
    /// of pixels in turn, or one pixel repeatedly, and gives a row of pixels. With `None`, it takes one step for each
    /// action, and its hidden state lasts for the episode.
    pub positions: Option<usize>,
}

/// Returns ONNX's operator for a cell, and which of PyTorch's gates each of its own is.
pub(crate) fn onnx_gates(cell: Cell) -> (&'static str, &'static [usize]) {
    match cell {
        Cell::Gru => ("GRU", &[1, 0, 2]),
        Cell::Lstm => ("LSTM", &[0, 3, 1, 2]),
    }
}

impl Recurrent {
    pub(crate) fn units(&self) -> usize {
        self.state.bias.len() / self.cell.gates()
    }

    /// Returns the length of the hidden state, which holds the outputs and then an LSTM's cells.
    pub(crate) fn state_length(&self) -> usize {
        self.cell.memories() * self.units()
    }

    fn step(&self, given: &[f64], recalled: &[f64], state: &mut [f32]) {
        let units = self.units();
        for unit in 0..units {
            let terms = |gate: usize| [given, recalled].map(|sums| sums[gate * units + unit]);
            let gate = |gate| Activation::Sigmoid.apply(terms(gate).iter().sum());
            let [given, recalled] = terms(2);
            state[unit] = match self.cell {
                Cell::Gru => {
                    let candidate = libm::tanh(given + gate(0) * recalled);
                    candidate + gate(1) * (f64::from(state[unit]) - candidate)
                }
                Cell::Lstm => {
                    let cell =
                        gate(1) * f64::from(state[units + unit]) + gate(0) * libm::tanh(given + recalled);
                    state[units + unit] = cell as f32;
                    gate(3) * libm::tanh(cell)
                }
            } as f32;
        }
    }

    /// Returns the outputs of each time step. At each, `watch` is shown the previous outputs and the gate sums made of them.
    fn run(
        &self,
        products: &[Product],
        given: &[f64],
        hidden_state: &mut [f32],
        mut watch: impl FnMut(&[f64], &mut [f64]),
    ) -> Vec<f64> {
        let state = if self.positions.is_some() { &mut vec![0.0; self.state_length()] } else { hidden_state };
        let outputs =
            |state: &[f32]| state[..self.units()].iter().map(|&value| value.into()).collect::<Vec<f64>>();
        let step = |given: &[f64]| {
            let before = outputs(state);
            let mut recalled = self.state.sums(products, &before, given.len());
            watch(&before, &mut recalled);
            self.step(given, &recalled, state);
            outputs(state)
        };
        given.chunks(self.state.bias.len()).cycle().take(self.positions.unwrap_or(1)).flat_map(step).collect()
    }
}

impl Operator for Recurrent {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let (input, sums) = (inputs[0], self.cell.gates() * self.units());
        let width = self.positions.unwrap_or(1);
        ensure!(
            (input.height, input.channels, self.state.bias.len()) == (1, sums, sums)
                && width > 0
                && [1, width].contains(&input.width),
            "has {} sums for its gates, and reads {input}",
            self.state.bias.len()
        );
        self.state.check(self.units()).map(|()| Shape { height: 1, width, channels: self.units() })
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        let watch = step.watch.take().expect("nothing else has taken it");
        self.run(step.products, step.operand(0), step.hidden_state, |_, sums| watch(sums))
    }

    /// Each sample steps from the hidden state that the float policy had there.
    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let mut input = inputs[0].clone();
        let mut input_scale = gate_scale(&input.scales);
        if input.scales.iter().any(|&scale| scale != input_scale) || input.offsets != [0.0] {
            input_scale = gate_scale(&input.channel_scales(1));
            input = q.affine(&input, &[RealChannel::UNCHANGED], vec![input_scale])?;
        }
        let products: Vec<Product> =
            self.matrices(&[]).into_iter().map(|matrix| Product::new(matrix, q.samples.is_large)).collect();
        let own = q.state_start..q.state_start + self.hidden_state_len();
        let rounded =
            |outputs: &[f64]| outputs.iter().map(|output| (output / OUTPUT_SCALE).round() as i16).collect();
        let simulate = |(sums, hidden_state): (&Vec<i16>, &Vec<f32>)| -> (Vec<Vec<i16>>, Vec<i16>) {
            let sums: Vec<f64> = sums.iter().map(|&sum| f64::from(sum) * input_scale).collect();
            let mut states = Vec::new();
            let outputs = self.run(&products, &sums, &mut hidden_state[own.clone()].to_vec(), |before, _| {
                states.push(rounded(before))
            });
            (states, rounded(&outputs))
        };
        let (states, samples): (Vec<_>, _) =
            input.samples.par_iter().zip(q.samples.hidden_states).map(simulate).unzip();
        let states = Activations {
            length: self.units(),
            scales: vec![OUTPUT_SCALE],
            samples: states.concat().into(),
            ..input.clone()
        };
        let (mut passes, scales) = q.rows(&states, &Consumer::WHOLE_GATES)?;
        let left_shifts = [input_scale, scales[0]].map(gate_shift);
        ensure!(
            left_shifts.iter().all(|&left_shift| left_shift <= MAX_LEFT_SHIFT),
            "its gates' sums are too large for 16 bits"
        );
        let end =
            |index: usize| libm::tanh(f64::from(TABLE_END) * index as f64 / SEGMENTS as f64) / OUTPUT_SCALE;
        let recurrence = Recurrence {
            cell: self.cell,
            width: q.width,
            rows: passes.remove(0),
            left_shifts,
            table: (0..=SEGMENTS).map(|index| end(index).round() as u16).collect(),
            positions: self.positions,
        };
        Ok(q.push(Operation::Recurrent(recurrence), &[&input], q.output.size(), states.scales, samples))
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let (operator, order) = onnx_gates(self.cell);
        let (units, sums) = (self.units(), self.state.bias.len());
        let projection = inputs[0]
            .projection
            .clone()
            .or_else(|| Dense::identity(sums).projection(&inputs[0]))
            .expect("there is one");
        let reordered = |values: &[f32]| {
            let gates: Vec<_> = values.chunks(values.len() / order.len()).collect();
            order.iter().flat_map(|&gate| gates[gate]).copied().collect::<Vec<_>>()
        };
        let columns = projection.weights.len() / sums;
        let rows = onnx.rows(&projection.input, columns);
        let mut sequence = onnx.node("Transpose", &[&rows], vec![integers("perm", &[1, 0, 2])]);
        if let repeats @ 2.. = output.width / inputs[0].shape.width {
            let repeats = onnx.indices(&[repeats, 1, 1]);
            sequence = onnx.node("Tile", &[&sequence, &repeats], vec![]);
        }
        let mut operands = vec![
            sequence,
            onnx.floats(&[1, sums, columns], &reordered(&projection.weights)),
            onnx.floats(&[1, sums, units], &reordered(&self.state.weights)),
            onnx.floats(&[1, 2 * sums], &[reordered(&projection.bias), reordered(&self.state.bias)].concat()),
        ];
        let mut attributes = vec![integer("hidden_size", units as i64)];
        attributes.extend((self.cell == Cell::Gru).then(|| integer("linear_before_reset", 1)));
        if self.positions.is_some() {
            let outputs = onnx.node_with(operator, &operands, attributes, 1).remove(0);
            return Wire::image(
                onnx.node("Transpose", &[&outputs], vec![integers("perm", &[2, 3, 1, 0])]),
                output,
            );
        }
        let first_axis = onnx.indices(&[0]);
        operands.push(String::new());
        for part in 0..self.cell.memories() {
            let before = onnx.slice(&onnx.state.clone(), part * units, units, 1);
            operands.push(onnx.node("Unsqueeze", &[&before, &first_axis], vec![]));
        }
        let results = onnx.node_with(operator, &operands, attributes, 1 + self.cell.memories());
        onnx.next_state =
            results[1..].iter().map(|state| onnx.node("Squeeze", &[state, &first_axis], vec![])).collect();
        Wire::row(onnx.next_state[0].clone(), output)
    }

    fn consumer(&self, _: usize, reader: &Reader) -> Consumer {
        let state_shift = gate_shift(largest(reader.calibrated.output_ranges()) / MAX_ACTIVATION);
        Consumer::Gates { coarsest: GATE_SCALE * (1u64 << decisive_shift(state_shift)) as f64 }
    }

    fn measured(&self, _: Shape) -> Option<Shape> {
        Some(Shape::vector(self.state.bias.len()))
    }

    fn weights(&self) -> Option<usize> {
        self.state.weights()
    }

    fn matrices(&self, _: &[Shape]) -> Vec<Matrix> {
        self.state.matrices(&[])
    }

    fn hidden_state_len(&self) -> usize {
        if self.positions.is_some() { 0 } else { self.state_length() }
    }
}
