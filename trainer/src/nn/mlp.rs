//! The multilayer perceptron: dense layers, and the order of their parameters.

use std::ops::Range;

use anyhow::Result;
use policy_toolchain::{Activation, FloatPolicy};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::native::NativeNetwork;
use super::{
    HiddenActivation, Init, InstructionSet, Model, Network, NetworkSettings, NetworkState, OutputLayout,
};

/// This is added to the variance in a LayerNorm, as in PyTorch.
pub(super) const LAYER_NORM_EPSILON: f32 = 1e-5;

/// A multilayer perceptron. Its parameters are each layer's weights, one row for each output, and then its biases.
/// A LayerNorm is a layer of its own, whose weights are its gains.
#[derive(Clone)]
pub(crate) struct Mlp {
    /// The width of the input, and then of each layer's output.
    pub widths: Vec<usize>,
    pub activation: HiddenActivation,
    /// Whether a LayerNorm stands before each activation.
    pub layer_norm: bool,
    /// Whether each row of outputs also holds the last layer's inputs, as gSDE features. No gradient flows through them.
    pub shows_features: bool,
    /// The number of learned values that do not depend on the input, such as log standard deviations. They come
    /// last among the parameters and in each row of outputs.
    pub constants: usize,
}

/// One layer's sizes, and where its parameters are.
pub(crate) struct LayerShape {
    pub inputs: usize,
    pub outputs: usize,
    pub weights: Range<usize>,
    pub biases: Range<usize>,
    pub is_norm: bool,
    pub activation: Option<HiddenActivation>,
    pub is_last: bool,
}

impl Mlp {
    pub(crate) fn plain(widths: &[usize], activation: HiddenActivation) -> Self {
        Self { widths: widths.to_vec(), activation, layer_norm: false, shows_features: false, constants: 0 }
    }

    pub(super) fn between(
        inputs: usize,
        hidden: &[usize],
        outputs: usize,
        settings: &NetworkSettings,
    ) -> Self {
        Self {
            layer_norm: settings.layer_norm,
            ..Self::plain(&[&[inputs], hidden, &[outputs]].concat(), settings.activation)
        }
    }

    /// Extends each row of outputs by the features and log standard deviations that the layout's noise needs.
    pub(super) fn with_noise(self, layout: OutputLayout) -> Self {
        let [features, constants] = layout.noise_widths(self.widths[self.widths.len() - 2]);
        Self { shows_features: features > 0, constants, ..self }
    }

    pub(crate) fn inputs(&self) -> usize {
        self.widths[0]
    }

    /// Returns the width of the last layer's output, with which a row begins.
    pub(crate) fn computed(&self) -> usize {
        self.widths[self.widths.len() - 1]
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = LayerShape> {
        let layers = self.widths.array_windows().enumerate().flat_map(|(index, &[inputs, outputs])| {
            let is_last = index + 2 == self.widths.len();
            let norm = (self.layer_norm && !is_last).then_some(([outputs; 2], true, false));
            [([inputs, outputs], false, is_last)].into_iter().chain(norm)
        });
        layers.scan(0, |start, ([inputs, outputs], is_norm, is_last)| {
            let weights = *start..*start + if is_norm { outputs } else { inputs * outputs };
            let biases = weights.end..weights.end + outputs;
            *start = biases.end;
            let activation = (!is_last && is_norm == self.layer_norm).then_some(self.activation);
            Some(LayerShape { inputs, outputs, weights, biases, is_norm, activation, is_last })
        })
    }

    /// Returns the width of the input, and then of each layer's output, with those of any LayerNorms.
    pub(super) fn value_widths(&self) -> impl Iterator<Item = usize> {
        [self.inputs()].into_iter().chain(self.layers().map(|layer| layer.outputs))
    }
}

impl Model for Mlp {
    fn outputs(&self) -> usize {
        self.computed() + self.features() + self.constants
    }

    fn features(&self) -> usize {
        if self.shows_features { self.widths[self.widths.len() - 2] } else { 0 }
    }

    fn parameters(&self) -> usize {
        self.layers().map(|layer| layer.weights.len() + layer.biases.len()).sum::<usize>() + self.constants
    }

    /// Counts the parameters with their moments, checkpoint and each shard's gradient, and a batch's activations with their gradient.
    fn working_floats(&self, batch_size: f64) -> f64 {
        let per_sample = self.value_widths().sum::<usize>() + self.outputs();
        15.0 * self.parameters() as f64 + 2.0 * batch_size * per_sample as f64
    }

    /// Draws orthogonal weights, with zero biases.
    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameters());
        for LayerShape { inputs, outputs, is_norm, is_last, .. } in self.layers() {
            let gain = if is_last { init.output_gain } else { std::f32::consts::SQRT_2 };
            parameters.extend(if is_norm {
                vec![1.0; outputs]
            } else {
                orthogonal(outputs, inputs, gain, rng)
            });
            parameters.extend(vec![0.0; outputs]);
        }
        parameters.resize(self.parameters(), init.log_std);
        parameters
    }

    fn native(&self, instructions: InstructionSet, state: &NetworkState) -> Result<Box<dyn Network>> {
        Ok(Box::new(NativeNetwork::new(self, state, instructions)))
    }

    fn export(&self, policy: FloatPolicy, parameters: &[f32], outputs: usize) -> Result<FloatPolicy> {
        Ok(self.layers().fold(policy, |policy, layer| {
            let activation = layer.activation.map_or(Activation::Identity, Activation::from);
            if layer.is_norm {
                let [gains, biases] = [layer.weights, layer.biases].map(|span| parameters[span].to_vec());
                return policy.layer_norm(gains, biases, LAYER_NORM_EPSILON, activation);
            }
            let rows = if layer.is_last { outputs } else { layer.outputs };
            let weights = &parameters[layer.weights][..rows * layer.inputs];
            let biases = &parameters[layer.biases][..rows];
            policy.dense(weights.to_vec(), biases.to_vec(), activation)
        }))
    }
}

pub(super) fn orthogonal(rows: usize, columns: usize, gain: f32, rng: &mut impl Rng) -> Vec<f32> {
    simulator::internal::orthogonal(rows, columns, gain, || rng.sample(StandardNormal))
}
