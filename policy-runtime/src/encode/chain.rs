//! Lays operations out as layers, with their places in the scratch and their parameters.

use alloc::vec;
use alloc::vec::Vec;

use super::scratch::{Places, Span, padded, plan};
use super::{DenseRow, Operation, Part, Recurrence, Stream, words};
use crate::fixed::Scale;
use crate::format::Layer;
use crate::layers::pictures::convolution::Convolution;
use crate::layers::pictures::{add, copy, modulate, pixels, pool};
use crate::layers::recurrent::{Cell, Gru, Lstm};
use crate::layers::{Kind, argmax, dense, history, input, noise, one_hot, output, recall, table};
use crate::parameters::BYTE_ORDER;
use crate::parameters::Width;

/// The layer table and the parameters of a chain of operations.
pub(super) struct Chain {
    pub layers: Vec<Layer>,
    pub parameters: Vec<u32>,
    /// In values.
    pub scratch: usize,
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
    pub(super) fn new(operations: &[Operation]) -> Self {
        let mut chain = Self { layers: Vec::new(), parameters: Vec::new(), scratch: 0 };
        let Some((first, rest)) = operations.split_first() else { return chain };
        let (features, lasting) = chain.observe(first);
        let all_places;
        (all_places, chain.scratch) = plan(rest, features, lasting);
        // Heads take the last values in turn.
        let (mut taken, mut action, mut mask) = (0, 0, 0);
        for (operation, places) in rest.iter().zip(all_places) {
            let start = places.source.start + taken;
            match operation {
                Operation::Argmax { choices, logit_scale } => {
                    chain.push::<argmax::Argmax>([start, *choices, action, 1, mask], words(&[*logit_scale]));
                    (taken, action, mask) = (taken + choices, action + 1, mask + choices);
                }
                Operation::Output(scalings) => {
                    let actions = scalings.len();
                    chain.push::<output::Output>([start, actions, action, actions, 0], words(scalings));
                    (taken, action) = (taken + actions, action + actions);
                }
                _ => chain.compute(operation, places),
            }
        }
        if let Operation::Streams(streams @ [_, Stream { frames: 1.., .. }]) = first {
            chain.encode(&places(streams).0[1], true);
        }
        chain
    }

    /// Returns how many values the network reads, and how many last from one call to the next.
    fn observe(&mut self, operation: &Operation) -> (usize, usize) {
        match operation {
            Operation::Input(scalings) => {
                self.push::<input::Input>([0, scalings.len(), 0, scalings.len(), 0], words(scalings));
                (scalings.len(), 0)
            }
            Operation::Streams(streams) => {
                let ([observations, actions], features, end) = places(streams);
                self.encode(&observations, false);
                self.remember(&observations, 1);
                self.remember(&actions, 0);
                (features, end)
            }
            &Operation::Pixels { format, frames, repeats_first } => {
                let size = format.size().unwrap_or(0) as usize;
                let flag = if frames > 1 && repeats_first { size * frames } else { 0 };
                self.push::<pixels::Pixels>([0, size, 0, size * frames, flag], words(&[format]));
                (size * frames, if frames > 1 { padded(size * frames + 1) } else { 0 })
            }
            _ => panic!("a chain starts with its inputs"),
        }
    }

    fn compute(&mut self, operation: &Operation, places: Places) {
        let Places { original, source, target, workspace, .. } = places;
        if let Some(original) = original {
            // What is changed in place is the target, but for a sum, whose target is the block's input.
            self.copy(original, if let Operation::Add(_) = operation { source.start } else { target.start });
        }
        let shape = |option| [source.start, source.count, target.start, target.count, option];
        match operation {
            Operation::Dense { width, rows, relu } => self.dense(*width, rows, source, target.start, *relu),
            Operation::Convolution { width, geometry, is_transposed, passes, relu } => {
                let mut parameters = words(&[*geometry]);
                parameters.push(workspace as u32);
                let fours = passes.iter().flat_map(|rows| rows.chunks(4));
                parameters.extend(fours.flat_map(|rows| block(*width, rows, rows[0].weights.len())));
                let push = match (width, is_transposed) {
                    (Width::Int8, false) => Self::push::<Convolution<false, false>>,
                    (Width::Int8, true) => Self::push::<Convolution<false, true>>,
                    (Width::Int16, false) => Self::push::<Convolution<true, false>>,
                    (Width::Int16, true) => Self::push::<Convolution<true, true>>,
                };
                push(self, shape(usize::from(*relu)), parameters);
            }
            Operation::MaxPool(geometry) => self.push::<pool::MaxPool>(shape(0), words(&[*geometry])),
            Operation::AveragePool(geometry) => self.push::<pool::AveragePool>(shape(0), words(&[*geometry])),
            Operation::Relu => self.push::<copy::Copy>(shape(1), Vec::new()),
            Operation::Keep => {}
            Operation::Fetch(_) if source.count == 0 => {}
            Operation::Store | Operation::Fetch(_) => self.copy(source, target.start),
            Operation::Modulate(_, scales) => self.push::<modulate::Modulate>(shape(0), words(scales)),
            Operation::Recurrent(recurrence) => self.recur(recurrence, places),
            Operation::Add(factors) => self.push::<add::Add>(shape(0), words(factors)),
            Operation::Table(ends) => {
                self.push::<table::Table>(shape((ends.len() - 1).ilog2() as usize), words(ends));
            }
            Operation::Noise(deviations) => self.push::<noise::Noise>(shape(0), words(deviations)),
            _ => panic!("only a chain's first operation reads the observation"),
        }
    }

    fn copy(&mut self, Span { start, count }: Span, target: usize) {
        self.push::<copy::Copy>([start, count, target, count, 0], Vec::new());
    }

    fn dense(&mut self, width: Width, rows: &[DenseRow], source: Span, target: usize, relu: bool) {
        let shape = [source.start, padded(source.count), target, padded(rows.len()), relu.into()];
        let blocks = rows.chunks(4).flat_map(|rows| block(width, rows, source.count)).collect();
        match width {
            Width::Int8 => self.push::<dense::Dense8>(shape, blocks),
            Width::Int16 => self.push::<dense::Dense16>(shape, blocks),
        }
    }

    /// Each position has layers of its own, which share their parameters.
    fn recur(&mut self, recurrence: &Recurrence, Places { source, target, workspace, state, .. }: Places) {
        let Recurrence { cell, width, rows, left_shifts, table, positions } = recurrence;
        let outputs = Span { count: recurrence.units(), ..state };
        if positions.is_some() {
            self.copy(Span { start: state.start + state.count, ..state }, state.start);
        }
        for position in 0..positions.unwrap_or(1) {
            self.dense(*width, rows, outputs, workspace, false);
            let given = source.start + position * rows.len() % source.count;
            let parameters = [vec![workspace as u32], words(left_shifts), words(table)].concat();
            let push = if *cell == Cell::Gru { Self::push::<Gru> } else { Self::push::<Lstm> };
            push(self, [given, rows.len(), state.start, outputs.count, 0], parameters);
            if positions.is_some() {
                self.copy(outputs, target.start + position * outputs.count);
            }
        }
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
