//! What a model must give to run on the torch engine.

use std::ops::RangeInclusive;

use tch::Tensor;

use super::{Computed, Inputs};

/// A model's forward pass on tensors.
pub(crate) trait Forward {
    /// Returns the shape of each part of the parameters, in their order.
    fn shapes(&self) -> Vec<Vec<usize>>;

    fn forward(&self, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace>;

    /// Returns how many samples a core should take at a time: enough to be worth the calls, and few enough to stay
    /// in its cache.
    fn shard_sizes(&self) -> RangeInclusive<usize> {
        16..=128
    }

    /// Returns the places at which the parameters pass from one agent's to the next. Each agent's gradient is
    /// clipped apart.
    fn agent_boundaries(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Whether the first value of a row says whose turn it is, which the forward pass needs on the host.
    fn takes_turns(&self) -> bool {
        false
    }
}

/// The results of a forward pass.
pub(crate) struct Trace {
    pub outputs: Tensor,
    /// A recurrent network's hidden state after each row, if the rows are not sequences.
    pub hidden_state: Option<Tensor>,
    /// Batch normalisation's running statistics, which are parameters with no gradient, each with this batch's.
    pub statistics: Vec<[Tensor; 2]>,
}

impl From<Tensor> for Trace {
    fn from(outputs: Tensor) -> Self {
        Self { outputs, hidden_state: None, statistics: Vec::new() }
    }
}
