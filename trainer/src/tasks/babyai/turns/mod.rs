//! A receiver's network and a sender's as one, which hands each row to the agent whose turn it is.
//!
//! Each agent has its own optimiser and its own part of the hidden state, and no gradient passes between them. A
//! row of outputs holds the receiver's logits, the sender's logits, and the value from whichever agent acted.

mod native;
#[cfg(feature = "torch")]
mod torch;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use policy_toolchain::{FloatPolicy, Head};
use rand_pcg::Pcg64;
use simulator::Spec;
use simulator::internal::Adapter;
use simulator::tasks::babyai::{Dialogue, Role};

use super::FILM;
use super::film::FilmNet;
use crate::nn::{Init, InstructionSet, Model, ModelBuilder, Network, NetworkState, OutputLayout};

#[derive(Clone)]
pub(super) struct Turns {
    /// Each role's network, indexed by the role.
    parts: Vec<Part>,
    /// The length of a row of observations.
    inputs: usize,
}

#[derive(Clone)]
struct Part {
    spec: Spec,
    model: Arc<dyn Model>,
    /// The index of each observed field's first one-hot feature, followed by the total number of features.
    features: Vec<usize>,
    logits: Range<usize>,
    hidden_state: Range<usize>,
    parameters: Range<usize>,
}

impl Turns {
    pub(super) fn new(dialogue: Dialogue, builder: &ModelBuilder) -> Result<Self> {
        let mut parts = Vec::new();
        let mut ends = [0; 3];
        for role in Role::BOTH {
            let spec = dialogue.spec_of(role);
            let logits = spec.actions.iter().map(|field| field.domain.width()).sum();
            let model: Arc<dyn Model> = if builder.architecture.name == FILM.name {
                Arc::new(FilmNet::new(dialogue, role, &builder.settings)?)
            } else {
                let layout = OutputLayout { has_value: true, ..OutputLayout::plain(logits) };
                builder.build(&Adapter::new(spec.clone()).spec(), layout)?
            };
            let mut features = vec![0];
            spec.observations
                .iter()
                .for_each(|field| features.push(features[features.len() - 1] + field.domain.width()));
            let [logits, hidden_state, parameters] =
                [(0, logits), (1, model.hidden_state_size()), (2, model.parameters())]
                    .map(|(index, count)| ends[index]..ends[index] + count);
            ends = [logits.end, hidden_state.end, parameters.end];
            parts.push(Part { spec, model, features, logits, hidden_state, parameters });
        }
        Ok(Self {
            inputs: 1 + parts.iter().map(|part| part.spec.observations.len()).max().unwrap_or(0),
            parts,
        })
    }

    /// Returns one role's policy, from the parameters of both.
    pub(super) fn policy(&self, role: Role, parameters: &[f32]) -> Result<FloatPolicy> {
        let Part { spec, model, features, logits, parameters: own, .. } = &self.parts[role as usize];
        let (&count, firsts) = features.split_last().expect("there is the end");
        let means = (0..count).map(|feature| f32::from(firsts.contains(&feature))).collect();
        let policy =
            FloatPolicy::new(spec.clone(), Head::Argmax).normalize(means, vec![1.0; count], f32::INFINITY);
        model.export(policy, &parameters[own.clone()], logits.len())
    }
}

impl Model for Turns {
    fn outputs(&self) -> usize {
        self.parts[1].logits.end + 1
    }

    fn hidden_state_size(&self) -> usize {
        self.parts[1].hidden_state.end
    }

    fn parameters(&self) -> usize {
        self.parts[1].parameters.end
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        // Each role has about half of the turns.
        self.parts.iter().map(|part| part.model.working_floats(batch_size / 2.0)).sum()
    }

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        self.parts.iter().flat_map(|part| part.model.initial_parameters(init, rng)).collect()
    }

    fn native(&self, instructions: InstructionSet, state: &NetworkState) -> Result<Box<dyn Network>> {
        Ok(Box::new(native::TurnsNetwork::new(self, instructions, state)?))
    }
}
