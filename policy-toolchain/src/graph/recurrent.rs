//! A GRU or an LSTM, as PyTorch defines them. The layer before it is its input projection.

use anyhow::{Result, ensure};
use policy_runtime::internal::Cell;

use super::{Dense, Shape};
use crate::activation::Activation;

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

impl Recurrent {
    pub(crate) fn units(&self) -> usize {
        self.state.bias.len() / self.cell.gates()
    }

    /// Returns the length of the hidden state, which holds the outputs and then an LSTM's cells.
    pub(crate) fn state_length(&self) -> usize {
        self.cell.memories() * self.units()
    }

    /// Returns the output shape for this input. An error's text continues a sentence that starts with the layer's name.
    pub(super) fn output(&self, input: Shape) -> Result<Shape> {
        let sums = self.cell.gates() * self.units();
        let width = self.positions.unwrap_or(1);
        ensure!(
            (input.height, input.channels, self.state.bias.len()) == (1, sums, sums)
                && width > 0
                && [1, width].contains(&input.width),
            "has {} sums for its gates, and reads {input}",
            self.state.bias.len()
        );
        Ok(Shape { height: 1, width, channels: self.units() })
    }

    pub(super) fn step(&self, given: &[f64], recalled: &[f64], state: &mut [f32]) {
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
}
