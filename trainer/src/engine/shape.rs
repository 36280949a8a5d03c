//! A network of either kind, as an algorithm needs to know it.

use anyhow::Result;
use policy_toolchain::FloatPolicy;
use rand::Rng;
use simulator::Spec;

use super::conv_net::ConvNet;
use super::{Engine, Mlp, Network, NetworkState};
use crate::config::Learning;

#[derive(Clone)]
pub(crate) enum Shape {
    Dense(Mlp),
    Convolutional(ConvNet),
}

impl Shape {
    /// A row is this many outputs, and then a value if it has one. Only a convolutional network can have both.
    pub(crate) fn new(spec: &Spec, learning: &Learning, outputs: usize, has_value: bool) -> Result<Self> {
        Ok(match spec.image {
            Some(image) => Self::Convolutional(
                learning.network.for_task(spec)?.build(image, learning, outputs, has_value)?,
            ),
            None => {
                Self::Dense(Mlp::new(spec.observations.len(), learning, outputs + usize::from(has_value)))
            }
        })
    }

    /// Adds the last hidden layer to each row if it `shows_features`, and then as many constants as those need.
    pub(crate) fn with_constants(mut self, shows_features: bool, constants: impl Fn(usize) -> usize) -> Self {
        match &mut self {
            Self::Dense(mlp) => {
                mlp.shows_features = shows_features;
                mlp.constants = constants(mlp.features());
            }
            Self::Convolutional(net) => {
                net.shows_features = shows_features;
                net.constants = constants(net.features());
            }
        }
        self
    }

    pub(crate) fn features(&self) -> usize {
        match self {
            Self::Dense(mlp) => mlp.features(),
            Self::Convolutional(net) => net.features(),
        }
    }

    /// The length of a row.
    pub(crate) fn outputs(&self) -> usize {
        match self {
            Self::Dense(mlp) => mlp.outputs(),
            Self::Convolutional(net) => net.outputs(),
        }
    }

    pub(crate) fn parameters(&self) -> usize {
        match self {
            Self::Dense(mlp) => mlp.parameters(),
            Self::Convolutional(net) => net.parameters(),
        }
    }

    /// About how many floats training takes.
    pub(crate) fn working_floats(&self, batch_size: f64) -> f64 {
        match self {
            Self::Dense(mlp) => mlp.working_floats(batch_size),
            Self::Convolutional(net) => {
                12.0 * net.parameters() as f64 + batch_size * (net.activations + 3 * net.outputs()) as f64
            }
        }
    }

    /// A small `last_gain` starts a policy off undecided.
    pub(crate) fn untrained(&self, last_gain: f32, constant: f32, rng: &mut impl Rng) -> NetworkState {
        NetworkState::untrained(match self {
            Self::Dense(mlp) => mlp.initial_parameters(last_gain, constant, rng),
            Self::Convolutional(net) => net.initial_parameters(last_gain, constant, rng),
        })
    }

    pub(crate) fn network(&self, engine: Engine, state: &NetworkState) -> Result<Box<dyn Network>> {
        match self {
            Self::Dense(mlp) => engine.network(mlp, state),
            Self::Convolutional(net) => engine.convolutional_network(net, state),
        }
    }

    /// Appends the layers that give the first `outputs` of a row to a float graph.
    pub(crate) fn extend(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> FloatPolicy {
        match self {
            Self::Dense(mlp) => mlp.extend(policy, parameters, outputs),
            Self::Convolutional(net) => net.extend(policy, parameters),
        }
    }

    #[cfg(test)]
    pub(crate) fn dense(&self) -> &Mlp {
        let Self::Dense(mlp) = self else { panic!("the network is convolutional") };
        mlp
    }
}
