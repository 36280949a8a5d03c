//! Reads a GRU, an LSTM or a plain RNN. The usual forms get the runtime's own kernel, and the others are spelled out.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use policy_runtime::internal::Cell;
use tract_onnx::pb::NodeProto;

use super::arithmetic::Constant;
use super::blocks::{Blocks, Kind, Retry};
use super::elements::{Element, Values, check_size};
use super::operators::{FIRST_STATE, attribute, operand};
use super::reader::Reader;
use crate::activation::Activation;
use crate::onnx::run::floats;
use crate::operators::{Dense, Recurrent, onnx_gates};
use crate::tensor::Shape;

const BIASES: usize = 3;
const PEEPHOLES: usize = 7;

/// The weights of one direction, with the gates in PyTorch's order.
struct Layer {
    /// A plain RNN has none, and has `activation`.
    cell: Option<Cell>,
    activation: Activation,
    /// Whether a GRU's reset gate applies after the state's weights, as PyTorch has it.
    resets_after: bool,
    input: Dense,
    state: Dense,
}

/// The outputs, and then an LSTM's cells.
type State = Vec<Vec<Element>>;

impl<'a> Reader<'a> {
    /// Returns the node's results: the sequence of outputs, the last output, and an LSTM's last cells.
    pub(super) fn recurrent(&mut self, node: &'a NodeProto) -> Result<Vec<Values>> {
        let layers = self.layers(node)?;
        let (directions, units, inputs) = (layers.len(), layers[0].state.inputs(), layers[0].input.inputs());
        let source = self.read(operand(node, 0))?;
        let is_batch_first = attribute(node, "layout").is_some_and(|layout| layout.i != 0);
        let steps = source.elements.len() / inputs;
        ensure!(
            source.shape == if is_batch_first { [1, steps, inputs] } else { [steps, 1, inputs] },
            "it reads the shape {:?}, and not one sequence of {inputs} values at a time",
            source.shape
        );
        check_size(&[steps, directions, layers[0].input.bias.len()])?;
        let mut starts = Vec::new();
        for wire in
            (0..layers[0].cell.map_or(1, Cell::memories)).map(|part| operand(node, FIRST_STATE + part))
        {
            let start = if wire.is_empty() {
                vec![Element::ZERO; directions * units]
            } else {
                self.read(wire)?.elements.to_vec()
            };
            ensure!(
                start.len() == directions * units,
                "its state has {} values, and it has {units} units",
                start.len()
            );
            starts.push(start);
        }
        ensure!(
            steps > 1
                || self.subgraph.is_own
                || starts.iter().flatten().any(|element| element.unit != Element::ZERO.unit),
            "no input holds its state, so the graph forgets every step, where a policy would remember it: \
             export the state as an input and an output"
        );
        let mut sequence = vec![Vec::new(); steps];
        let mut ends = vec![Vec::new(); starts.len()];
        for (direction, layer) in layers.iter().enumerate() {
            let is_backward = direction == 1
                || attribute(node, "direction").is_some_and(|direction| direction.s == b"reverse");
            let order: Vec<usize> =
                (0..steps).map(|step| if is_backward { steps - 1 - step } else { step }).collect();
            let given: Vec<Element> =
                order.iter().flat_map(|step| &source.elements[step * inputs..][..inputs]).copied().collect();
            let start = starts.iter().map(|part| part[direction * units..][..units].to_vec()).collect();
            let (outputs, end) = self.run(layer, &given, start)?;
            order
                .iter()
                .zip(outputs.chunks(units))
                .for_each(|(&step, outputs)| sequence[step].extend_from_slice(outputs));
            ends.iter_mut().zip(end).for_each(|(all, own)| all.extend(own));
        }
        let (whole, last) = match is_batch_first {
            true => ([1, steps, directions, units], [1, directions, units]),
            false => ([steps, directions, 1, units], [directions, 1, units]),
        };
        Ok([Values::new(&whole, sequence.concat())]
            .into_iter()
            .chain(ends.into_iter().map(|end| Values::new(&last, end)))
            .collect())
    }

