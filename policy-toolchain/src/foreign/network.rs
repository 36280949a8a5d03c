//! A network from elsewhere, and the head that turns it into a policy.

use anyhow::{Result, bail, ensure};
use simulator::{Field, Spec};

use crate::activation::Activation;
use crate::graph::{FloatPolicy, Head, ImageInput, Layer, Normalizer};

/// Bounds count as equal if they differ by at most this share of the action's range.
const SAME_BOUNDS: f32 = 1e-3;
const UNIT_SPAN: [f32; 2] = [-1.0, 1.0];

#[derive(Clone, Default)]
pub(crate) struct Network {
    pub normalizer: Option<Normalizer>,
    pub image: Option<ImageInput>,
    /// The convolutional layers that an image goes through before `layers`.
    pub trunk: Vec<Layer>,
    /// The dense and recurrent layers. The last is dense, and has no activation. After a trunk there may be none.
    pub layers: Vec<Layer>,
    pub ending: Ending,
    /// The hidden state that the ONNX graph starts from while this network is verified against it.
    pub probed_state: Vec<f32>,
}

/// The head that the file puts after the last layer.
#[derive(Clone)]
pub(crate) enum Ending {
    /// An argmax picks each action. This holds each action's number of choices, as `Softmax` does.
    ArgMax(Vec<usize>),
    Softmax(Vec<usize>),
    /// Each action is clipped to these bounds, which may be infinite.
    Clip(Vec<[f32; 2]>),
    /// Each tanh is kept within its limits, and then stretched so that ±1 becomes its span.
    Tanh {
        spans: Vec<[f32; 2]>,
        limits: Vec<[f32; 2]>,
    },
}

impl Default for Ending {
    fn default() -> Self {
        Self::Clip(Vec::new())
    }
}

impl Network {
    pub(crate) fn inputs(&self) -> usize {
        match self.image {
            Some(image) => image.shape().size(),
            None => self
                .layers
                .first()
                .and_then(Layer::weighted)
                .map_or(0, |first| first.weights.len() / first.bias.len()),
        }
    }

    /// Makes input `i` the one that was `sources[i]`. Inputs past the end of `sources` stay where they are.
    pub(crate) fn reorder_inputs(&mut self, sources: &[usize]) {
        fn reorder<T: Copy>(values: &mut [T], sources: &[usize]) {
            let reordered: Vec<T> = sources.iter().map(|&source| values[source]).collect();
            values[..sources.len()].copy_from_slice(&reordered);
        }
        let inputs = self.inputs();
        if let Some(first) = self.layers.first_mut().and_then(Layer::weighted_mut) {
            first.weights.chunks_mut(inputs).for_each(|row| reorder(row, sources));
        }
        if let Some(Normalizer { mean, std_dev, bounds }) = &mut self.normalizer {
            reorder(mean, sources);
            reorder(std_dev, sources);
            reorder(bounds, sources);
        }
    }

    /// Returns unnamed, unbounded fields, for observations of which nothing is known.
    pub(crate) fn fields(&self, count: usize) -> Vec<Field> {
        let name = |index| match self.image {
            Some(_) => format!("pixel[{index}]"),
            None => format!("observation_{index}"),
        };
        (0..count)
            .map(|index| Field::continuous(&name(index), "", f32::NEG_INFINITY, f32::INFINITY))
            .collect()
    }

    /// Returns how the network reads this environment's image, whose channels may be on another axis than the graph's.
    fn image_for(&self, spec: &Spec) -> Result<Option<ImageInput>> {
        let (Some(own), Some(seen)) = (self.image, spec.image.map(ImageInput::from)) else {
            return Ok(self.image);
        };
        ensure!(
            own.shape() == seen.shape(),
            "the network reads a picture of {}, and {} observes one of {}",
            own.shape(),
            spec.id,
            seen.shape()
        );
        Ok(Some(ImageInput { gain: own.gain, ..seen }))
    }

    /// Returns whether a tanh of its own would be stretched to reach the bounds of these actions.
    pub(crate) fn is_stretched_for(&self, actions: &[Field]) -> bool {
        let Ending::Tanh { spans, .. } = &self.ending else { return false };
        spans
            .iter()
            .zip(actions)
            .any(|(span, field)| *span == UNIT_SPAN && <[f32; 2]>::from(field.domain.bounds()) != UNIT_SPAN)
    }

    /// Returns whether it ends with its last layer's values, and has no head.
    pub(crate) fn is_bare(&self) -> bool {
        matches!(&self.ending, Ending::Clip(bounds) if bounds.as_flattened().iter().all(|bound| bound.is_infinite()))
    }

