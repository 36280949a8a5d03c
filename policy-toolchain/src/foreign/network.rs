//! A network from elsewhere, and the head that turns it into a policy.

use anyhow::{Result, bail, ensure};
use simulator::{Field, Spec};

use crate::activation::Activation;
use crate::graph::{FloatPolicy, Graph, Head, Kind, Normalizer, Source};
use crate::operators::Identity;
use crate::tensor::ImageInput;

/// Bounds count as equal if they differ by at most this share of the action's range.
const SAME_BOUNDS: f32 = 1e-3;
const UNIT_SPAN: [f32; 2] = [-1.0, 1.0];

#[derive(Clone)]
pub(crate) struct Network {
    pub normalizer: Option<Normalizer>,
    /// It reads all its inputs as features, or all as one image.
    pub graph: Graph,
    pub ending: Ending,
    /// Each input was this one of the file's. The list ends where the rest are still in their places.
    pub origins: Vec<usize>,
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
    Mixed(Vec<ActionKind>),
}

/// One action of a network that has several kinds.
#[derive(Clone, Copy)]
pub(crate) enum ActionKind {
    /// An argmax picks one of this many choices.
    Choice(usize),
    /// The network ends with the probabilities of this many choices.
    Likeliest(usize),
    /// The value is clipped to these bounds, which may be infinite.
    Continuous([f32; 2]),
}

impl ActionKind {
    pub(crate) fn choices(&self) -> Option<usize> {
        match *self {
            Self::Choice(count) | Self::Likeliest(count) => Some(count),
            Self::Continuous(_) => None,
        }
    }
}

impl Network {
    pub(crate) fn inputs(&self) -> usize {
        self.graph.inputs()
    }

    pub(crate) fn image(&self) -> Option<ImageInput> {
        self.graph.image()
    }

    /// Makes input `i` the one that was `sources[i]`. Inputs past the end of `sources` stay where they are.
    pub(crate) fn reorder_inputs(&mut self, sources: &[usize]) {
        fn reorder<T: Copy>(values: &mut [T], sources: &[usize]) {
            let reordered: Vec<T> = sources.iter().map(|&source| values[source]).collect();
            values[..sources.len()].copy_from_slice(&reordered);
        }
        self.origins.extend(self.origins.len()..sources.len());
        reorder(&mut self.origins, sources);
        self.graph.reorder_inputs(sources);
        if let Some(Normalizer { mean, std_dev, bounds }) = &mut self.normalizer {
            reorder(mean, sources);
            reorder(std_dev, sources);
            reorder(bounds, sources);
        }
    }

    /// Returns unnamed, unbounded fields, for observations of which nothing is known.
    pub(crate) fn fields(&self, count: usize) -> Vec<Field> {
        let name = |index| match self.image() {
            Some(_) => format!("pixel[{index}]"),
            None => format!("observation_{index}"),
        };
        (0..count)
            .map(|index| Field::continuous(&name(index), "", f32::NEG_INFINITY, f32::INFINITY))
            .collect()
    }

    /// Returns the graph for this environment's image, whose channels may be on another axis than the file's.
    fn graph_for(&self, spec: &Spec) -> Result<Graph> {
        let mut graph = self.graph.clone();
        let (Some(own), Some(seen)) = (self.image(), spec.image.map(ImageInput::from)) else {
            return Ok(graph);
        };
        ensure!(
            own.shape() == seen.shape(),
            "the network reads a picture of {}, and {} observes one of {}",
            own.shape(),
            spec.id,
            seen.shape()
        );
        graph.replace(
            0,
            Kind::Source(Source::Pixels { start: 0, image: ImageInput { gain: own.gain, ..seen } }),
        );
        Ok(graph)
    }

    /// Returns whether a tanh of its own would be stretched to reach the bounds of these actions.
    pub(crate) fn is_stretched_for(&self, actions: &[Field]) -> bool {
        let Ending::Tanh { spans, .. } = &self.ending else { return false };
        spans
            .iter()
            .zip(actions)
            .any(|(span, field)| *span == UNIT_SPAN && <[f32; 2]>::from(field.domain.bounds()) != UNIT_SPAN)
    }

    /// Returns whether its own outputs lie from -1 to 1, and stand for the whole range of their actions under this head.
    pub(crate) fn has_unit_tanh(&self, action: usize, head: Head) -> bool {
        head == Head::Tanh && matches!(&self.ending, Ending::Tanh { spans, .. } if spans[action] == UNIT_SPAN)
    }

    /// Returns whether it ends with its last layer's values, and has no head.
    pub(crate) fn is_bare(&self) -> bool {
        matches!(&self.ending, Ending::Clip(bounds) if bounds.as_flattened().iter().all(|bound| bound.is_infinite()))
    }

    /// Returns the network's own head, unless it ends with bare values.
    fn head(&self, wanted: Option<Head>, default: Head) -> Result<Head> {
        let own = match &self.ending {
            _ if self.is_bare() => return Ok(wanted.unwrap_or(default)),
            Ending::Clip(_) | Ending::Mixed(_) => Head::Clip,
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
            (Ending::Mixed(kinds), _) => {
                let field = |(index, kind): (usize, &ActionKind)| match *kind {
                    ActionKind::Choice(count) | ActionKind::Likeliest(count) => {
                        Field::discrete(&name(index), count as u32)
                    }
                    ActionKind::Continuous([low, high]) => Field::continuous(&name(index), "", low, high),
                };
                kinds.iter().enumerate().map(field).collect()
            }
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
        let mut graph = self.graph_for(&spec)?;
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
            Ending::Mixed(kinds) => {
                let own: Vec<_> = kinds.iter().map(ActionKind::choices).collect();
                let needed: Vec<_> = spec
                    .actions
                    .iter()
                    .map(|field| field.domain.choices().map(|count| count as usize))
                    .collect();
                let shown = |all: &[Option<usize>]| {
                    all.iter()
                        .map(|own| own.map_or("continuous".into(), |count| format!("one of {count}")))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                ensure!(
                    own == needed,
                    "the network's actions are {}, and those of {} are {}",
                    shown(&own),
                    spec.id,
                    shown(&needed)
                );
                kinds
                    .iter()
                    .map(|kind| {
                        if let ActionKind::Continuous(bounds) = kind {
                            *bounds
                        } else {
                            [f32::NEG_INFINITY, f32::INFINITY]
                        }
                    })
                    .collect()
            }
            Ending::Tanh { spans, limits } if keeps_span && spans.iter().all(|span| *span == UNIT_SPAN) => {
                graph.then(Identity, Activation::Tanh);
                head = Head::Clip;
                limits.clone()
            }
            Ending::Tanh { spans, limits } => {
                let each = spans.iter().zip(limits).zip(&spec.actions);
                each.map(|((span, limits), field)| stretched(*span, *limits, field)).collect::<Result<_>>()?
            }
        };
        let normalizer = self.normalizer.clone();
        let policy = FloatPolicy { normalizer, graph, limits, ..FloatPolicy::new(spec, head) };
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
