//! What a graph does with each of the network's inputs.

use std::ops::Range;
use std::sync::Arc;

use super::{FloatPolicy, Graph, Kind, Node, Normalizer, Source};
use crate::integer::UNBOUNDED;
use crate::operators::{Dense, Gather};
use crate::tensor::ImageInput;

/// What a graph does with one of the network's inputs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    /// The greatest weight on it. That is infinite if anything but a dense layer reads it, and zero if nothing does.
    pub weight: f64,
    /// The greatest rate of the [angles](Source::Angles) that are made of it.
    pub rate: f64,
}

impl Reading {
    pub(crate) fn is_read(&self) -> bool {
        self.weight != 0.0 || self.rate != 0.0
    }

    /// Returns whether only angles are made of it, so that no value of it is too large.
    pub(crate) fn is_periodic(&self) -> bool {
        self.weight == 0.0 && self.rate != 0.0
    }
}

impl Node {
    /// Returns the network's inputs that this node gives, if it is their source.
    pub(crate) fn columns(&self) -> Option<Range<usize>> {
        match self.source()? {
            Source::Features(columns) => Some(columns.clone()),
            Source::Pixels { start, image } => Some(*start..start + image.shape().size()),
            Source::Angles(_) | Source::State { .. } => None,
        }
    }
}

impl Graph {
    /// Returns the number of the network's inputs.
    pub(crate) fn inputs(&self) -> usize {
        self.nodes.iter().filter_map(Node::columns).map(|columns| columns.len()).sum()
    }

    /// Returns the inputs that make each image.
    pub(crate) fn images(&self) -> impl Iterator<Item = Range<usize>> {
        self.nodes
            .iter()
            .filter(|node| matches!(node.source(), Some(Source::Pixels { .. })))
            .filter_map(Node::columns)
    }

    /// Returns the image that all the inputs make, if they make one.
    pub(crate) fn image(&self) -> Option<ImageInput> {
        let Source::Pixels { image, .. } = self.nodes[0].source()? else { return None };
        self.nodes.get(1).is_none_or(|next| next.columns().is_none()).then_some(*image)
    }

    /// Returns the dense layer that alone reads all the inputs, if one does.
    pub(crate) fn first_dense(&self) -> Option<(usize, &Dense)> {
        let is_whole =
            matches!(self.nodes[0].source()?, Source::Features(columns) if columns.len() == self.inputs());
        let index = self
            .nodes
            .iter()
            .position(|node| node.inputs == [0])
            .filter(|_| is_whole && self.readers()[0] == 1)?;
        let has_angles = self.nodes.iter().any(|node| matches!(node.source(), Some(Source::Angles(_))));
        Some((index, self.nodes[index].downcast().filter(|_| !has_angles)?))
    }

    /// Returns the dense layer that alone reads an input, and the input's place there. Sines may have joined the inputs.
    fn dense_reading(&self, column: usize) -> Option<(usize, &Dense, usize)> {
        let only_reader = |value: usize| {
            self.nodes
                .iter()
                .position(|node| node.inputs.first() == Some(&value))
                .filter(|_| self.readers()[value] == 1)
        };
        if let Some((index, first)) = self.first_dense() {
            return Some((index, first, column));
        }
        let joined = only_reader(0)?;
        let [place, _] =
            self.nodes[joined].downcast::<Gather>()?.taken_from(0).find(|[_, own]| *own == column)?;
        let index = only_reader(joined)?;
        Some((index, self.nodes[index].downcast()?, place))
    }

    /// Returns what is done with each of the network's inputs. The graph must be valid.
    pub(crate) fn readings(&self) -> Vec<Reading> {
        let shapes = self.shapes().expect("the graph was validated");
        let mut weights: Vec<Vec<f64>> = shapes.iter().map(|shape| vec![0.0; shape.size()]).collect();
        self.updates()
            .map(|update| update.next)
            .chain([self.output])
            .for_each(|value| weights[value].fill(f64::INFINITY));
        let mut readings = vec![Reading::default(); self.inputs()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let own = std::mem::take(&mut weights[index]);
            for (operand, &input) in node.inputs.iter().enumerate() {
                let mut raise =
                    |place: usize, weight: f64| weights[input][place] = weights[input][place].max(weight);
                if let Some(dense) = node.downcast::<Dense>() {
                    dense
                        .weights
                        .iter()
                        .zip((0..dense.inputs()).cycle())
                        .for_each(|(weight, place)| raise(place, weight.abs().into()));
                } else if let Some(gather) = node.downcast::<Gather>() {
                    gather.taken_from(operand).for_each(|[place, index]| raise(index, own[place]));
                } else {
                    weights[input].fill(f64::INFINITY);
                }
            }
            match node.source() {
                Some(Source::Features(columns)) => readings[columns.clone()]
                    .iter_mut()
                    .zip(own)
                    .for_each(|(reading, weight)| reading.weight = weight),
                Some(Source::Pixels { start, .. }) => readings[*start..][..own.len()]
                    .iter_mut()
                    .for_each(|reading| reading.weight = f64::INFINITY),
                Some(Source::Angles(angles)) => {
                    angles.iter().for_each(|angle| {
                        readings[angle.column].rate = readings[angle.column].rate.max(angle.rate.abs())
                    });
                }
                Some(Source::State { .. }) | None => {}
            }
        }
        readings
    }
}

impl FloatPolicy {
    /// Makes the first layer take this value for an input, whatever is observed. That layer must be a dense one.
    #[doc(hidden)]
    pub fn hold_input(&mut self, column: usize, value: f32) {
        let mut value = f64::from(value);
        let Some((index, first, place)) = self.graph.dense_reading(column) else { return };
        let width = first.inputs();
        let mut first = first.clone();
        if let Some(Normalizer { mean, std_dev, bounds }) = &mut self.normalizer {
            value = (value - mean[column]) / std_dev[column];
            (std_dev[column], bounds[column]) = (1.0, UNBOUNDED);
        }
        for (row, bias) in first.weights.chunks_mut(width).zip(&mut first.bias) {
            *bias += std::mem::take(&mut row[place]) * value as f32;
        }
        self.graph.replace(index, Kind::Operator(Arc::new(first)));
    }

    /// Returns, for each value of an observation or an action, whether anything reads it in any frame of the history.
    pub(crate) fn read_origins(&self) -> Vec<bool> {
        let origins = self.encoding.origins();
        if self.image().is_some() || self.graph.shapes().is_err() {
            return vec![true; origins.len()];
        }
        let mut is_read = vec![false; origins.len()];
        self.graph
            .readings()
            .iter()
            .zip(origins)
            .for_each(|(reading, origin)| is_read[origin] |= reading.is_read());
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
}
