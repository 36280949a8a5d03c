//! A recurrent network: a front that reads the observation, a GRU or LSTM cell, and a back that gives the outputs.

use anyhow::{Result, ensure};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::Cell;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::Spec;

use super::architectures::Kind;
use super::conv_net::ConvNet;
use super::native::NativeRecurrent;
use super::{Init, InstructionSet, Mlp, Model, ModelBuilder, Network, NetworkState, OutputLayout};

/// The kind of recurrent layer, which is the value of `--memory`.
#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Memory {
    None,
    Gru,
    Lstm,
}

impl Memory {
    pub(crate) fn cell(self) -> Option<Cell> {
        match self {
            Self::None => None,
            Self::Gru => Some(Cell::Gru),
            Self::Lstm => Some(Cell::Lstm),
        }
    }
}

/// A network that has no hidden state.
#[derive(Clone)]
pub(super) enum FeedForward {
    Dense(Mlp),
    Convolutional(Box<ConvNet>),
}

impl FeedForward {
    pub(super) fn model(&self) -> &dyn Model {
        match self {
            Self::Dense(mlp) => mlp,
            Self::Convolutional(net) => net.as_ref(),
        }
    }
}

/// A recurrent network, whose parameters are those of `front`, `state` and `back`, in that order.
///
/// A row of outputs holds the policy's outputs, any gSDE features, the log standard deviations, and then the value.
#[derive(Clone)]
pub(crate) struct RecurrentNet {
    /// The layers from an observation to its part of the gates' pre-activations.
    pub(super) front: FeedForward,
    pub(super) cell: Cell,
    /// The layer from the previous hidden state to its part of the gates' pre-activations.
    pub(super) state: Mlp,
    /// The layers from the new hidden state to the policy's outputs and the value.
    pub(super) back: Mlp,
}

impl RecurrentNet {
    pub(super) fn new(spec: &Spec, builder: &ModelBuilder, cell: Cell, layout: OutputLayout) -> Result<Self> {
        let ModelBuilder { settings, architecture } = builder;
        ensure!(
            !matches!(architecture.kind, Kind::Convolutional(plan) if plan.acts_per_cell),
            "`memory` does not go with {}, which has no hidden layer",
            architecture.name
        );
        let units = settings.memory_size;
        let (first, rest) = settings.hidden.split_at(settings.hidden.len().min(1));
        Ok(Self {
            front: builder.feed_forward(spec, first, OutputLayout::plain(cell.gates() * units))?,
            cell,
            state: Mlp::plain(&[units, cell.gates() * units], settings.activation),
            back: Mlp::between(units, rest, layout.outputs + 1, settings).with_noise(layout),
        })
    }

    pub(super) fn units(&self) -> usize {
        self.state.inputs()
    }

    /// Returns the number of parameters in the front, the state and the back.
    pub(super) fn sizes(&self) -> [usize; 3] {
        [self.front.model().parameters(), self.state.parameters(), self.back.parameters()]
    }
}

impl Model for RecurrentNet {
    fn outputs(&self) -> usize {
        self.back.outputs()
    }

    fn features(&self) -> usize {
        self.back.features()
    }

    /// The hidden state is the cell's output, followed in an LSTM by the cell state.
    fn hidden_state_size(&self) -> usize {
        self.cell.memories() * self.units()
    }

    fn parameters(&self) -> usize {
        self.sizes().iter().sum()
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        let parts = [self.front.model(), &self.state, &self.back];
        2.0 * parts.iter().map(|part| part.working_floats(batch_size)).sum::<f64>()
    }

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        let front = self.front.model().initial_parameters(Init::VALUE, rng);
        let mut state = self.state.initial_parameters(Init::VALUE, rng);
        // The second gate (an LSTM's forget gate, a GRU's update gate) keeps the state. A bias of 1 starts it
        // mostly open.
        let units = self.units();
        state[(self.cell.gates() * units + 1) * units..][..units].fill(1.0);
        [front, state, self.back.initial_parameters(init, rng)].concat()
    }

    fn native(&self, instructions: InstructionSet, state: &NetworkState) -> Result<Box<dyn Network>> {
        match &self.front {
            FeedForward::Dense(front) => Ok(Box::new(NativeRecurrent::new(self, front, state, instructions))),
            FeedForward::Convolutional(front) => front.native(instructions, state),
        }
    }

    fn export(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> Result<FloatPolicy> {
        let [front, state, _] = self.sizes();
        let gate_width = self.state.computed();
        let (weights, biases) = parameters[front..][..state].split_at(state - gate_width);
        let policy = self.front.model().export(policy, &parameters[..front], gate_width)?;
        let policy = policy.recurrent(self.cell, weights.into(), biases.into(), None);
        self.back.export(policy, &parameters[front + state..], outputs)
    }
}
