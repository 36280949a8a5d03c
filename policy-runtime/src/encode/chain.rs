//! Lays operations out as layers, with their places in the scratch and their parameters.

use alloc::vec;
use alloc::vec::Vec;

use super::{DenseRow, Operation, Part, Stream, words};
use crate::fixed::Scale;
use crate::format::Layer;
use crate::layers::dense::BYTE_ORDER;
use crate::layers::{Kind, Width, argmax, dense, history, input, noise, one_hot, output, recall, table};

/// The layer table and the parameters of a chain of operations.
pub(super) struct Chain {
    pub layers: Vec<Layer>,
    pub parameters: Vec<u32>,
    /// In values.
    pub scratch: usize,
}

fn padded(count: usize) -> usize {
    count.next_multiple_of(4)
}

/// Where a stream lives in the scratch.
struct Place<'a> {
    stream: &'a Stream,
    /// Of one frame.
    width: usize,
    frames: usize,
    /// The newest frame, before it joins the others. Its `history` layer's flag follows it.
    newest: usize,
}

/// The frames come first, for a dense layer to read. Also returns their length, and the end of it all.
fn places(streams: &[Stream; 2]) -> ([Place<'_>; 2], usize, usize) {
    let widths = streams.each_ref().map(|stream| {
        let width = |part: &Part| match part {
            Part::Scaled(scalings) => scalings.len(),
            Part::OneHot(choices) => choices.len(),
        };
        stream.parts.iter().map(width).sum::<usize>()
    });
    let [seen, done] = [0, 1].map(|side| widths[side] * streams[side].frames);
    let mut end = padded(seen + done);
    let mut place = |side: usize, frames, has_history: bool| {
        let newest = if has_history { end } else { frames };
        end += if has_history { widths[side] + 1 } else { 0 };
        Place { stream: &streams[side], width: widths[side], frames, newest }
    };
    ([place(0, 0, streams[0].frames > 1), place(1, seen, done > 0)], seen + done, padded(end))
}

impl Chain {
    /// Each dense layer writes to the other end of the scratch than it reads from, beyond what lasts
    /// from one call to the next.
    pub(super) fn new(operations: &[Operation]) -> Self {
        let (places, features, lasting) = match operations {
            [Operation::Streams(streams), ..] => {
                let (places, features, end) = places(streams);
                (Some(places), features, end)
            }
            _ => (None, 0, 0),
        };
        let widths = operations.iter().filter_map(|operation| match operation {
            Operation::Input(scalings) => Some(padded(scalings.len())),
            Operation::Dense { rows, .. } => Some(padded(rows.len())),
            _ => None,
        });
        let (most, _) = widths.fold((0, 0), |(most, last), width| (usize::max(most, last + width), width));
        let scratch = lasting + most;

        let mut chain = Self { layers: Vec::new(), parameters: Vec::new(), scratch };
        let (mut start, mut count, mut action, mut mask) = (0, 0, 0, 0);
        for operation in operations {
            match operation {
                Operation::Input(scalings) => {
                    (start, count) = (0, scalings.len());
                    chain.push::<input::Input>([0, count, start, count, 0], words(scalings));
                }
                Operation::Streams(_) => {
                    let [observations, actions] = places.as_ref().expect("the streams come first");
                    chain.encode(observations, false);
                    chain.remember(observations, 1);
                    chain.remember(actions, 0);
                    (start, count) = (0, features);
                }
                Operation::Dense { width, rows, relu } => {
                    let target = if start == lasting { scratch - padded(rows.len()) } else { lasting };
                    let shape = [start, padded(count), target, padded(rows.len()), usize::from(*relu)];
                    let blocks = rows.chunks(4).flat_map(|rows| block(*width, rows, count)).collect();
                    match width {
                        Width::Int8 => chain.push::<dense::Dense8>(shape, blocks),
                        Width::Int16 => chain.push::<dense::Dense16>(shape, blocks),
                    }
                    (start, count) = (target, rows.len());
                }
                Operation::Table(ends) => {
                    let bits = (ends.len() - 1).ilog2() as usize;
                    chain.push::<table::Table>([start, count, start, count, bits], words(ends));
                }
                Operation::Noise(deviations) => {
                    chain.push::<noise::Noise>([start, count, start, count, 0], words(deviations));
                }
                Operation::Argmax { choices, step } => {
                    chain.push::<argmax::Argmax>([start, *choices, action, 1, mask], words(&[*step]));
                    (start, action, mask) = (start + choices, action + 1, mask + choices);
                }
                Operation::Output(scalings) => {
                    let actions = scalings.len();
                    chain.push::<output::Output>([start, actions, action, actions, 0], words(scalings));
                    (start, action) = (start + actions, action + actions);
                }
            }
        }
        if let Some([_, actions]) = places.filter(|[_, actions]| actions.stream.frames > 0) {
            chain.encode(&actions, true);
        }
        chain
    }

    /// The layers that write a stream's newest frame.
    fn encode(&mut self, place: &Place, reads_action: bool) {
        let (mut source, mut target) = (0, place.newest);
        for part in &place.stream.parts {
            let (inputs, outputs) = match part {
                Part::Scaled(scalings) => {
                    let push =
                        if reads_action { Self::push::<recall::Recall> } else { Self::push::<input::Input> };
                    push(self, [source, scalings.len(), target, scalings.len(), 0], words(scalings));
                    (scalings.len(), scalings.len())
                }
                Part::OneHot(choices) => {
                    let shape = [source, 1, target, choices.len(), reads_action.into()];
                    self.push::<one_hot::OneHot>(shape, words(choices));
                    (1, choices.len())
                }
            };
            (source, target) = (source + inputs, target + outputs);
        }
    }

    /// `known` is how many of the frames have a value at the start of an episode.
    fn remember(&mut self, &Place { stream, width, frames, newest }: &Place, known: usize) {
        if stream.frames > known {
            let padding = stream
                .padding
                .repeat(stream.frames - known)
                .iter()
                .map(|&value| value as u16 as u32)
                .collect();
            self.push::<history::History>(
                [newest, width, frames, width * stream.frames, newest + width],
                padding,
            );
        }
    }

    /// Layers with equal parameters, such as two tanh tables, share them.
    fn push<K: Kind>(&mut self, shape: [usize; 5], parameters: Vec<u32>) {
        let twin = self.layers.iter().find(|layer| layer.parameters(&self.parameters) == Some(&parameters));
        let offset = twin.map_or(self.parameters.len() as u32, |twin| twin.offset);
        if twin.is_none() {
            self.parameters.extend(&parameters);
        }
        let [source, inputs, target, outputs, option] = shape.map(|number| number as u32);
        let words = parameters.len() as u32;
        self.layers.push(Layer { kind: K::NAME, source, inputs, target, outputs, option, offset, words });
    }
}

/// Up to four rows, padded with zeros to four rows and to a multiple of four inputs.
fn block(width: Width, rows: &[DenseRow], inputs: usize) -> Vec<u32> {
    let mut biases = [0; 4];
    let mut scales = [Scale::new(0, 0); 4];
    let mut tiles = vec![[[0; 4]; 4]; inputs.div_ceil(4)];
    for (index, row) in rows.iter().enumerate() {
        (biases[index], scales[index]) = (row.bias, row.scale);
        for (column, &weight) in row.weights.iter().enumerate() {
            tiles[column / 4][index][column % 4] = weight;
        }
    }
    let narrow =
        |weights: &[i16; 4]| BYTE_ORDER.map(|column| i8::try_from(weights[column]).expect("an 8-bit weight"));
    let tiles = match width {
        Width::Int8 => words(&tiles.as_flattened().iter().map(narrow).collect::<Vec<_>>()),
        Width::Int16 => words(&tiles),
    };
    [words(&biases), tiles, words(&scales)].concat()
}
