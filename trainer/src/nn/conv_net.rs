//! A convolutional network: its graph, and the order of its parameters.

use std::ops::Range;

use anyhow::Result;
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::{Graph, Pool};
use rand::RngExt;
use rand_pcg::Pcg64;
use simulator::Image;

use super::conv_builder::ConvPlan;
use super::mlp::orthogonal;
use super::{Init, Model, NetworkSettings, OutputLayout};

/// A convolutional network with a shared trunk and two heads.
///
/// A row of outputs holds the policy's outputs, any gSDE features, the log standard deviations, and then any value.
#[derive(Clone)]
pub(crate) struct ConvNet {
    pub(super) plan: ConvPlan,
    pub(super) settings: NetworkSettings,
    pub(super) layout: OutputLayout,
    pub(super) image: Image,
    /// The graph that the policy is exported as, with the value head too. Its own weights are zeros.
    pub(super) graph: Graph,
    /// The nodes that have parameters, in the order in which they run and store them.
    pub(super) weighted: Vec<Weighted>,
    /// The value that both heads read.
    #[cfg_attr(not(feature = "torch"), allow(dead_code))]
    pub(super) trunk: usize,
    /// The outputs of the policy head and of the value head.
    pub(super) heads: [Option<usize>; 2],
    /// How many of the trunk's outputs a row includes, as the features for gSDE.
    pub(super) features: usize,
    pub(super) constants: usize,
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
    /// The weights are a normalisation's gains.
    Ones,
}

/// Where the parameters of one node are.
#[derive(Clone)]
pub(crate) struct Weighted {
    #[cfg_attr(not(feature = "torch"), allow(dead_code))]
    pub node: usize,
    /// The shape of the stored weights. It is PyTorch's shape with the second axis moved last (channels last).
    pub axes: Vec<usize>,
    pub weights: Range<usize>,
    pub biases: Range<usize>,
    pub weight_init: WeightInit,
}

impl ConvNet {
    /// Returns the value as which the first layer sees the brightest pixel.
    pub(super) fn pixel_range(&self) -> f32 {
        if self.plan.reads_counts { self.image.brightest.into() } else { 1.0 }
    }

    /// Returns the gain of the first layer's filters, if each has its mean subtracted.
    pub(super) fn contrast(&self) -> Option<f32> {
        self.settings.contrast.map(|gain| gain as f32)
    }

    /// Returns the number of weights and biases in all the layers.
    pub(super) fn weights(&self) -> usize {
        self.weighted.last().map_or(0, |layer| layer.biases.end)
    }
}

impl Model for ConvNet {
    fn outputs(&self) -> usize {
        self.layout.outputs + self.features + self.constants + usize::from(self.heads[1].is_some())
    }

    fn features(&self) -> usize {
        self.features
    }

    fn parameters(&self) -> usize {
        self.weights() + self.constants
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        let shapes = self.graph.shapes().expect("it was checked as it was built");
        // libtorch also keeps the index of each maximum, in 64 bits.
        let copies =
            self.graph.nodes().iter().map(|node| if node.downcast::<Pool>().is_some() { 3 } else { 1 });
        let activations: usize = shapes.iter().zip(copies).map(|(shape, copies)| shape.size() * copies).sum();
        12.0 * self.parameters() as f64 + batch_size * (activations + 3 * self.outputs()) as f64
    }

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameters());
        for layer in &self.weighted {
            let rows = layer.axes[0];
            let columns = layer.weights.len() / rows;
            parameters.extend(match layer.weight_init {
                WeightInit::Hidden => orthogonal(rows, columns, std::f32::consts::SQRT_2, rng),
                WeightInit::Policy => orthogonal(rows, columns, init.output_gain, rng),
                WeightInit::Value => orthogonal(rows, columns, 1.0, rng),
                WeightInit::Uniform => {
                    let bound = (columns as f32).sqrt().recip();
                    layer.weights.clone().map(|_| rng.random_range(-bound..bound)).collect()
                }
                WeightInit::Ones => vec![1.0; rows],
            });
            parameters.resize(layer.biases.end, 0.0);
        }
        parameters.resize(self.parameters(), init.log_std);
        parameters
    }

    fn export(&self, policy: FloatPolicy, parameters: &[f32], _: usize) -> Result<FloatPolicy> {
        let mut parameters = parameters.to_vec();
        let first = &self.weighted[0];
        let filters = &mut parameters[first.weights.clone()];
        filters.iter_mut().for_each(|weight| *weight *= self.pixel_range());
        if let Some(gain) = self.contrast() {
            for filter in filters.chunks_mut(first.weights.len() / first.biases.len()) {
                let mean = filter.iter().sum::<f32>() / filter.len() as f32;
                filter.iter_mut().for_each(|weight| *weight = (*weight - mean) * gain);
            }
        }
        self.plan.export(policy, &self.settings, self.layout.outputs, &parameters)
    }
}
