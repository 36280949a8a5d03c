//! [`Turns`] on the native engine.

use anyhow::Result;

use super::{Part, Turns};
use crate::nn::{InstructionSet, Model, Network, NetworkState, OptimizerSettings, Rows};

/// One agent's rows of a batch.
#[derive(Default)]
struct Share {
    places: Vec<usize>,
    features: Vec<f32>,
    hidden_state: Vec<f32>,
    follows: Vec<bool>,
}

impl Share {
    fn rows(&self) -> Rows<'_> {
        Rows { hidden_state: &self.hidden_state, follows: &self.follows, ..Rows::of(&self.features) }
    }
}

impl Turns {
    /// Gathers one role's rows. A field is encoded as its one-hot minus that of its first choice, so an empty
    /// cell is all zeros.
    fn share(&self, role: usize, inputs: Rows) -> Share {
        let part = &self.parts[role];
        let state_size = self.parts[1].hidden_state.end;
        let mut share = Share::default();
        let mut is_unbroken = false;
        for (place, row) in inputs.values.chunks(self.inputs).enumerate() {
            is_unbroken &= inputs.follows.get(place) == Some(&true);
            if row[0] != role as f32 {
                continue;
            }
            share.places.push(place);
            share.follows.push(std::mem::replace(&mut is_unbroken, true));
            share.hidden_state.extend(&inputs.hidden_state[place * state_size..][part.hidden_state.clone()]);
            let start = share.features.len();
            share.features.resize(start + part.features[part.spec.observations.len()], 0.0);
            for (&choice, &[first, _]) in row[1..].iter().zip(part.features.array_windows()) {
                share.features[start + first] -= 1.0;
                share.features[start + first + choice as usize] += 1.0;
            }
        }
        share
    }

    /// Writes one role's outputs into the rows that were its turns.
    fn write_outputs(&self, role: usize, places: &[usize], own: &[f32], outputs: &mut [f32]) {
        let logits = &self.parts[role].logits;
        let width = self.outputs();
        for (place, own) in places.iter().zip(own.chunks(logits.len() + 1)) {
            let row = &mut outputs[place * width..][..width];
            row.fill(0.0);
            row[logits.clone()].copy_from_slice(&own[..logits.len()]);
            row[width - 1] = own[logits.len()];
        }
    }
}

pub(super) struct TurnsNetwork {
    turns: Turns,
    networks: Vec<Box<dyn Network>>,
    /// The indices of each agent's rows in the last `forward`.
    traced: Vec<Vec<usize>>,
    results: Vec<f32>,
}

impl TurnsNetwork {
    pub(super) fn new(turns: &Turns, instructions: InstructionSet, state: &NetworkState) -> Result<Self> {
        let network = |Part { model, parameters: own, .. }: &Part| {
            let moments = state.moments.each_ref().map(|moment| moment[own.clone()].into());
            model.native(
                instructions,
                &NetworkState { parameters: state.parameters[own.clone()].into(), moments, ..*state },
            )
        };
        let networks = turns.parts.iter().map(network).collect::<Result<_>>()?;
        Ok(Self { turns: turns.clone(), networks, traced: Vec::new(), results: Vec::new() })
    }
}

impl Network for TurnsNetwork {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        self.advance(inputs, outputs, &mut inputs.hidden_state.to_vec())
    }

    fn advance(&self, inputs: Rows, outputs: &mut [f32], hidden_state: &mut [f32]) -> Result<()> {
        hidden_state.copy_from_slice(inputs.hidden_state);
        for (role, (part, network)) in self.turns.parts.iter().zip(&self.networks).enumerate() {
            let share = self.turns.share(role, inputs);
            if share.places.is_empty() {
                continue;
            }
            let mut own = vec![0.0; share.places.len() * part.model.outputs()];
            let mut next_states = share.hidden_state.clone();
            network.advance(share.rows(), &mut own, &mut next_states)?;
            self.turns.write_outputs(role, &share.places, &own, outputs);
            for (place, next_state) in
                share.places.iter().zip(next_states.chunks(part.hidden_state.len().max(1)))
            {
                hidden_state[place * self.turns.parts[1].hidden_state.end..][part.hidden_state.clone()]
                    .copy_from_slice(next_state);
            }
        }
        Ok(())
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        self.results.resize(inputs.values.len() / self.turns.inputs * self.turns.outputs(), 0.0);
        self.traced.clear();
        for (role, (part, network)) in self.turns.parts.iter().zip(&mut self.networks).enumerate() {
            let mut share = self.turns.share(role, inputs);
            // The two optimisers share a step count, so an agent with no turn in the batch steps on a blank row.
            if share.places.is_empty() {
                share.features.resize(part.features[part.spec.observations.len()], 0.0);
                share.hidden_state.resize(part.hidden_state.len(), 0.0);
            }
            self.turns.write_outputs(role, &share.places, network.forward(share.rows())?, &mut self.results);
            self.traced.push(share.places);
        }
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let width = self.turns.outputs();
        let mut norm = 0.0;
        for ((part, network), places) in self.turns.parts.iter().zip(&mut self.networks).zip(&self.traced) {
            let mut gradient = Vec::new();
            for row in places.iter().map(|place| &output_gradient[place * width..][..width]) {
                gradient.extend(&row[part.logits.clone()]);
                gradient.push(row[width - 1]);
            }
            gradient.resize(places.len().max(1) * part.model.outputs(), 0.0);
            norm = f32::hypot(norm, network.optimizer_step(&gradient, optimizer)?);
        }
        Ok(norm)
    }

    fn state(&self) -> Result<NetworkState> {
        let [mut state, sender] = [self.networks[0].state()?, self.networks[1].state()?];
        state.parameters.extend(sender.parameters);
        state.moments.iter_mut().zip(sender.moments).for_each(|(moment, senders)| moment.extend(senders));
        Ok(state)
    }
}
