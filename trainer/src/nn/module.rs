//! A network together with its model, so that it can be stored, restored and exported.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::Result;
use rand_pcg::Pcg64;

use super::{Engine, Init, Model, Network, NetworkState};
use crate::checkpoint::Checkpoint;

/// A [`Model`] instantiated on an engine. It dereferences to its [`Network`].
pub(crate) struct Module {
    model: Arc<dyn Model>,
    engine: Engine,
    network: Box<dyn Network>,
}

impl Module {
    /// Makes an untrained network.
    pub(crate) fn new(model: Arc<dyn Model>, engine: Engine, init: Init, rng: &mut Pcg64) -> Result<Self> {
        let state = NetworkState::untrained(model.initial_parameters(init, rng));
        Ok(Self { network: model.instantiate(engine, &state)?, model, engine })
    }

    /// Makes a target network, which starts with a copy of this network's parameters.
    pub(crate) fn target_copy(&self) -> Result<Self> {
        let network = self.model.instantiate(self.engine, &NetworkState::untrained(self.parameters()?))?;
        Ok(Self { model: self.model.clone(), engine: self.engine, network })
    }

    pub(crate) fn model(&self) -> &dyn Model {
        self.model.as_ref()
    }

    pub(crate) fn parameters(&self) -> Result<Vec<f32>> {
        Ok(self.network.state()?.parameters)
    }

    /// Replaces the parameters and the optimiser's state.
    pub(crate) fn set_state(&mut self, state: &NetworkState) -> Result<()> {
        self.network = self.model.instantiate(self.engine, state)?;
        Ok(())
    }

    /// Replaces the model by another with the same parameters, and keeps their values.
    pub(crate) fn set_model(&mut self, model: Arc<dyn Model>) -> Result<()> {
        self.model = model;
        self.set_state(&self.network.state()?)
    }

    /// Stores the parameters and the optimiser's state under `name`.
    pub(crate) fn save(&self, name: &str, checkpoint: &mut Checkpoint) -> Result<()> {
        let NetworkState { parameters, moments: [mean, square], steps } = self.network.state()?;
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

impl Deref for Module {
    type Target = dyn Network;

    fn deref(&self) -> &dyn Network {
        self.network.as_ref()
    }
}

impl DerefMut for Module {
    fn deref_mut(&mut self) -> &mut dyn Network {
        self.network.as_mut()
    }
}
