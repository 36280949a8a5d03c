//! The shape of a convolutional network, and the order of its parameters.

use std::ops::Range;

use anyhow::{Result, bail};
use policy_toolchain::{Activation, FloatPolicy, Window};
use rand::RngExt;
use rand_pcg::Pcg64;
use simulator::Image;

use super::mlp::orthogonal;
use super::{Engine, HiddenActivation, Init, Model, Network, NetworkState};

/// Every max pooling has this geometry.
pub(super) const POOLING: ConvGeometry = ConvGeometry { kernel: 3, stride: 2, padding: 1 };
/// This output padding makes a transposed convolution with the pooling's geometry double each side exactly.
pub(super) const OUTPUT_PADDING: usize = 1;

/// A convolutional network with a shared trunk and two heads.
///
/// A row of outputs holds the policy's outputs, any gSDE features, the log standard deviations, and then any value.
#[derive(Clone)]
pub(crate) struct ConvNet {
    #[cfg_attr(not(feature = "torch"), allow(dead_code))]
    pub(super) image: Image,
    /// The first layer sees the brightest pixel as this value.
    pub(super) pixel_range: f32,
    /// If this is set, each filter of the first layer has its mean subtracted and is then multiplied by this gain.
    pub(super) contrast: Option<f32>,
    pub(super) activation: HiddenActivation,
    /// The layers whose output both heads read.
    pub(super) trunk: Vec<Layer>,
    /// The policy head. It and the value head may each be empty.
    pub(super) policy: Vec<Layer>,
    pub(super) value: Vec<Layer>,
    /// The output widths of the trunk and of the policy head.
    pub(super) widths: [usize; 2],
    /// Whether a row includes the trunk's outputs, as the features for gSDE.
    pub(super) shows_features: bool,
    pub(super) constants: usize,
    /// The number of weights and biases in all the layers.
    pub(super) weights: usize,
    /// How many values the layers compute for one sample.
    pub(super) activations: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct ConvGeometry {
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

#[derive(Clone)]
pub(crate) enum Layer {
    Weighted(Weighted),
    Pooling,
    Activation,
    /// A residual block adds the output of these layers to their input.
    Residual(Vec<Layer>),
}

#[derive(Clone, Copy)]
pub(crate) enum Product {
    /// A dense layer reads an image by row, column and channel.
    Dense,
    Convolution(ConvGeometry),
    Transposed(ConvGeometry),
}

/// How a layer's weights are initialised.
#[derive(Clone, Copy)]
pub(crate) enum WeightInit {
    /// The weights are orthogonal, with a gain of √2.
    Hidden,
    /// The weights are orthogonal, with the gain that [`Init`] gives.
    Policy,
    Value,
    /// The weights are uniform, as in PyTorch's default, which keeps a deep stack of residual blocks from growing.
    Uniform,
}

#[derive(Clone)]
pub(crate) struct Weighted {
    pub product: Product,
    /// For a convolution, the inputs and the outputs are channels.
    pub inputs: usize,
    pub outputs: usize,
    pub is_activated: bool,
    pub weight_init: WeightInit,
    /// The index of the layer's first weight among the parameters. Its biases follow its weights.
    pub offset: usize,
}

impl Weighted {
    /// Returns the shape of the stored weights. It is PyTorch's shape with the second axis moved last (channels last).
    pub(super) fn axes(&self) -> [usize; 4] {
        match self.product {
            Product::Dense => [self.outputs, 1, 1, self.inputs],
            Product::Convolution(ConvGeometry { kernel, .. }) => [self.outputs, kernel, kernel, self.inputs],
            Product::Transposed(ConvGeometry { kernel, .. }) => [self.inputs, kernel, kernel, self.outputs],
        }
    }

    pub(super) fn weights(&self) -> Range<usize> {
        self.offset..self.offset + self.axes().iter().product::<usize>()
    }

    pub(super) fn biases(&self) -> Range<usize> {
        self.weights().end..self.weights().end + self.outputs
    }

    fn extend(&self, policy: FloatPolicy, parameters: &[f32], activation: Activation) -> FloatPolicy {
        let [_, rows, columns, channels] = self.axes();
        let stored = &parameters[self.weights()];
        let filters = stored.chunks(rows * columns * channels);
        let weights = filters
            .flat_map(|filter| {
                (0..channels).flat_map(move |channel| filter[channel..].iter().step_by(channels))
            })
            .copied()
            .collect();
        let biases = parameters[self.biases()].to_vec();
        let activation = if self.is_activated { activation } else { Activation::Identity };
        match self.product {
            Product::Dense => policy.dense(weights, biases, activation),
            Product::Convolution(geometry) => {
                policy.convolution(geometry.window(), weights, biases, activation)
            }
            Product::Transposed(geometry) => {
                policy.transposed_convolution(geometry.window(), OUTPUT_PADDING, weights, biases, activation)
            }
        }
    }
}

impl ConvGeometry {
    fn window(self) -> Window {
        Window::new(self.kernel, self.stride, self.padding)
    }
}

impl ConvNet {
    /// Returns the layers that have weights, in the order in which they run and store their parameters.
    pub(super) fn weighted(&self) -> Vec<&Weighted> {
        fn within(layer: &Layer) -> Vec<&Weighted> {
            match layer {
                Layer::Weighted(weighted) => vec![weighted],
                Layer::Residual(block) => block.iter().flat_map(within).collect(),
                Layer::Pooling | Layer::Activation => Vec::new(),
            }
        }
        [&self.trunk, &self.policy, &self.value].into_iter().flatten().flat_map(within).collect()
    }

    fn append(&self, policy: FloatPolicy, layers: &[Layer], parameters: &[f32]) -> FloatPolicy {
        layers.iter().fold(policy, |policy, layer| match layer {
            Layer::Weighted(weighted) => weighted.extend(policy, parameters, self.activation.into()),
            Layer::Pooling => policy.max_pool(POOLING.window()),
            Layer::Activation => policy.activation(self.activation.into()),
            Layer::Residual(block) => policy.residual(|policy| self.append(policy, block, parameters)),
        })
    }
}

impl Model for ConvNet {
    fn outputs(&self) -> usize {
        self.widths[1] + self.features() + self.constants + usize::from(!self.value.is_empty())
    }

    fn features(&self) -> usize {
        if self.shows_features { self.widths[0] } else { 0 }
    }

    fn parameters(&self) -> usize {
        self.weights + self.constants
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        12.0 * self.parameters() as f64 + batch_size * (self.activations + 3 * self.outputs()) as f64
    }

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameters());
        for layer in self.weighted() {
            let rows = layer.axes()[0];
            let columns = layer.weights().len() / layer.axes()[0];
            parameters.extend(match layer.weight_init {
                WeightInit::Hidden => orthogonal(rows, columns, std::f32::consts::SQRT_2, rng),
                WeightInit::Policy => orthogonal(rows, columns, init.output_gain, rng),
                WeightInit::Value => orthogonal(rows, columns, 1.0, rng),
                WeightInit::Uniform => {
                    let bound = (columns as f32).sqrt().recip();
                    layer.weights().map(|_| rng.random_range(-bound..bound)).collect()
                }
            });
            parameters.resize(layer.biases().end, 0.0);
        }
        parameters.resize(self.parameters(), init.log_std);
        parameters
    }

    #[cfg_attr(not(feature = "torch"), allow(unused_variables))]
    fn instantiate(&self, engine: Engine, state: &NetworkState) -> Result<Box<dyn Network>> {
        match engine {
            #[cfg(feature = "torch")]
            Engine::Torch(device) => super::torch::ShardedNetwork::boxed(self.clone(), state, device),
            Engine::Native(_) => bail!("the native engine has no convolutions"),
        }
    }

    fn export(&self, policy: FloatPolicy, parameters: &[f32], _: usize) -> Result<FloatPolicy> {
        let mut parameters = parameters.to_vec();
        let first = self.weighted()[0];
        parameters[first.weights()].iter_mut().for_each(|weight| *weight *= self.pixel_range);
        if let Some(gain) = self.contrast {
            for filter in parameters[first.weights()].chunks_mut(first.weights().len() / first.outputs) {
                let mean = filter.iter().sum::<f32>() / filter.len() as f32;
                filter.iter_mut().for_each(|weight| *weight = (*weight - mean) * gain);
            }
        }
        Ok(self.append(self.append(policy, &self.trunk, &parameters), &self.policy, &parameters))
    }
}
