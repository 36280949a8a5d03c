//! A GRU or an LSTM, as PyTorch defines them. The layer before it has made each gate's sums of the input.

use anyhow::{Result, ensure};
use policy_runtime::internal::Cell;

use super::{Dense, Shape};
use crate::activation::Activation;

#[derive(Clone, Debug)]
pub(crate) struct Recurrent {
    pub cell: Cell,
    /// What makes each gate's sums of the state.
    pub state: Dense,
    /// The steps that it takes within one action, from a state of zeros. They read a row of pixels in turn, or all
    /// the same one, and give a row of pixels. Without this, it takes one step, and its state lasts for the episode.
    pub positions: Option<usize>,
}

impl Recurrent {
    pub(crate) fn units(&self) -> usize {
        self.state.bias.len() / self.cell.gates()
    }

    /// The outputs, and then any cells.
    pub(crate) fn state_length(&self) -> usize {
        self.cell.memories() * self.units()
    }

    /// Fails with the rest of a sentence that starts with the layer's name.
    pub(super) fn output(&self, input: Shape) -> Result<Shape> {
        let (sums, width) = (self.cell.gates() * self.units(), self.positions.unwrap_or(1));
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
