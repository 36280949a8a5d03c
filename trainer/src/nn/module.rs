//! A network together with its model, so that it can be stored, restored and exported.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rand_pcg::Pcg64;

#[cfg(feature = "torch")]
use super::torch::{TorchNetwork, brief};
use super::{Engine, Init, Model, Network, NetworkState, OptimizerSettings, Rows};
use crate::checkpoint::Checkpoint;

/// A [`Model`] instantiated on an engine.
pub(crate) struct Module {
    model: Arc<dyn Model>,
    engine: Engine,
    network: Instance,
}

enum Instance {
    Native(Box<dyn Network>),
    #[cfg(feature = "torch")]
    Torch(Box<TorchNetwork>),
}

/// These methods work on either engine.
impl Module {
    /// Makes an untrained network.
    pub(crate) fn new(model: Arc<dyn Model>, engine: Engine, init: Init, rng: &mut Pcg64) -> Result<Self> {
        let state = NetworkState::untrained(model.initial_parameters(init, rng));
        Self::with_state(model, engine, &state)
    }

    pub(crate) fn with_state(model: Arc<dyn Model>, engine: Engine, state: &NetworkState) -> Result<Self> {
        let network = match engine {
            Engine::Native(instructions) => Instance::Native(model.native(instructions, state)?),
            #[cfg(feature = "torch")]
            Engine::Torch(device) => {
                Instance::Torch(TorchNetwork::new(model.clone(), state, device).map_err(brief)?.into())
            }
        };
        Ok(Self { model, engine, network })
    }

    /// Makes a target network, which starts with a copy of this network's parameters.
    pub(crate) fn target_copy(&self) -> Result<Self> {
        Self::with_state(self.model.clone(), self.engine, &NetworkState::untrained(self.parameters()?))
    }

    pub(crate) fn model(&self) -> &dyn Model {
        self.model.as_ref()
    }

    pub(crate) fn engine(&self) -> Engine {
        self.engine
    }

    /// Writes a row of `outputs` for each row of `inputs`.
    pub(crate) fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        match &self.network {
            Instance::Native(network) => network.infer(inputs, outputs),
            #[cfg(feature = "torch")]
            Instance::Torch(network) => network.advance(inputs, outputs, &mut []).map_err(brief),
        }
    }

    /// Does what [`Self::infer`] does, and also writes a recurrent network's hidden state after each row.
    pub(crate) fn advance(&self, inputs: Rows, outputs: &mut [f32], hidden_state: &mut [f32]) -> Result<()> {
        match &self.network {
            Instance::Native(network) => network.advance(inputs, outputs, hidden_state),
            #[cfg(feature = "torch")]
            Instance::Torch(network) => network.advance(inputs, outputs, hidden_state).map_err(brief),
        }
    }

    /// Moves the parameters the fraction `tau` of the way to those of an online network of the same shape.
    pub(crate) fn soft_update(&mut self, online: &Self, tau: f32) -> Result<()> {
        match &mut self.network {
            Instance::Native(network) => network.soft_update(online.native(), tau),
            #[cfg(feature = "torch")]
            Instance::Torch(network) => network.soft_update(online.torch(), tau).map_err(brief),
        }
    }

    /// Copies out the parameters and the optimiser's state.
    pub(crate) fn state(&self) -> Result<NetworkState> {
        match &self.network {
            Instance::Native(network) => network.state(),
            #[cfg(feature = "torch")]
            Instance::Torch(network) => network.state().map_err(brief),
        }
    }

    pub(crate) fn parameters(&self) -> Result<Vec<f32>> {
        Ok(self.state()?.parameters)
    }

    /// Replaces the parameters and the optimiser's state.
    pub(crate) fn set_state(&mut self, state: &NetworkState) -> Result<()> {
        #[cfg(feature = "torch")]
        if let Instance::Torch(network) = &mut self.network {
            return network.set_state(state).map_err(brief);
        }
        *self = Self::with_state(self.model.clone(), self.engine, state)?;
        Ok(())
    }

    /// Replaces the model by another with the same parameters, and keeps their values.
    pub(crate) fn set_model(&mut self, model: Arc<dyn Model>) -> Result<()> {
        *self = Self::with_state(model, self.engine, &self.state()?)?;
        Ok(())
    }

    /// Stores the parameters and the optimiser's state under `name`.
    pub(crate) fn save(&self, name: &str, checkpoint: &mut Checkpoint) -> Result<()> {
        let NetworkState { parameters, moments: [mean, square], steps } = self.state()?;
        checkpoint.put_tensor(&format!("{name}.parameters"), parameters)?;
        checkpoint.put_tensor(&format!("{name}.adam_mean"), mean)?;
        checkpoint.put_tensor(&format!("{name}.adam_square"), square)?;
        checkpoint.put(&format!("{name}.adam_steps"), &steps)
    }

    pub(crate) fn restore(&mut self, name: &str, checkpoint: &Checkpoint) -> Result<()> {
        let tensor = |part: &str| checkpoint.tensor(&format!("{name}.{part}"), self.model.parameters());
        let state = NetworkState {
            parameters: tensor("parameters")?,
            moments: [tensor("adam_mean")?, tensor("adam_square")?],
            steps: checkpoint.get(&format!("{name}.adam_steps"))?,
        };
        self.set_state(&state)
    }

    /// Stores this as the target of the network that is stored under `name`. A target has no optimiser.
    pub(crate) fn save_as_target(&self, name: &str, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_tensor(&format!("{name}.target"), self.parameters()?)
    }

    pub(crate) fn restore_as_target(&mut self, name: &str, checkpoint: &Checkpoint) -> Result<()> {
        let parameters = checkpoint.tensor(&format!("{name}.target"), self.model.parameters())?;
        self.set_state(&NetworkState::untrained(parameters))
    }
}

/// These methods, which [`Network`] describes, learn on the native engine. They panic on another.
impl Module {
    pub(crate) fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        self.native_mut().forward(inputs)
    }

    pub(crate) fn optimizer_step(
        &mut self,
        output_gradient: &[f32],
        optimizer: OptimizerSettings,
    ) -> Result<f32> {
        self.native_mut().optimizer_step(output_gradient, optimizer)
    }

    pub(crate) fn input_gradient(
        &mut self,
        output_gradient: &[f32],
        columns: Range<usize>,
    ) -> Result<&[f32]> {
        self.native_mut().input_gradient(output_gradient, columns)
    }

    fn native(&self) -> &dyn Network {
        match &self.network {
            Instance::Native(network) => network.as_ref(),
            #[cfg(feature = "torch")]
            Instance::Torch(_) => panic!("the network is on the torch engine"),
        }
    }

    fn native_mut(&mut self) -> &mut dyn Network {
        match &mut self.network {
            Instance::Native(network) => network.as_mut(),
            #[cfg(feature = "torch")]
            Instance::Torch(_) => panic!("the network is on the torch engine"),
        }
    }
}

/// These methods give the network that learns on the torch engine. They panic on another.
#[cfg(feature = "torch")]
impl Module {
    pub(crate) fn torch(&self) -> &TorchNetwork {
        let Instance::Torch(network) = &self.network else { panic!("the network is on the native engine") };
        network
    }

    pub(crate) fn torch_mut(&mut self) -> &mut TorchNetwork {
        let Instance::Torch(network) = &mut self.network else {
            panic!("the network is on the native engine")
        };
        network
    }
}
