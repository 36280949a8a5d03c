//! Changes how a graph gets the network's inputs: in another order, as an image, or as angles.

use std::ops::Range;
use std::sync::Arc;

use super::{Angle, Graph, Kind, Node, Normalizer, Source};
use crate::activation::Activation;
use crate::integer::UNBOUNDED;
use crate::operators::{Affine, Dense, Gather, Sine};
use crate::tensor::{ImageInput, Shape, cyclic};

/// Added to a value's name, this keeps it out of a renaming.
const PENDING: usize = usize::MAX / 2;

impl Graph {
    /// Makes input `i` the one that was `sources[i]`, in a graph that reads all its inputs as features. Inputs past the end
    /// of `sources` stay where they are.
    pub(crate) fn reorder_inputs(&mut self, sources: &[usize]) {
        let order: Vec<usize> = sources.iter().copied().chain(sources.len()..self.inputs()).collect();
        if order.is_sorted() {
            return;
        }
        if let Some((index, first)) = self.first_dense() {
            let weights = first
                .weights
                .chunks(order.len())
                .flat_map(|row| order.iter().map(|&source| row[source]))
                .collect();
            return self
                .replace(index, Kind::Operator(Arc::new(Dense { weights, bias: first.bias.clone() })));
        }
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &source)| places[source] = place);
        self.read_inputs_through(Gather::of(places), &[0]);
    }

    /// Makes the readers of the first node read what `gather` makes of these sources.
    fn read_inputs_through(&mut self, gather: Gather, sources: &[usize]) {
        let mut is_needed = self.output == 0 || self.updates().any(|update| update.next == 0);
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let Some(operand) = node.inputs.iter().position(|&input| input == 0) else { continue };
            let Some(reader) = node.downcast::<Gather>() else {
                is_needed = true;
                continue;
            };
            // One gather after another is one gather, which reads only the sources that it needs.
            let mut inputs = Vec::new();
            let mut place = |value: usize| {
                inputs.iter().position(|&known| known == value).unwrap_or_else(|| {
                    inputs.push(value);
                    inputs.len() - 1
                }) as u32
            };
            let mut compose = |[from, at]: [u32; 2]| match from as usize == operand {
                true => gather.sources[at as usize]
                    .map(|[source, at]| [place(PENDING + sources[source as usize]), at]),
                false => Some([place(node.inputs[from as usize]), at]),
            };
            let composed = reader.sources.iter().map(|source| source.and_then(&mut compose)).collect();
            self.nodes[index] =
                Node::new(Arc::new(Gather { sources: composed, shape: reader.shape }), &inputs);
        }
        let last_source = sources.iter().copied().max().unwrap_or(0);
        let shift = usize::from(is_needed);
        self.rename(|value| match value {
            PENDING.. => value - PENDING,
            0 => last_source + 1,
            _ => value + if value > last_source { shift } else { 0 },
        });
        if is_needed {
            self.nodes.insert(last_source + 1, Node::new(Arc::new(gather), sources));
        }
    }

    /// Returns the input that each value of a node is, if the node only rearranges features.
    fn plain_features(&self, value: usize) -> Option<Vec<usize>> {
        let node = &self.nodes[value];
        if let Some(Source::Features(columns)) = node.source() {
            return Some(columns.clone().collect());
        }
        let column = |source: &Option<[u32; 2]>| {
            let [operand, index] = source.map(|source| source.map(|number| number as usize))?;
            let Source::Features(columns) = self.nodes[node.inputs[operand]].source()? else { return None };
            Some(columns.start + index)
        };
        node.downcast::<Gather>()?.sources.iter().map(column).collect()
    }

    /// Reads as pixels each run of inputs that only makes an image that `is_wanted`. They then share one range, and the file
    /// holds nothing for each. The graph must read all its inputs as features, and the pixels leave the normaliser.
    pub(crate) fn split_images(
        &mut self,
        normalizer: &mut Option<Normalizer>,
        is_wanted: impl Fn(&ImageInput, &Range<usize>) -> bool,
    ) {
        let count = self.inputs();
        let mut uses =
            vec![usize::from(self.output == 0 || self.updates().any(|update| update.next == 0)); count];
        for node in &self.nodes {
            for operand in (0..node.inputs.len()).filter(|&operand| node.inputs[operand] == 0) {
                match node.downcast::<Gather>() {
                    Some(gather) => gather.taken_from(operand).for_each(|[_, column]| uses[column] += 1),
                    None => return,
                }
            }
        }
        let image_at = |value: usize| {
            let (shape, columns) =
                (self.nodes[value].downcast::<Gather>()?.shape, self.plain_features(value)?);
            let start = *columns.iter().min()?;
            let sources: Vec<u32> = columns.iter().map(|column| (column - start) as u32).collect();
            let (image, span) = (ImageInput::explaining(shape, &sources)?, start..start + columns.len());
            let gain =
                normalizer.as_ref().map_or(Some(1.0), |normalizer| normalizer.shared_gain(span.clone()))?;
            (is_wanted(&image, &span) && uses[span].iter().all(|&uses| uses == 1)).then_some((
                start,
                value,
                ImageInput { gain, ..image },
            ))
        };
        let mut images: Vec<_> = (0..self.nodes.len()).filter_map(image_at).collect();
        if images.is_empty() {
            return;
        }
        images.sort_by_key(|(start, ..)| *start);
        let mut runs = Vec::new();
        let mut end = 0;
        for (start, value, image) in images {
            runs.push(end..start);
            end = start + image.shape().size();
            self.nodes[value] = Node::of_source(Source::Pixels { start, image });
            normalizer.iter_mut().for_each(|normalizer| normalizer.clear(start..end));
        }
        runs.push(end..count);
        runs.retain(|run| !run.is_empty());
        let source = |column| {
            (0..)
                .zip(&runs)
                .find(|(_, run)| run.contains(&column))
                .map(|(index, run)| [index, (column - run.start) as u32])
        };
        let gather = Gather { sources: (0..count).map(source).collect(), shape: Shape::vector(count) };
        let sources: Vec<usize> = (1..=runs.len()).collect();
        self.rename(|value| if value > 0 { value + runs.len() } else { 0 });
        self.nodes.splice(1..1, runs.into_iter().map(|run| Node::of_source(Source::Features(run))));
        self.read_inputs_through(gather, &sources);
        self.nodes[0] = Node::of_source(Source::Angles(Vec::new()));
        self.drop_unread();
        normalizer.take_if(|normalizer| normalizer.shared_gain(0..count) == Some(1.0));
    }

    /// Makes the angle of each sine of an input straight from the observation, whose 32 bits hold a clock for far longer than
    /// an activation's 16. An input that the normaliser clips stays a feature.
    pub(crate) fn split_angles(&mut self, normalizer: Option<&Normalizer>) {
        let mut index = 0;
        while index < self.nodes.len() {
            if let Some(angles) = self.angles_at(index).filter(|angles| {
                normalizer.is_none_or(|normalizer| {
                    angles.iter().all(|angle| normalizer.bounds[angle.column] == UNBOUNDED)
                })
            }) {
                self.rename(|value| value + usize::from(value >= index));
                self.nodes.insert(index, Node::of_source(Source::Angles(angles)));
                self.nodes[index + 1] = Node::new(Arc::new(Sine { phase: 0.0 }), &[index]);
            }
            index += 1;
        }
        self.drop_unread();
    }

    fn angles_at(&self, value: usize) -> Option<Vec<Angle>> {
        let phase = self.nodes[value].downcast::<Sine>()?.phase;
        let input = self.nodes[value].inputs[0];
        let before = &self.nodes[input];
        let (input, maps) = match before
            .downcast::<Affine>()
            .filter(|affine| !affine.clips() && before.activation == Activation::Identity)
        {
            Some(affine) => (before.inputs[0], &affine.gains_and_offsets[..]),
            None => (input, &[[1.0, 0.0]][..]),
        };
        let is_vector = self.shapes().ok()?[value].pixels() == 1;
        let angle = |(index, column)| Angle {
            column,
            rate: cyclic(maps, index)[0],
            offset: cyclic(maps, index)[1] + phase,
        };
        Some(self.plain_features(input).filter(|_| is_vector)?.into_iter().enumerate().map(angle).collect())
    }
}

impl Normalizer {
    pub(crate) fn identity(inputs: usize) -> Self {
        Self { mean: vec![0.0; inputs], std_dev: vec![1.0; inputs], bounds: vec![UNBOUNDED; inputs] }
    }

    /// Returns what these inputs are multiplied by, if that is all that it does to them and is the same for all.
    fn shared_gain(&self, mut columns: Range<usize>) -> Option<f64> {
        let std_dev = self.std_dev[columns.start];
        columns
            .all(|column| {
                (self.mean[column], self.std_dev[column], self.bounds[column]) == (0.0, std_dev, UNBOUNDED)
            })
            .then(|| std_dev.recip())
    }

    fn clear(&mut self, columns: Range<usize>) {
        self.std_dev[columns].fill(1.0);
    }
}
