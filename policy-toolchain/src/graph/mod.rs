//! The float graph: what every trainer and importer produces, and all that the quantizer knows.

mod forward;
mod image;
mod layer;
mod patches;
mod product;
mod recurrent;
mod validate;
mod window;

use anyhow::Result;
use policy_runtime::internal::{Cell, StoredSlice};
use simulator::Spec;
use simulator::internal::{Encoding, Setup};

use crate::activation::Activation;
pub(crate) use forward::Forward;
pub(crate) use image::ImageInput;
pub(crate) use layer::{Dense, Layer, Pooling, Shape, shapes};
pub(crate) use patches::{Matrix, Patches};
pub(crate) use product::{Product, dot, dots};
pub(crate) use recurrent::Recurrent;
pub use window::Window;

/// A recurrent policy with this many weights counts as large. See [`FloatPolicy::is_large`].
const LARGE_RECURRENT_NETWORK: usize = 100_000;
/// A feed-forward policy with this many weights counts as large.
const LARGE_NETWORK: usize = 500_000;
/// An action's error is measured against at most this many times the size of the actions, however wide its bounds.
const MAX_SPAN_OVER_SIZE: f64 = 8.0;
/// An action's error is still measured against at least this share of bounds that an environment gave.
const MIN_SHARE_OF_BOUNDS: f64 = 1.0 / 64.0;

/// A policy in floats, from raw observations to actions in the environment's units.
///
/// The first layer has an input for each continuous observation, and one for each choice of a discrete one,
/// which is 1 for the observed choice and 0 for the rest.
///
/// If the observation is an [`Image`](simulator::Image), the first layer reads each value divided by the brightest,
/// with the channels of one plane after those of the one before. A dense layer reads a later image in the order
/// row, column, channel, and a policy that ends in an image gives its outputs in that order.
///
/// ```
/// use policy_toolchain::{Activation, FloatPolicy, Head};
///
/// // Three observations, eight hidden units, and one action within the environment's bounds.
/// let policy = FloatPolicy::new(simulator::make("Pendulum-v1")?.spec(), Head::Tanh)
///     .normalize(vec![0.0; 3], vec![1.0, 1.0, 4.0], 10.0)
///     .dense(vec![0.1; 8 * 3], vec![0.0; 8], Activation::Relu)
///     .dense(vec![0.1; 8], vec![0.0], Activation::Identity);
/// # Ok::<(), simulator::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FloatPolicy {
    /// The network's own inputs and actions.
    pub(crate) spec: Spec,
    /// How those inputs come from the environment's observations.
    pub(crate) encoding: Encoding,
    /// How the environment was set up, which the policy's file records.
    pub(crate) setup: Setup,
    pub(crate) normalizer: Option<Normalizer>,
    pub(crate) image: Option<ImageInput>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) head: Head,
    /// Bounds that the continuous actions keep within, besides their spaces'.
    pub(crate) limits: Vec<[f32; 2]>,
    pub(crate) std_devs: Option<Vec<f32>>,
}

/// How the last layer's outputs become an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Head {
    /// Each discrete action is the index of the greatest of its outputs.
    Argmax,
    /// Each continuous action is its output, clipped to the action's bounds.
    Clip,
    /// Each continuous action is the tanh of its output, stretched to the action's bounds.
    Tanh,
}

#[derive(Clone, Debug)]
pub(crate) struct Normalizer {
    pub mean: Vec<f64>,
    pub std_dev: Vec<f64>,
    /// The bounds that each normalised value is clipped to. They may be infinite.
    pub bounds: Vec<[f64; 2]>,
}

impl FloatPolicy {
    /// Makes a policy with no layers yet. [`quantize`](crate::quantize()) checks that the parts fit together.
    pub fn new(mut spec: Spec, head: Head) -> Self {
        let encoding = Encoding::new(spec.clone());
        spec.observations = encoding.features();
        Self {
            image: spec.image.map(ImageInput::from),
            spec,
            encoding,
            setup: Setup::default(),
            normalizer: None,
            layers: Vec::new(),
            head,
            limits: Vec::new(),
            std_devs: None,
        }
    }

    /// Normalises the inputs as `(observation - mean) / std_dev`, clipped to ±`clip`, which may be infinite.
    pub fn normalize(self, mean: Vec<f32>, std_dev: Vec<f32>, clip: f32) -> Self {
        let bounds = vec![[-clip, clip].map(f64::from); mean.len()];
        let [mean, std_dev] = [mean, std_dev].map(|values| values.into_iter().map(f64::from).collect());
        Self { normalizer: Some(Normalizer { mean, std_dev, bounds }), ..self }
    }

