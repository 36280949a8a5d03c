//! Writes a recurrent layer as ONNX's own operator, which orders its gates otherwise than PyTorch.

use policy_runtime::internal::Cell;

use super::export::{Builder, integer};
use super::layers::integers;
use crate::graph::{Dense, Recurrent, Shape};

/// The name of the graph's input for the hidden state, which is all zeros at the start of an episode.
pub(super) const STATE_INPUT: &str = "memory";

/// Returns the operator, and which of PyTorch's gates each of its own is.
pub(super) fn operator(cell: Cell) -> (&'static str, &'static [usize]) {
    match cell {
        Cell::Gru => ("GRU", &[1, 0, 2]),
        Cell::Lstm => ("LSTM", &[0, 3, 1, 2]),
    }
}

impl Builder {
    /// Adds a GRU or an LSTM. `wire` has the shape `input`, and `projection` is the layer's input projection. A hidden
    /// state that lasts is read from `start` of the state input, and its next parts join `next_states`. A sequence's
    /// outputs are an image.
    pub(super) fn recurrent(
        &mut self,
        (wire, input): (&str, Shape),
        (projection, layer): (&Dense, &Recurrent),
        start: usize,
        next_states: &mut Vec<String>,
    ) -> String {
        let (operator, order) = operator(layer.cell);
        let units = layer.units();
        let reordered = |values: &[f32]| {
            let gates: Vec<_> = values.chunks(values.len() / order.len()).collect();
            order.iter().flat_map(|&gate| gates[gate]).copied().collect::<Vec<_>>()
        };
        let sums = order.len() * units;
        let columns = projection.weights.len() / sums;
        let length = input.size() / columns;
        let rows = self.reshape(wire, &[length, columns]);
        let mut sequence = self.node("Transpose", &[&rows], vec![integers("perm", &[1, 0, 2])]);
        if let Some(repeats @ 2..) = layer.positions.map(|positions| positions / length) {
            let repeats = self.indices(&[repeats, 1, 1]);
            sequence = self.node("Tile", &[&sequence, &repeats], vec![]);
        }
        let mut operands = vec![
            sequence,
            self.floats(&[1, sums, columns], &reordered(&projection.weights)),
            self.floats(&[1, sums, units], &reordered(&layer.state.weights)),
            self.floats(
                &[1, 2 * sums],
                &[reordered(&projection.bias), reordered(&layer.state.bias)].concat(),
            ),
        ];
        let mut attributes = vec![integer("hidden_size", units as i64)];
        attributes.extend((layer.cell == Cell::Gru).then(|| integer("linear_before_reset", 1)));
        if layer.positions.is_some() {
            let outputs = self.node_with(operator, &operands, attributes, 1).remove(0);
            return self.node("Transpose", &[&outputs], vec![integers("perm", &[2, 3, 1, 0])]);
        }
        let first_axis = self.indices(&[0]);
        operands.push(String::new());
        for part in 0..layer.cell.memories() {
            let before = self.slice(STATE_INPUT, start + part * units, units, 1);
            operands.push(self.node("Unsqueeze", &[&before, &first_axis], vec![]));
        }
        let results = self.node_with(operator, &operands, attributes, 1 + layer.cell.memories());
        next_states
            .extend(results[1..].iter().map(|state| self.node("Squeeze", &[state, &first_axis], vec![])));
        next_states[next_states.len() - layer.cell.memories()].clone()
    }
}