    fn layers(&mut self, node: &'a NodeProto) -> Result<Vec<Layer>> {
        let cell = [Cell::Gru, Cell::Lstm].into_iter().find(|&cell| onnx_gates(cell).0 == node.op_type);
        let order = cell.map_or(&[0][..], |cell| onnx_gates(cell).1);
        let [input, state] = [self.constant(operand(node, 1))?, self.constant(operand(node, 2))?];
        let (&[directions @ 1..=2, sums, inputs @ (1..)], &[other, rows, units @ (1..)]) =
            (input.shape(), state.shape())
        else {
            bail!("its weights have the shapes {:?} and {:?}", input.shape(), state.shape())
        };
        ensure!(
            other == directions && [sums, rows] == [order.len() * units; 2],
            "its weights do not have a row for each gate"
        );
        let count = 2 * directions * sums;
        let biases =
            self.optional(operand(node, BIASES))?.map_or(Ok(vec![0.0; count]), |biases| floats(&biases))?;
        ensure!(biases.len() == count, "it has {} biases, and needs {count}", biases.len());
        let is_set = |name| attribute(node, name).is_some_and(|flag| flag.i != 0);
        let names = attribute(node, "activations").map_or(&[][..], |names| &names.strings);
        let is_relu = cell.is_none() && names.first().is_some_and(|name| name.eq_ignore_ascii_case(b"Relu"));
        let usual: &[&str] = match cell {
            Some(Cell::Gru) => &["Sigmoid", "Tanh"],
            Some(Cell::Lstm) => &["Sigmoid", "Tanh", "Tanh"],
            None => &[if is_relu { "Relu" } else { "Tanh" }],
        };
        ensure!(
            names
                .iter()
                .zip(usual.iter().cycle())
                .all(|(name, usual)| name.eq_ignore_ascii_case(usual.as_bytes()))
                && attribute(node, "clip").is_none()
                && !is_set("input_forget")
                && operand(node, PEEPHOLES).is_empty(),
            "only the usual gates can be imported: sigmoid and tanh, with no clip, coupling or peepholes"
        );
        let reordered = |values: &[f32]| {
            let mut gates: Vec<_> = order.iter().zip(values.chunks(values.len() / order.len())).collect();
            gates.sort_by_key(|(gate, _)| **gate);
            gates.into_iter().flat_map(|(_, values)| values).copied().collect::<Vec<_>>()
        };
        let [input, state] = [floats(&input)?, floats(&state)?];
        let layer = |((input, state), biases): ((&[f32], &[f32]), &[f32])| Layer {
            cell,
            activation: if is_relu { Activation::Relu } else { Activation::Tanh },
            resets_after: is_set("linear_before_reset"),
            input: Dense { weights: reordered(input), bias: reordered(&biases[..sums]) },
            state: Dense { weights: reordered(state), bias: reordered(&biases[sums..]) },
        };
        Ok(input
            .chunks(sums * inputs)
            .zip(state.chunks(sums * units))
            .zip(biases.chunks(2 * sums))
            .map(layer)
            .collect())
    }