    /// Appends a layer. `weights` holds one row for each output, as PyTorch stores them.
    ///
    /// As the first layer, it reads an image in the observation's own order.
    pub fn dense(self, mut weights: Vec<f32>, bias: Vec<f32>, activation: Activation) -> Self {
        if let Some(image) = self.image.filter(|_| self.layers.is_empty()) {
            for row in weights.chunks_exact_mut(image.shape().size().max(1)) {
                row.copy_from_slice(&image.arranged(row, |weight| weight));
            }
        }
        self.then(Layer::Dense(Dense { weights, bias, activation }))
    }

    /// Appends a convolution. `weights` is by output channel, input channel, row and column, as in PyTorch.
    pub fn convolution(
        self,
        window: Window,
        weights: Vec<f32>,
        bias: Vec<f32>,
        activation: Activation,
    ) -> Self {
        self.then(Layer::Convolution {
            filters: Dense { weights, bias, activation },
            window,
            output_padding: None,
        })
    }

    /// Appends a transposed convolution, which `output_padding` gives more rows below and columns to the right.
    /// `weights` is by input channel, output channel, row and column, as in PyTorch.
    pub fn transposed_convolution(
        self,
        window: Window,
        output_padding: usize,
        weights: Vec<f32>,
        bias: Vec<f32>,
        activation: Activation,
    ) -> Self {
        let filters = Dense { weights, bias, activation };
        self.then(Layer::Convolution { filters, window, output_padding: Some([output_padding; 2]) })
    }

    /// Appends max pooling.
    pub fn max_pool(self, window: Window) -> Self {
        self.then(Layer::Pool(Pooling::Max, window))
    }

    /// Appends average pooling, in which padding counts as zeros.
    pub fn average_pool(self, window: Window) -> Self {
        self.then(Layer::Pool(Pooling::Average, window))
    }

    /// Appends an activation on its own.
    pub fn activation(mut self, activation: Activation) -> Self {
        activate(&mut self.layers, activation);
        self
    }

    /// Appends the layers that `block` does, and adds their input to their output.
    pub fn residual(self, block: impl FnOnce(Self) -> Self) -> Self {
        block(self.then(Layer::Keep)).then(Layer::Add)
    }

    /// Appends a recurrent layer. The layer before it, a dense one or a 1x1 convolution, is its input projection, and
    /// these are its hidden-to-hidden weights. With `positions`, it reads a sequence of that length within each action.
    #[doc(hidden)]
    pub fn recurrent(self, cell: Cell, weights: Vec<f32>, bias: Vec<f32>, positions: Option<usize>) -> Self {
        let state = Dense { weights, bias, activation: Activation::Identity };
        self.then(Layer::Recurrent(Recurrent { cell, state, positions }))
    }

    /// Stores the latest outputs for later layers, and returns their tensor id.
    #[doc(hidden)]
    pub fn store(self) -> (Self, usize) {
        let tensor_id = self.layers.iter().filter(|layer| matches!(layer, Layer::Store)).count();
        (self.then(Layer::Store), tensor_id)
    }

    /// Continues from the values at `start` of a stored tensor, as an image with these rows, columns and channels.
    #[doc(hidden)]
    pub fn fetch(self, tensor_id: usize, start: usize, [height, width, channels]: [usize; 3]) -> Self {
        let shape = Shape { height, width, channels };
        self.then(Layer::Fetch(StoredSlice { tensor_id, start, count: shape.size() }, shape))
    }

    /// Multiplies each channel by a gain and adds a shift, which follow each other at `start` of a stored tensor.
    #[doc(hidden)]
    pub fn modulate(self, tensor_id: usize, start: usize, channels: usize) -> Self {
        self.then(Layer::Modulate(StoredSlice { tensor_id, start, count: 2 * channels }))
    }

    fn then(mut self, layer: Layer) -> Self {
        self.layers.push(layer);
        self
    }

    /// Sets the standard deviation of the noise that sampling adds to each continuous output.
    pub fn noise(self, std_devs: Vec<f32>) -> Self {
        Self { std_devs: Some(std_devs), ..self }
    }

    /// Makes the first layer take this value for an input, whatever is observed.
    #[doc(hidden)]
    pub fn hold_input(&mut self, column: usize, value: f32) {
        let inputs = self.spec.observations.len();
        let mut value = f64::from(value);
        let Some(Layer::Dense(first)) = self.layers.first_mut() else { return };
        if let Some(Normalizer { mean, std_dev, bounds }) = &mut self.normalizer {
            value = (value - mean[column]) / std_dev[column];
            (std_dev[column], bounds[column]) = (1.0, [f64::NEG_INFINITY, f64::INFINITY]);
        }
        for (row, bias) in first.weights.chunks_mut(inputs).zip(&mut first.bias) {
            *bias += std::mem::take(&mut row[column]) * value as f32;
        }
    }