    /// Returns the network's own head, unless it ends with bare values.
    fn head(&self, wanted: Option<Head>, default: Head) -> Result<Head> {
        let own = match &self.ending {
            _ if self.is_bare() => return Ok(wanted.unwrap_or(default)),
            Ending::Clip(_) => Head::Clip,
            Ending::Tanh { .. } => Head::Tanh,
            Ending::ArgMax(_) | Ending::Softmax(_) => Head::Argmax,
        };
        ensure!(
            wanted.is_none_or(|wanted| wanted == own || (wanted, own) == (Head::Clip, Head::Tanh)),
            "the network has its own {own:?} head: leave --head out, or pick another --output"
        );
        Ok(own)
    }

    /// Returns the actions that the network and `head` imply. A head that is added to bare values spans ±1.
    pub(crate) fn actions(&self, head: Option<Head>) -> Result<Vec<Field>> {
        let name = |index: usize| format!("action_{index}");
        let discrete = |widths: &[usize]| {
            (0..).zip(widths).map(|(index, &width)| Field::discrete(&name(index), width as u32)).collect()
        };
        let continuous = |bounds: &[[f32; 2]]| {
            (0..)
                .zip(bounds)
                .map(|(index, &[low, high])| Field::continuous(&name(index), "", low, high))
                .collect()
        };
        Ok(match (&self.ending, self.head(head, Head::Clip)?) {
            (Ending::ArgMax(widths) | Ending::Softmax(widths), _) => discrete(widths),
            (Ending::Clip(bounds), Head::Argmax) => discrete(&[bounds.len()]),
            (Ending::Clip(bounds), _) if self.is_bare() && head.is_some() => {
                continuous(&vec![[-1.0, 1.0]; bounds.len()])
            }
            (Ending::Clip(bounds) | Ending::Tanh { spans: bounds, .. }, _) => continuous(bounds),
        })
    }

    /// Returns the policy for these inputs and actions, whose bounds its head clips or stretches to.
    pub(crate) fn policy(&self, spec: Spec, head: Option<Head>) -> Result<FloatPolicy> {
        let is_discrete = spec.actions.iter().all(|field| field.domain.choices().is_some());
        let keeps_span = head == Some(Head::Clip);
        let mut layers = self.layers.clone();
        let mut head = self.head(head, if is_discrete { Head::Argmax } else { Head::Clip })?;
        let limits = match &self.ending {
            Ending::ArgMax(widths) | Ending::Softmax(widths) => {
                let needed: Vec<_> =
                    spec.actions.iter().filter_map(|field| Some(field.domain.choices()? as usize)).collect();
                ensure!(
                    *widths == needed || !is_discrete,
                    "the network's actions have {widths:?} choices, and those of {} have {needed:?}",
                    spec.id
                );
                Vec::new()
            }
            Ending::Clip(bounds) => bounds.clone(),
            Ending::Tanh { spans, limits } if keeps_span && spans.iter().all(|span| *span == UNIT_SPAN) => {
                layers
                    .last_mut()
                    .and_then(Layer::weighted_mut)
                    .into_iter()
                    .for_each(|last| last.activation = Activation::Tanh);
                head = Head::Clip;
                limits.clone()
            }
            Ending::Tanh { spans, limits } => {
                let each = spans.iter().zip(limits).zip(&spec.actions);
                each.map(|((span, limits), field)| stretched(*span, *limits, field)).collect::<Result<_>>()?
            }
        };
        let normalizer = self.normalizer.clone();
        let image = self.image_for(&spec)?;
        let layers = self.trunk.iter().cloned().chain(layers).collect();
        let policy = FloatPolicy { normalizer, image, layers, limits, ..FloatPolicy::new(spec, head) };
        policy.validate().map(|()| policy)
    }
}

/// Returns whether these are the field's bounds, but for rounding.
pub(crate) fn has_bounds(field: &Field, bounds: [f32; 2]) -> bool {
    let (low, high) = field.domain.bounds();
    let slack = SAME_BOUNDS * (high - low);
    bounds == [low, high]
        || (slack.is_finite() && (bounds[0] - low).abs() + (bounds[1] - high).abs() <= slack)
}

/// Returns the limits of a tanh in the field's units. A tanh that spans ±1 is stretched to the field's bounds.
fn stretched(span: [f32; 2], limits: [f32; 2], field: &Field) -> Result<[f32; 2]> {
    let (low, high) = field.domain.bounds();
    if span != UNIT_SPAN && !has_bounds(field, span) {
        bail!(
            "the network keeps `{}` from {} to {}, and the environment has {low} to {high}",
            field.name,
            span[0],
            span[1]
        );
    }
    Ok(limits
        .map(|limit| if limit.is_finite() { low.midpoint(high) + 0.5 * (high - low) * limit } else { limit }))
}
