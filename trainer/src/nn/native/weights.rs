//! A network's layers, with their parameters in one padded array and the optimiser's moments beside it.

use std::ops::Range;

use super::elementwise::{ApplyStep, SquaredNorm};
use super::instructions::InstructionSet;
use super::layer::Layer;
use super::matrix::{CACHE_LINE, Floats};
use super::shards::Shards;
use crate::nn::{Mlp, NetworkState, OptimizerSettings};

pub(super) struct Weights {
    pub instructions: InstructionSet,
    pub layers: Vec<Layer>,
    /// The range of the [constants](Mlp::constants) among the parameters.
    pub constants: Range<usize>,
    pub parameters: Floats,
    moments: [Floats; 2],
    steps: u64,
}

impl Weights {
    /// Lays out the layers of all the `shapes` in turn. Only the last shape may have constants.
    pub(super) fn new(shapes: &[&Mlp], state: &NetworkState, instructions: InstructionSet) -> Self {
        let mut layers = Vec::new();
        let mut end = 0;
        for layer in shapes.iter().flat_map(|shape| shape.layers()) {
            end = layers.push_mut(Layer::new(&layer, end, instructions)).end();
        }
        let constants = end..end + shapes.last().map_or(0, |shape| shape.constants);
        let store = |values: &[f32]| {
            let mut stored = Floats::zeros(constants.end);
            positions(&layers, &constants)
                .zip(values)
                .for_each(|(position, &value)| stored[position] = value);
            stored
        };
        let parameters = store(&state.parameters);
        let moments = state.moments.each_ref().map(|moment| store(moment));
        Self { instructions, layers, constants, parameters, moments, steps: state.steps }
    }

    /// Takes one optimiser step, and returns the gradient's norm before clipping.
    pub(super) fn optimizer_step(
        &mut self,
        gradient: &[f32],
        optimizer: OptimizerSettings,
        shards: Shards,
    ) -> f32 {
        let parts = shards.parts(gradient.len(), CACHE_LINE);
        let norm = shards.sum(parts, |part| self.instructions.run(SquaredNorm(&gradient[part]))).sqrt();
        self.steps += 1;
        let step = optimizer.step(self.steps, norm);
        let [means, squares] = &mut self.moments;
        let [parameters, means, squares] = [&mut self.parameters, means, squares]
            .map(|floats| shards.rows(gradient.len(), CACHE_LINE, floats, 1));
        shards.for_each(
            parameters.zip(means).zip(squares),
            |(((part, parameters), (_, means)), (_, squares))| {
                self.instructions.run(ApplyStep(step, parameters, &gradient[part], [means, squares]));
            },
        );
        self.note_change();
        norm
    }

    pub(super) fn note_change(&mut self) {
        self.layers.iter_mut().for_each(Layer::note_changed_weights);
    }

    pub(super) fn state(&self) -> NetworkState {
        let load = |stored: &Floats| {
            positions(&self.layers, &self.constants).map(|position| stored[position]).collect()
        };
        NetworkState {
            parameters: load(&self.parameters),
            moments: self.moments.each_ref().map(load),
            steps: self.steps,
        }
    }
}

fn positions(layers: &[Layer], constants: &Range<usize>) -> impl Iterator<Item = usize> {
    layers.iter().flat_map(Layer::positions).chain(constants.clone())
}