    /// Returns, for each value of an observation or an action, whether any weight reads it in any frame of the history.
    pub(crate) fn read_origins(&self) -> Vec<bool> {
        let origins = self.encoding.origins();
        let (Some(Layer::Dense(first)), None) = (self.layers.first(), self.image) else {
            return vec![true; origins.len()];
        };
        let mut is_read = vec![false; origins.len()];
        for (&weight, &origin) in first.weights.iter().zip(origins.iter().cycle()) {
            is_read[origin] |= weight != 0.0;
        }
        is_read
    }

    /// Returns the names of the continuous observations that no weight reads.
    #[doc(hidden)]
    pub fn ignored_fields(&self) -> Vec<&str> {
        let is_read = self.read_origins();
        let mut origin = 0;
        let ignored = self.encoding.spec.observations.iter().filter(|field| {
            origin += field.domain.width();
            field.domain.choices().is_none() && !is_read[origin - 1]
        });
        ignored.map(|field| field.name.as_str()).collect()
    }

    /// Sets the environment's set-up, which the policy's file records and the gate plays with.
    #[doc(hidden)]
    pub fn set_up(self, setup: Setup) -> Self {
        Self { setup, ..self }
    }

    /// Returns the observations and the actions as the environment has them, before any history or encoding.
    #[doc(hidden)]
    pub fn interface(&self) -> &Spec {
        &self.encoding.spec
    }

    /// Returns how many numbers its recurrent layers keep from one action to the next.
    pub(crate) fn hidden_state_len(&self) -> usize {
        self.layers.iter().map(Layer::hidden_state_len).sum()
    }

    /// Returns whether it is worth giving up some exactness for speed on the host.
    pub(crate) fn is_large(&self) -> bool {
        let weights = self.layers.iter().filter_map(Layer::weighted).map(|layer| layer.weights.len());
        let large = if self.hidden_state_len() > 0 { LARGE_RECURRENT_NETWORK } else { LARGE_NETWORK };
        self.image.is_some() || weights.sum::<usize>() >= large
    }

    /// Returns how many of the last layer's outputs each action takes.
    pub(crate) fn head_widths(&self) -> impl Iterator<Item = usize> {
        self.spec.actions.iter().map(|field| field.domain.width())
    }

    /// Returns the least and the greatest that the action with this index can be.
    pub(crate) fn action_limits(&self, index: usize) -> [f32; 2] {
        let (low, high) = self.spec.actions[index].domain.bounds();
        self.limits.get(index).map_or([low, high], |limits| limits.map(|limit| limit.clamp(low, high)))
    }

    /// Returns whether an environment gave the fields. A file that is imported without one has no id, and
    /// only the bounds in its graph.
    pub(crate) fn has_environment(&self) -> bool {
        !self.spec.id.is_empty()
    }

    /// Returns the width that an action's error is measured against, if the actions have these sizes on the visited
    /// states. It is that of its bounds, unless they are far wider than all actions with those bounds, as a safety clip
    /// is. An environment's bounds are an actuator's, so they count for at least a share.
    pub(crate) fn action_span(&self, index: usize, sizes: &[f64]) -> f64 {
        let fields = &self.spec.actions;
        let (low, high) = self.spec.actions[index].domain.bounds();
        let alike = fields.iter().zip(sizes).filter(|(field, _)| field.domain == fields[index].domain);
        let (size, span) = (alike.map(|(_, size)| *size).fold(0.0, f64::max), f64::from(high - low));
        let least = if self.has_environment() { span.max(1.0) * MIN_SHARE_OF_BOUNDS } else { 0.0 };
        if size > 0.0 && span.is_finite() { span.min(least.max(MAX_SPAN_OVER_SIZE * size)) } else { span }
    }

    /// Returns what each layer reads, and then what the last one writes.
    pub(crate) fn shapes(&self) -> Result<Vec<Shape>> {
        shapes(
            &self.layers,
            self.image.map_or(Shape::vector(self.spec.observations.len()), |image| image.shape()),
        )
    }
}

/// Fuses the activation into the last layer if that has weights and no activation, and otherwise appends it.
pub(crate) fn activate(layers: &mut Vec<Layer>, activation: Activation) {
    match layers.last_mut().and_then(Layer::weighted_mut) {
        _ if activation == Activation::Identity => {}
        Some(last) if last.activation == Activation::Identity => last.activation = activation,
        _ => layers.push(Layer::Activation(activation)),
    }
}

fn finite<T: Copy + Into<f64>>(values: &[T]) -> bool {
    values.iter().all(|&value| value.into().is_finite())
}
