//! The float graph: what every trainer and importer produces, and all that the quantizer knows.

use anyhow::{Context, Result, ensure};
use simulator::Spec;
use simulator::internal::{Encoding, Setup};

use crate::Activation;

/// A policy in floats, from raw observations to actions in the environment's units.
///
/// The first layer has an input for each continuous observation, and one for each choice of a discrete one,
/// which is 1 for the observed choice and 0 for the rest.
#[derive(Clone, Debug)]
pub struct FloatPolicy {
    /// The network's own inputs and actions.
    pub(crate) spec: Spec,
    /// How those inputs come from the environment's observations.
    pub(crate) encoding: Encoding,
    /// For the file to record.
    pub(crate) setup: Setup,
    pub(crate) normalizer: Option<Normalizer>,
    pub(crate) layers: Vec<Dense>,
    pub(crate) head: Head,
    /// Bounds that the continuous actions keep within, besides their spaces'.
    pub(crate) limits: Vec<[f32; 2]>,
    pub(crate) deviations: Option<Vec<f32>>,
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
    pub deviation: Vec<f64>,
    /// Of each result. They may be infinite.
    pub bounds: Vec<[f64; 2]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Dense {
    /// One row for each output.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
    pub activation: Activation,
}

impl Dense {
    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.weights.chunks_exact(self.weights.len() / self.bias.len())
    }
}

impl FloatPolicy {
    /// A policy with no layers yet. [`quantize`](crate::quantize) checks that the parts fit together.
    pub fn new(spec: Spec, head: Head) -> Self {
        let encoding = Encoding::new(spec.clone());
        Self {
            spec: Spec::new(&spec.id, spec.period, encoding.features(), spec.actions),
            encoding,
            setup: Setup::default(),
            normalizer: None,
            layers: Vec::new(),
            head,
            limits: Vec::new(),
            deviations: None,
        }
    }

    /// Starts with `(observation - mean) / deviation`, limited to ±`clip`, which may be infinite.
    pub fn normalize(self, mean: Vec<f32>, deviation: Vec<f32>, clip: f32) -> Self {
        let bounds = vec![[-clip, clip].map(f64::from); mean.len()];
        let [mean, deviation] = [mean, deviation].map(|values| values.into_iter().map(f64::from).collect());
        Self { normalizer: Some(Normalizer { mean, deviation, bounds }), ..self }
    }

    /// Appends a layer. `weights` holds one row for each output, as PyTorch stores them.
    pub fn dense(mut self, weights: Vec<f32>, bias: Vec<f32>, activation: Activation) -> Self {
        self.layers.push(Dense { weights, bias, activation });
        self
    }

    /// Sets the standard deviation of the noise that sampling adds to each continuous output.
    pub fn noise(self, deviations: Vec<f32>) -> Self {
        Self { deviations: Some(deviations), ..self }
    }

    /// The environment's side of the policy.
    #[doc(hidden)]
    pub fn interface(&self) -> &Spec {
        &self.encoding.spec
    }

    /// How many of the last layer's outputs each action takes.
    pub(crate) fn head_widths(&self) -> impl Iterator<Item = usize> {
        self.spec.actions.iter().map(|field| field.domain.width())
    }

    /// The least and the greatest that the action with this index can be.
    pub(crate) fn action_limits(&self, index: usize) -> [f32; 2] {
        let (low, high) = self.spec.actions[index].domain.bounds();
        self.limits.get(index).map_or([low, high], |limits| limits.map(|limit| limit.clamp(low, high)))
    }

    /// The last layer's outputs. They are worked out in doubles, so that an action does not depend on the
    /// order of the sums: in a chaotic task, its last bit can decide an episode.
    pub(crate) fn outputs(&self, observation: &[f32]) -> Vec<f32> {
        let mut values: Vec<f64> = observation.iter().map(|&value| value.into()).collect();
        if let Some(Normalizer { mean, deviation, bounds }) = &self.normalizer {
            for (((value, mean), deviation), [low, high]) in
                values.iter_mut().zip(mean).zip(deviation).zip(bounds)
            {
                *value = ((*value - mean) / deviation).clamp(*low, *high);
            }
        }
        for layer in &self.layers {
            let sums = layer.rows().zip(&layer.bias).map(|(row, &bias)| dot(row, &values) + f64::from(bias));
            values = sums.map(|sum| layer.activation.apply(sum)).collect();
        }
        values.into_iter().map(|value| value as f32).collect()
    }

