//! The shape of a recurrent network, and the order of its parameters: the front's, the state's, and the back's.

use anyhow::{Result, ensure};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::Cell;
use rand::Rng;
use serde::{Deserialize, Serialize};
use simulator::Spec;

use super::{Architecture, Mlp, Shape};
use crate::config::Learning;

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Memory {
    None,
    Gru,
    Lstm,
}

impl Memory {
    pub(super) fn cell(self) -> Option<Cell> {
        match self {
            Self::None => None,
            Self::Gru => Some(Cell::Gru),
            Self::Lstm => Some(Cell::Lstm),
        }
    }
}

/// A row of outputs holds the policy's, any features, the constants, and then the value.
#[derive(Clone)]
pub(crate) struct RecurrentNet {
    /// From an observation to each gate's sums.
    pub(super) front: Box<Shape>,
    pub(super) cell: Cell,
    /// One layer, from the cell's outputs to each gate's further sums.
    pub(super) state: Mlp,
    /// From the cell's outputs to the policy's and the value.
    pub(super) back: Mlp,
}

impl RecurrentNet {
    pub(super) fn new(spec: &Spec, learning: &Learning, cell: Cell, outputs: usize) -> Result<Self> {
        ensure!(
            learning.network != Architecture::Gridnet,
            "`memory` does not go with gridnet, which has no hidden layer"
        );
        let (units, (first, rest)) =
            (learning.memory_size, learning.hidden.split_at(learning.hidden.len().min(1)));
        let front = Learning { hidden: first.into(), memory: Memory::None, ..learning.clone() };
        Ok(Self {
            front: Box::new(Shape::new(spec, &front, cell.gates() * units, false)?),
            cell,
            state: Mlp::plain(&[units, cell.gates() * units], learning.activation),
            back: Mlp::plain(&[&[units], rest, &[outputs + 1]].concat(), learning.activation),
        })
    }

    pub(super) fn units(&self) -> usize {
        self.state.inputs()
    }

    /// The outputs, and then any cells.
    pub(super) fn memory(&self) -> usize {
        self.cell.memories() * self.units()
    }

    /// Of the front, the state and the back.
    pub(super) fn sizes(&self) -> [usize; 3] {
        [self.front.parameters(), self.state.parameters(), self.back.parameters()]
    }

    pub(super) fn initial_parameters(&self, last_gain: f32, constant: f32, rng: &mut impl Rng) -> Vec<f32> {
        let front = self.front.untrained(1.0, 0.0, rng).parameters;
        let (mut state, units) = (self.state.initial_parameters(1.0, 0.0, rng), self.units());
        // The second gate of either cell is the one that keeps the state. It starts off mostly open.
        state[(self.cell.gates() * units + 1) * units..][..units].fill(1.0);
        [front, state, self.back.initial_parameters(last_gain, constant, rng)].concat()
    }

    pub(super) fn extend(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> FloatPolicy {
        let ([front, state, _], sums) = (self.sizes(), self.state.computed());
        let (weights, biases) = parameters[front..][..state].split_at(state - sums);
        let policy = self.front.extend(policy, &parameters[..front], sums);
        self.back.extend(
            policy.recurrent(self.cell, weights.into(), biases.into(), None),
            &parameters[front + state..],
            outputs,
        )
    }
}
