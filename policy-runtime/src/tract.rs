//! A second opinion on a policy file: its own quantized weights, as a float graph that tract runs.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use tract_core::internal::*;

use crate::fixed::{Number, Quad, saturate, values, values_mut};
use crate::format::Layer;
use crate::layers::graph::{copy, phase};
use crate::layers::pictures::pixels;
use crate::layers::{self, Frame, Kind, argmax, history, input, noise, one_hot, recall, recurrent};
use crate::model::Model;
use crate::tract_graph::{Graph, Place};
use crate::{ActOptions, Error};

/// A policy that tract runs, on the host.
///
/// Activations are not rounded, so it agrees with [`Policy`](crate::Policy) closely but not bit for bit.
pub struct TractPolicy<const INPUTS: usize, const OUTPUTS: usize>(TractModel);

impl<const INPUTS: usize, const OUTPUTS: usize> TractPolicy<INPUTS, OUTPUTS> {
    /// As [`Policy::load`](crate::Policy::load).
    pub fn load(file: &[u8]) -> Result<Self, Error> {
        let model = Model::load(file)?;
        model.fits(INPUTS, OUTPUTS, usize::MAX)?;
        TractModel::new(&model).map(Self)
    }

    /// As [`Policy::act`](crate::Policy::act).
    pub fn act(&mut self, observation: &[f32; INPUTS]) -> Result<[f32; OUTPUTS], Error> {
        let mut action = [0.0; OUTPUTS];
        self.0.act(observation, &mut action, ActOptions::new()).map(|()| action)
    }

    /// As [`Policy::reset`](crate::Policy::reset).
    pub fn reset(&mut self) {
        self.0.reset();
    }
}

/// [`TractPolicy`], with its sizes known at run time.
#[derive(Clone)]
pub struct TractModel {
    plan: Arc<TypedRunnableModel>,
    /// Where each of the graph's outputs goes.
    outputs: Vec<Place>,
    /// The runtime itself scales and remembers the graph's inputs, and chooses among its logits.
    around: [Vec<Layer>; 2],
    /// It also draws the noise, which the graph takes as further inputs.
    noises: Vec<Layer>,
    parameters: Vec<u32>,
    scratch: Vec<Quad>,
    /// What the network keeps for the next call stays in floats.
    states: Vec<Vec<f32>>,
    inputs: Range<usize>,
    mask_length: usize,
}

impl TractModel {
    /// Builds and optimises the graph.
    pub fn new(model: &Model) -> Result<Self, Error> {
        Self::build(model).or(Err(Error::Tract))
    }

    fn build(model: &Model) -> TractResult<Self> {
        let (before, rest) =
            model.layers().split_at(model.layers().iter().take_while(|layer| prepares_inputs(layer)).count());
        let (network, after) = rest.split_at(rest.iter().take_while(|layer| !prepares_inputs(layer)).count());
        ensure!(after.iter().all(prepares_inputs), "a layer reads the observation too late");
        let inputs = 0..before.iter().map(|layer| layer.writes().end).max().context("no inputs")?;
        let mut states = recurrent::states(network, model.parameters);
        states.extend(copy::states(model.layers()));
        let mut graph = Graph::new(inputs.clone(), &states)?;
        for layer in network {
            layers::translate(layer, layer.parameters(model.parameters).context("parameters")?, &mut graph)?;
        }
        let (plan, outputs) = graph.finish()?;
        let of_kind = |kind| network.iter().filter(move |layer| layer.kind == kind);
        Ok(Self {
            plan,
            outputs,
            around: [before.to_vec(), of_kind(argmax::Argmax::NAME).chain(after).copied().collect()],
            noises: of_kind(noise::Noise::NAME).copied().collect(),
            parameters: model.parameters.to_vec(),
            scratch: vec![Quad::default(); model.scratch_quads()],
            states: states.iter().map(|state| vec![0.0; state.len()]).collect(),
            inputs,
            mask_length: model.mask_length(),
        })
    }

    /// Starts a new episode.
    pub fn reset(&mut self) {
        self.scratch.fill(Quad::default());
        self.states.iter_mut().for_each(|state| state.fill(0.0));
    }

    /// Writes the action for an observation.
    pub fn act(&mut self, observation: &[f32], action: &mut [f32], options: ActOptions) -> Result<(), Error> {
        if let Some(index) = observation.iter().position(|value| !value.is_finite()) {
            return Err(Error::NotFinite(index as u32));
        }
        if options.mask.is_some_and(|mask| mask.len() != self.mask_length) {
            return Err(Error::MaskLength(self.mask_length as u32));
        }
        let mut frame = Frame {
            observation,
            action,
            scratch: &mut self.scratch,
            options,
            saturated: 0,
            is_clamped: false,
        };
        let run = |all: &[Layer], frame: &mut Frame<f32>| {
            all.iter()
                .try_for_each(|layer| layers::run(layer, &self.parameters, frame))
                .ok_or(Error::NothingAllowed)
        };
        run(&self.around[0], &mut frame)?;
        let mut inputs = tvec![floats(&values(frame.scratch)[self.inputs.clone()])];
        inputs.extend(self.states.iter().map(|state| tensor1(state).into()));
        for noise in &self.noises {
            values_mut(frame.scratch)[noise.reads()].fill(0);
            run(&[*noise], &mut frame)?;
            inputs.push(floats(&values(frame.scratch)[noise.reads()]));
        }
        self.plan
            .run(inputs)
            .and_then(|results| deliver(&self.outputs, &results, &mut frame, &mut self.states))
            .or(Err(Error::Tract))?;
        run(&self.around[1], &mut frame)
    }
}

fn floats(activations: &[i16]) -> TValue {
    tensor1(&activations.iter().map(|&value| value.into()).collect::<Vec<f32>>()).into()
}

fn deliver(
    places: &[Place],
    results: &[TValue],
    frame: &mut Frame<f32>,
    states: &mut [Vec<f32>],
) -> TractResult<()> {
    for (place, result) in places.iter().zip(results) {
        let result = result.try_as_plain_ram()?;
        let result: &[f32] = result.as_slice()?;
        match place {
            Place::Action(span) => frame.action[span.clone()].copy_from_slice(result),
            Place::State(index) => states[*index].copy_from_slice(result),
            Place::Scratch(span) => {
                for (logit, value) in values_mut(frame.scratch)[span.clone()].iter_mut().zip(result) {
                    *logit = saturate(value.to_fixed(0));
                }
            }
        }
    }
    Ok(())
}

fn prepares_inputs(layer: &Layer) -> bool {
    let histories = [history::History::NAME, recall::Recall::NAME];
    [input::Input::NAME, one_hot::OneHot::NAME, pixels::Pixels::NAME].contains(&layer.kind)
        || histories.contains(&layer.kind)
        || phase::reads_observation(layer)
}