    pub(crate) fn act(&self, observation: &[f32], action: &mut [f32]) {
        let mut outputs = &self.outputs(observation)[..];
        for (index, (action, field)) in action.iter_mut().zip(&self.spec.actions).enumerate() {
            let width = field.domain.width();
            let own = outputs.split_off(..width).expect("the policy was validated");
            let ((low, high), [least, greatest]) = (field.domain.bounds(), self.action_limits(index));
            *action = match self.head {
                Head::Argmax => {
                    (0..width).fold(0, |best, next| if own[next] > own[best] { next } else { best }) as f32
                }
                Head::Clip => own[0].clamp(least, greatest),
                Head::Tanh => {
                    (low.midpoint(high) + 0.5 * (high - low) * libm::tanhf(own[0])).clamp(least, greatest)
                }
            };
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let mut width = self.spec.observations.len();
        ensure!(width > 0 && !self.spec.actions.is_empty(), "a policy needs an observation and an action");
        if let Some(Normalizer { mean, deviation, bounds }) = &self.normalizer {
            ensure!(
                mean.len() == width && deviation.len() == width,
                "the normaliser must have {width} entries"
            );
            ensure!(finite(mean) && finite(deviation), "the normaliser holds a NaN or an infinity");
            ensure!(
                deviation.iter().all(|&d| d > 0.0) && bounds.iter().all(|[low, high]| low < high),
                "the normaliser's deviations and clip must be positive"
            );
        }
        for (index, Dense { weights, bias, activation }) in self.layers.iter().enumerate() {
            ensure!(
                !bias.is_empty() && weights.len() == width * bias.len(),
                "layer {index} has {} weights, but {width} inputs and {} outputs",
                weights.len(),
                bias.len()
            );
            ensure!(
                finite(weights) && finite(bias) && activation.apply(-1.0).is_finite(),
                "layer {index} holds a NaN or an infinity"
            );
            width = bias.len();
        }
        self.validate_head(self.layers.last().context("a policy needs at least one layer")?)
    }

    fn validate_head(&self, last: &Dense) -> Result<()> {
        let (outputs, needed) = (last.bias.len(), self.head_widths().sum::<usize>());
        ensure!(outputs == needed, "the last layer has {outputs} outputs, but the actions need {needed}");
        for field in self.encoding.spec.observations.iter().chain(&self.spec.actions) {
            let (low, high) = field.domain.bounds();
            let is_empty = field.domain.choices() == Some(0);
            ensure!(low <= high && !is_empty, "the space of `{}` holds no value", field.name);
            ensure!(field.fraction_bits < 32, "`{}` has more than 31 fraction bits", field.name);
        }
        for field in &self.spec.actions {
            let (is_discrete, (low, high)) = (field.domain.choices().is_some(), field.domain.bounds());
            ensure!(
                is_discrete == (self.head == Head::Argmax),
                "the {:?} head does not suit the action `{}`",
                self.head,
                field.name
            );
            ensure!(
                self.head != Head::Tanh || finite(&[low, high]),
                "a tanh head needs bounds on `{}`",
                field.name
            );
        }
        if let Some(deviations) = &self.deviations {
            ensure!(
                self.head != Head::Argmax && deviations.len() == outputs,
                "noise needs one deviation for each continuous action"
            );
            ensure!(
                finite(deviations) && deviations.iter().all(|&d| d >= 0.0),
                "a noise deviation is negative or not finite"
            );
        }
        ensure!(
            last.activation == Activation::Identity || (self.head != Head::Tanh && self.deviations.is_none()),
            "the layer before noise or a tanh head must have no activation"
        );
        Ok(())
    }
}

fn finite<T: Copy + Into<f64>>(values: &[T]) -> bool {
    values.iter().all(|&value| value.into().is_finite())
}

/// Eight running sums let the compiler use SIMD, in an order that is the same on every machine.
fn dot(left: &[f32], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + f64::from(left[lane]) * right[lane]);
    }
    sums.into_iter().chain(left_rest.iter().zip(right_rest).map(|(&a, b)| f64::from(a) * b)).sum()
}
