//! A float graph with what surrounds it: the fields, the normaliser and the head.

use simulator::Spec;
use simulator::internal::{Encoding, Setup};

use super::{Graph, Source};
use crate::operators::{Convolution, Grouped};
use crate::tensor::ImageInput;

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
    pub(crate) graph: Graph,
    pub(crate) head: Head,
    /// Bounds that the continuous actions keep within, besides their spaces'.
    pub(crate) limits: Vec<[f32; 2]>,
    pub(crate) std_devs: Option<Vec<f32>>,
}

/// How the last layer's outputs become an action.
///
/// Where a policy has both kinds of action, the head is that of the continuous ones, and each discrete one is an argmax.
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
        let source = match spec.image {
            Some(image) => Source::Pixels { start: 0, image: image.into() },
            None => Source::Features(0..spec.observations.len()),
        };
        Self {
            spec,
            encoding,
            setup: Setup::default(),
            normalizer: None,
            graph: Graph::new(source),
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

    /// Sets the standard deviation of the noise that sampling adds to each continuous output.
    pub fn noise(self, std_devs: Vec<f32>) -> Self {
        Self { std_devs: Some(std_devs), ..self }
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

    /// Returns how many numbers it keeps from one action to the next.
    pub(crate) fn hidden_state_len(&self) -> usize {
        self.graph.hidden_state_len()
    }

    /// Returns the image that makes the whole observation, if one does.
    pub(crate) fn image(&self) -> Option<ImageInput> {
        self.graph.image()
    }

    /// Returns whether any part of the observation is an image.
    pub(crate) fn has_image(&self) -> bool {
        self.graph.images().next().is_some()
    }

    /// Returns whether it reads an image or has a convolution. Either takes long on the host.
    pub(crate) fn has_windows(&self) -> bool {
        self.has_image()
            || self
                .graph
                .nodes()
                .iter()
                .any(|node| node.downcast::<Convolution>().is_some() || node.downcast::<Grouped>().is_some())
    }

    /// Returns whether it is worth giving up some exactness for speed on the host.
    pub(crate) fn is_large(&self) -> bool {
        let large = if self.hidden_state_len() > 0 { LARGE_RECURRENT_NETWORK } else { LARGE_NETWORK };
        self.has_windows() || self.weight_counts().sum::<usize>() >= large
    }

    /// Returns the number of weights in each layer for which the gate chooses a size.
    pub(crate) fn weight_counts(&self) -> impl Iterator<Item = usize> {
        self.graph.operators().filter_map(|operator| operator.weights())
    }

    /// Returns whether any action is discrete.
    pub(crate) fn has_choices(&self) -> bool {
        self.spec.actions.iter().any(|field| field.domain.choices().is_some())
    }

    /// Returns where each action's part of the last layer's outputs starts.
    pub(crate) fn head_starts(&self) -> Vec<usize> {
        self.head_widths().scan(0, |end, width| Some(std::mem::replace(end, *end + width))).collect()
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
}
