//! A receiver's network and a sender's as one, which hands each row to the agent whose turn it is.
//!
//! Each has its own optimiser and its own part of the memory, and no gradient passes between them. A row of
//! outputs holds the receiver's logits, the sender's, and the value of whichever acted.

use std::ops::Range;

use anyhow::Result;
use policy_toolchain::{FloatPolicy, Head};
use simulator::Spec;
use simulator::internal::Adapter;
use simulator::tasks::babyai::{Dialogue, Role};

use super::film::FilmNet;
use super::{Architecture, Engine, Network, NetworkState, OptimizerSettings, Shape};
use crate::config::Learning;
use crate::observations::Rows;

#[derive(Clone)]
pub(crate) struct Turns {
    /// By the number of their role.
    parts: Vec<Part>,
    /// The length of a row of observations.
    inputs: usize,
}

#[derive(Clone)]
struct Part {
    spec: Spec,
    shape: Shape,
    /// Where each observed field's features start, and then where they all end.
    features: Vec<usize>,
    logits: Range<usize>,
    memory: Range<usize>,
    parameters: Range<usize>,
}

/// One agent's rows of a batch.
#[derive(Default)]
struct Share {
    places: Vec<usize>,
    features: Vec<f32>,
    memory: Vec<f32>,
    follows: Vec<bool>,
}

impl Share {
    fn rows(&self) -> Rows<'_> {
        Rows { memory: &self.memory, follows: &self.follows, ..Rows::of(&self.features) }
    }
}

impl Turns {
    pub(super) fn new(dialogue: Dialogue, learning: &Learning) -> Result<Self> {
        let (mut parts, mut ends) = (Vec::new(), [0; 3]);
        for role in Role::BOTH {
            let spec = dialogue.spec_of(role);
            let logits = spec.actions.iter().map(|field| field.domain.width()).sum();
            let shape = match learning.network {
                Architecture::Film => Shape::Film(Box::new(FilmNet::new(dialogue, role, learning)?)),
                _ => Shape::new(&Adapter::new(spec.clone()).spec(), learning, logits, true)?,
            };
            let mut features = vec![0];
            spec.observations
                .iter()
                .for_each(|field| features.push(features[features.len() - 1] + field.domain.width()));
            let [logits, memory, parameters] = [(0, logits), (1, shape.memory()), (2, shape.parameters())]
                .map(|(index, count)| ends[index]..ends[index] + count);
            ends = [logits.end, memory.end, parameters.end];
            parts.push(Part { spec, shape, features, logits, memory, parameters });
        }
        Ok(Self {
            inputs: 1 + parts.iter().map(|part| part.spec.observations.len()).max().unwrap_or(0),
            parts,
        })
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.parts.iter().map(|part| &part.shape)
    }

    pub(super) fn outputs(&self) -> usize {
        self.parts[1].logits.end + 1
    }

    /// One agent's, from the parameters of both.
    pub(crate) fn policy(&self, role: Role, parameters: &[f32]) -> FloatPolicy {
        let Part { spec, shape, features, logits, parameters: own, .. } = &self.parts[role as usize];
        let (&count, firsts) = features.split_last().expect("there is the end");
        let means = (0..count).map(|feature| f32::from(firsts.contains(&feature))).collect();
        let policy =
            FloatPolicy::new(spec.clone(), Head::Argmax).normalize(means, vec![1.0; count], f32::INFINITY);
        shape.extend(policy, &parameters[own.clone()], logits.len())
    }

    pub(super) fn network(&self, engine: Engine, state: &NetworkState) -> Result<Box<dyn Network>> {
        let network = |Part { shape, parameters: own, .. }: &Part| {
            let moments = state.moments.each_ref().map(|moment| moment[own.clone()].into());
            shape.network(
                engine,
                &NetworkState { parameters: state.parameters[own.clone()].into(), moments, ..*state },
            )
        };
        let networks = self.parts.iter().map(network).collect::<Result<_>>()?;
        Ok(Box::new(TurnsNetwork { turns: self.clone(), networks, traced: Vec::new(), results: Vec::new() }))
    }