    /// Returns the outputs of each step of one direction, and the state after the last.
    fn run(&mut self, layer: &Layer, given: &[Element], mut state: State) -> Result<(Vec<Element>, State)> {
        let (inputs, units) = (layer.input.inputs(), layer.state.inputs());
        let steps = given.len() / inputs;
        let starts_at_zero = |element: &Element| {
            let block = self.blocks.of(element.unit);
            let is_zero = |index: usize| self.initial[index][(element.unit - block.first) as usize] == 0.0;
            element.is_plain() && matches!(block.kind, Kind::State(index) if is_zero(index))
        };
        let lasts = steps == 1 && state.iter().flatten().all(starts_at_zero);
        let is_fresh = state.iter().flatten().all(|&element| element == Element::ZERO);
        let has_kernel = |cell: &Cell| {
            (*cell == Cell::Lstm || layer.resets_after)
                && (is_fresh && *cell == Cell::Gru || self.blocks.shortcuts.fuses_cells)
        };
        let Some(cell) = layer.cell.filter(has_kernel).filter(|_| lasts || is_fresh) else {
            let mut outputs = Vec::new();
            for given in given.chunks(inputs) {
                state = self.blocks.step(layer, given, state)?;
                outputs.extend(&state[0]);
            }
            return Ok((outputs, state));
        };
        // A sequence that repeats one input needs its sums only once.
        let given = if given[inputs..] == given[..given.len() - inputs] { &given[..inputs] } else { given };
        let sums = self.blocks.dense(&layer.input, given)?;
        let shape = Shape { height: 1, width: given.len() / inputs, channels: layer.input.bias.len() };
        let recurrent = Recurrent { cell, state: layer.state.clone(), positions: (!lasts).then_some(steps) };
        let outputs = self.blocks.apply(Arc::new(recurrent), &sums, shape)?;
        let mut end = vec![outputs[outputs.len() - units..].to_vec()];
        if cell == Cell::Lstm {
            end.push(self.blocks.push(Kind::Cells, Shape::vector(units))?);
        }
        for (before, &after) in state.iter().flatten().zip(end.iter().flatten()).filter(|_| lasts) {
            ensure!(self.fused.insert(before.unit, after).is_none(), Retry::WithoutFusedCells);
        }
        Ok((outputs, end))
    }
}

impl Blocks {
    /// Applies a dense layer to each row of some elements.
    fn dense(&mut self, layer: &Dense, rows: &[Element]) -> Result<Vec<Element>> {
        let (outputs, inputs) = (layer.bias.len(), layer.inputs());
        let rows = Values::new(&[rows.len() / inputs, inputs], rows.iter().copied());
        let products =
            self.times(&rows, [outputs, inputs], |output, input| layer.weights[output * inputs + input])?;
        Ok(self
            .with_constant("Add", &products, Constant { shape: &[outputs], values: &layer.bias })?
            .elements
            .to_vec())
    }

    /// Spells one step out in other layers.
    fn step(&mut self, layer: &Layer, given: &[Element], state: State) -> Result<State> {
        let units = state[0].len();
        let (given, recalled) = (self.dense(&layer.input, given)?, self.dense(&layer.state, &state[0])?);
        let part = |sums: &[Element], gate: usize| Values::vector(&sums[gate * units..][..units]);
        let gate = |blocks: &mut Self, index: usize, activation: Activation| {
            let sums = blocks.arithmetic("Add", &part(&given, index), &part(&recalled, index))?;
            blocks.activate(&sums, activation)
        };
        let before = Values::vector(&state[state.len() - 1]);
        let next = match layer.cell {
            None => vec![gate(self, 0, layer.activation)?],
            Some(Cell::Gru) => {
                let [reset, update] =
                    [gate(self, 0, Activation::Sigmoid)?, gate(self, 1, Activation::Sigmoid)?];
                let recalled = if layer.resets_after {
                    self.arithmetic("Mul", &reset, &part(&recalled, 2))?
                } else {
                    let kept = self.arithmetic("Mul", &reset, &before)?;
                    part(&self.dense(&layer.state, &kept.elements)?, 2)
                };
                let sums = self.arithmetic("Add", &part(&given, 2), &recalled)?;
                let candidate = self.activate(&sums, Activation::Tanh)?;
                let change = self.arithmetic("Sub", &before, &candidate)?;
                let kept = self.arithmetic("Mul", &update, &change)?;
                vec![self.arithmetic("Add", &candidate, &kept)?]
            }
            Some(Cell::Lstm) => {
                let [input, forget] =
                    [gate(self, 0, Activation::Sigmoid)?, gate(self, 1, Activation::Sigmoid)?];
                let [candidate, output] =
                    [gate(self, 2, Activation::Tanh)?, gate(self, 3, Activation::Sigmoid)?];
                let [kept, added] =
                    [self.arithmetic("Mul", &forget, &before)?, self.arithmetic("Mul", &input, &candidate)?];
                let cells = self.arithmetic("Add", &kept, &added)?;
                let squashed = self.activate(&cells, Activation::Tanh)?;
                vec![self.arithmetic("Mul", &output, &squashed)?, cells]
            }
        };
        Ok(next.into_iter().map(|values| values.elements.to_vec()).collect())
    }
}
