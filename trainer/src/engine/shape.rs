//! A network of any kind, as an algorithm needs to know it.

use anyhow::Result;
use policy_toolchain::FloatPolicy;
use rand::Rng;
use simulator::Spec;
use simulator::tasks::babyai::Dialogue;

use super::conv_net::ConvNet;
use super::film::FilmNet;
use super::recurrent::RecurrentNet;
use super::turns::Turns;
use super::{Engine, Mlp, Network, NetworkState};
use crate::config::Learning;

#[derive(Clone)]
pub(crate) enum Shape {
    Dense(Mlp),
    Convolutional(ConvNet),
    Recurrent(RecurrentNet),
    Film(Box<FilmNet>),
    Turns(Box<Turns>),
}

impl Shape {
    /// A row is this many outputs, and then a value if it has one, as a recurrent network always does.
    pub(crate) fn new(spec: &Spec, learning: &Learning, outputs: usize, has_value: bool) -> Result<Self> {
        if let Some(cell) = learning.memory.cell() {
            return RecurrentNet::new(spec, learning, cell, outputs).map(Self::Recurrent);
        }
        Ok(match spec.image {
            Some(image) => Self::Convolutional(
                learning.network.for_task(spec)?.build(image, learning, outputs, has_value)?,
            ),
            None => {
                Self::Dense(Mlp::new(spec.observations.len(), learning, outputs + usize::from(has_value)))
            }
        })
    }

    /// A network for a receiver, and one for its sender.
    pub(crate) fn taking_turns(dialogue: Dialogue, learning: &Learning) -> Result<Self> {
        Ok(Self::Turns(Box::new(Turns::new(dialogue, learning)?)))
    }

    /// Adds the last hidden layer to each row if it `shows_features`, and then as many constants as those need.
    pub(crate) fn with_constants(mut self, shows_features: bool, constants: impl Fn(usize) -> usize) -> Self {
        match &mut self {
            Self::Film(_) | Self::Turns(_) => unreachable!("their actions are discrete"),
            Self::Dense(mlp) | Self::Recurrent(RecurrentNet { back: mlp, .. }) => {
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
            Self::Film(_) | Self::Turns(_) => 0,
            Self::Dense(mlp) | Self::Recurrent(RecurrentNet { back: mlp, .. }) => mlp.features(),
            Self::Convolutional(net) => net.features(),
        }
    }

    /// The length of a row.
    pub(crate) fn outputs(&self) -> usize {
        match self {
            Self::Dense(mlp) | Self::Recurrent(RecurrentNet { back: mlp, .. }) => mlp.outputs(),
            Self::Convolutional(net) => net.outputs(),
            Self::Film(net) => net.outputs(),
            Self::Turns(turns) => turns.outputs(),
        }
    }

    /// How many numbers it remembers from one step to the next.
    pub(crate) fn memory(&self) -> usize {
        match self {
            Self::Dense(_) | Self::Convolutional(_) => 0,
            Self::Recurrent(net) => net.memory(),
            Self::Film(net) => net.memory.state_length(),
            Self::Turns(turns) => turns.shapes().map(Self::memory).sum(),
        }
    }

    pub(crate) fn parameters(&self) -> usize {
        match self {
            Self::Dense(mlp) => mlp.parameters(),
            Self::Convolutional(net) => net.parameters(),
            Self::Recurrent(net) => net.sizes().iter().sum(),
            Self::Film(net) => net.parameters(),
            Self::Turns(turns) => turns.shapes().map(Self::parameters).sum(),
        }
    }

    /// About how many floats training takes.
    pub(crate) fn working_floats(&self, batch_size: f64) -> f64 {
        match self {
            Self::Dense(mlp) => mlp.working_floats(batch_size),
            Self::Convolutional(net) => {
                12.0 * net.parameters() as f64 + batch_size * (net.activations + 3 * net.outputs()) as f64
            }
            Self::Recurrent(RecurrentNet { front, state, back, .. }) => {
                2.0 * (front.working_floats(batch_size)
                    + state.working_floats(batch_size)
                    + back.working_floats(batch_size))
            }
            Self::Film(net) => 12.0 * net.parameters() as f64 + batch_size * net.activations() as f64,
            Self::Turns(turns) => turns.shapes().map(|shape| shape.working_floats(batch_size / 2.0)).sum(),
        }
    }

    /// A small `last_gain` starts a policy off undecided.
    pub(crate) fn untrained(&self, last_gain: f32, constant: f32, rng: &mut impl Rng) -> NetworkState {
        NetworkState::untrained(match self {
            Self::Dense(mlp) => mlp.initial_parameters(last_gain, constant, rng),
            Self::Convolutional(net) => net.initial_parameters(last_gain, constant, rng),
            Self::Recurrent(net) => net.initial_parameters(last_gain, constant, rng),
            Self::Film(net) => net.initial_parameters(rng),
            Self::Turns(turns) => turns
                .shapes()
                .flat_map(|shape| shape.untrained(last_gain, constant, rng).parameters)
                .collect(),
        })
    }

    pub(crate) fn network(&self, engine: Engine, state: &NetworkState) -> Result<Box<dyn Network>> {
        match self {
            Self::Dense(mlp) => engine.network(mlp, state),
            Self::Turns(turns) => turns.network(engine, state),
            _ => engine.other_network(self, state),
        }
    }

    /// Appends the layers that give the first `outputs` of a row to a float graph.
    pub(crate) fn extend(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> FloatPolicy {
        match self {
            Self::Dense(mlp) => mlp.extend(policy, parameters, outputs),
            Self::Convolutional(net) => net.extend(policy, parameters),
            Self::Recurrent(net) => net.extend(policy, parameters, outputs),
            Self::Film(net) => net.extend(policy, parameters),
            Self::Turns(_) => unreachable!("it is two policies"),
        }
    }

    #[cfg(test)]
    pub(crate) fn dense(&self) -> &Mlp {
        let Self::Dense(mlp) = self else { panic!("the network is not plain dense layers") };
        mlp
    }
}