    /// Each field is one-hot, less the one-hot of its first choice. An empty cell is then all zeros.
    fn share(&self, role: usize, inputs: Rows) -> Share {
        let (part, memories) = (&self.parts[role], self.parts[1].memory.end);
        let (mut share, mut is_unbroken) = (Share::default(), false);
        for (place, row) in inputs.values.chunks(self.inputs).enumerate() {
            is_unbroken &= inputs.follows.get(place) == Some(&true);
            if row[0] != role as f32 {
                continue;
            }
            share.places.push(place);
            share.follows.push(std::mem::replace(&mut is_unbroken, true));
            share.memory.extend(&inputs.memory[place * memories..][part.memory.clone()]);
            let start = share.features.len();
            share.features.resize(start + part.features[part.spec.observations.len()], 0.0);
            for (&choice, &[first, _]) in row[1..].iter().zip(part.features.array_windows()) {
                share.features[start + first] -= 1.0;
                share.features[start + first + choice as usize] += 1.0;
            }
        }
        share
    }

    fn deliver(&self, role: usize, places: &[usize], own: &[f32], outputs: &mut [f32]) {
        let (logits, width) = (&self.parts[role].logits, self.outputs());
        for (place, own) in places.iter().zip(own.chunks(logits.len() + 1)) {
            let row = &mut outputs[place * width..][..width];
            row.fill(0.0);
            row[logits.clone()].copy_from_slice(&own[..logits.len()]);
            row[width - 1] = own[logits.len()];
        }
    }
}

struct TurnsNetwork {
    turns: Turns,
    networks: Vec<Box<dyn Network>>,
    /// Each agent's places in the last `forward`.
    traced: Vec<Vec<usize>>,
    results: Vec<f32>,
}

impl Network for TurnsNetwork {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        self.advance(inputs, outputs, &mut inputs.memory.to_vec())
    }

    fn advance(&self, inputs: Rows, outputs: &mut [f32], memory: &mut [f32]) -> Result<()> {
        memory.copy_from_slice(inputs.memory);
        for (role, (part, network)) in self.turns.parts.iter().zip(&self.networks).enumerate() {
            let share = self.turns.share(role, inputs);
            if share.places.is_empty() {
                continue;
            }
            let (mut own, mut remembered) =
                (vec![0.0; share.places.len() * part.shape.outputs()], share.memory.clone());
            network.advance(share.rows(), &mut own, &mut remembered)?;
            self.turns.deliver(role, &share.places, &own, outputs);
            for (place, remembered) in share.places.iter().zip(remembered.chunks(part.memory.len().max(1))) {
                memory[place * self.turns.parts[1].memory.end..][part.memory.clone()]
                    .copy_from_slice(remembered);
            }
        }
        Ok(())
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        self.results.resize(inputs.values.len() / self.turns.inputs * self.turns.outputs(), 0.0);
        self.traced.clear();
        for (role, (part, network)) in self.turns.parts.iter().zip(&mut self.networks).enumerate() {
            let mut share = self.turns.share(role, inputs);
            // The two count their steps together, so one that has no turn in the batch steps on a blank row.
            if share.places.is_empty() {
                share.features.resize(part.features[part.spec.observations.len()], 0.0);
                share.memory.resize(part.memory.len(), 0.0);
            }
            self.turns.deliver(role, &share.places, network.forward(share.rows())?, &mut self.results);
            self.traced.push(share.places);
        }
        Ok(&self.results)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let (width, mut norm) = (self.turns.outputs(), 0.0);
        for ((part, network), places) in self.turns.parts.iter().zip(&mut self.networks).zip(&self.traced) {
            let mut gradient = Vec::new();
            for row in places.iter().map(|place| &output_gradient[place * width..][..width]) {
                gradient.extend(&row[part.logits.clone()]);
                gradient.push(row[width - 1]);
            }
            gradient.resize(places.len().max(1) * part.shape.outputs(), 0.0);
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
