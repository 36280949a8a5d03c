//! The shape of a network, and the order of its parameters.

use std::ops::Range;

use policy_toolchain::{Activation, FloatPolicy};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::config::{HiddenActivation, Learning};

/// Dense layers. The parameters are each layer's weights, one row for each output, then its biases.
#[derive(Clone)]
pub(crate) struct Mlp {
    /// From the input to the last layer's output.
    pub widths: Vec<usize>,
    pub activation: HiddenActivation,
    /// Whether each row of outputs goes on with the last layer's inputs, through which no gradient flows.
    pub shows_features: bool,
    /// Parameters that come last and end every row of outputs, such as log deviations.
    pub constants: usize,
}

pub(crate) struct LayerShape {
    pub inputs: usize,
    pub outputs: usize,
    pub weights: Range<usize>,
    pub biases: Range<usize>,
    pub is_last: bool,
}

impl Mlp {
    pub(crate) fn new(inputs: usize, learning: &Learning, outputs: usize) -> Self {
        Self::plain(&[&[inputs], &learning.hidden[..], &[outputs]].concat(), learning.activation)
    }

    pub(crate) fn plain(widths: &[usize], activation: HiddenActivation) -> Self {
        Self { widths: widths.to_vec(), activation, shows_features: false, constants: 0 }
    }

    pub(crate) fn inputs(&self) -> usize {
        self.widths[0]
    }

    /// The last layer's outputs, with which a row begins.
    pub(crate) fn computed(&self) -> usize {
        self.widths[self.widths.len() - 1]
    }

    /// How many of the last layer's inputs a row holds.
    pub(crate) fn features(&self) -> usize {
        if self.shows_features { self.widths[self.widths.len() - 2] } else { 0 }
    }

    /// The length of a row.
    pub(crate) fn outputs(&self) -> usize {
        self.computed() + self.features() + self.constants
    }

    pub(crate) fn parameters(&self) -> usize {
        self.layers().map(|layer| layer.weights.len() + layer.biases.len()).sum::<usize>() + self.constants
    }

    /// About how many floats training takes: the parameters with their gradient, moments and
    /// checkpoint, and a batch's activations with their gradient.
    pub(crate) fn working_floats(&self, batch_size: f64) -> f64 {
        let per_sample = self.widths.iter().sum::<usize>() + self.outputs();
        8.0 * self.parameters() as f64 + 2.0 * batch_size * per_sample as f64
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = LayerShape> {
        self.widths.array_windows().enumerate().scan(0, |start, (index, &[inputs, outputs])| {
            let weights = *start..*start + inputs * outputs;
            let biases = weights.end..weights.end + outputs;
            *start = biases.end;
            Some(LayerShape { inputs, outputs, weights, biases, is_last: index + 2 == self.widths.len() })
        })
    }

    /// Orthogonal weights and zero biases. A small `last_gain` starts a policy off undecided.
    pub(crate) fn initial_parameters(&self, last_gain: f32, constant: f32, rng: &mut impl Rng) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameters());
        for LayerShape { inputs, outputs, is_last, .. } in self.layers() {
            let gain = if is_last { last_gain } else { std::f32::consts::SQRT_2 };
            parameters.extend(orthogonal(outputs, inputs, gain, rng));
            parameters.extend(vec![0.0; outputs]);
        }
        parameters.resize(self.parameters(), constant);
        parameters
    }

    /// Appends these layers to a float graph, with only the first `outputs` of the last.
    pub(crate) fn extend(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> FloatPolicy {
        self.layers().fold(policy, |policy, layer| {
            let activation = if layer.is_last { Activation::Identity } else { self.activation.into() };
            let rows = if layer.is_last { outputs } else { layer.outputs };
            let (weights, biases) =
                (&parameters[layer.weights][..rows * layer.inputs], &parameters[layer.biases][..rows]);
            policy.dense(weights.to_vec(), biases.to_vec(), activation)
        })
    }
}

pub(super) fn orthogonal(rows: usize, columns: usize, gain: f32, rng: &mut impl Rng) -> Vec<f32> {
    simulator::internal::orthogonal(rows, columns, gain, || rng.sample(StandardNormal))
}
