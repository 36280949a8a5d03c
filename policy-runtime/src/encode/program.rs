//! Lays operations out as layers, with their places in the scratch and their parameters.

use alloc::vec;
use alloc::vec::Vec;

use super::scratch::{Places, Span, contiguous, padded, plan};
use super::{DenseRow, Node, Operation, Part, Recurrence, Stream};
use crate::encoded::{Encoded, words};
use crate::fixed::Scale;
use crate::format::Layer;
use crate::layers::graph::{add, copy, gather};
use crate::layers::pictures::convolution::Convolution;
use crate::layers::pictures::{modulate, pixels, pool};
use crate::layers::recurrent::{Cell, Gru, Lstm};
use crate::layers::{Kind, argmax, dense, history, input, noise, one_hot, output, recall, table};
use crate::parameters::BYTE_ORDER;
use crate::parameters::Width;

/// The layer table and the parameters of a graph.
pub(super) struct Program {
    pub layers: Vec<Layer>,
    pub parameters: Vec<u32>,
    /// In values.
    pub scratch: usize,
    /// Where each node leaves its value.
    pub values: Vec<Span>,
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
fn stream_places(streams: &[Stream; 2]) -> ([Place<'_>; 2], usize, usize) {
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

/// Returns how many values a node that reads the observation gives, and how many at the start of the scratch it keeps from
/// one call to the next.
pub(super) fn observed(operation: &Operation) -> Option<(usize, usize)> {
    match operation {
        Operation::Input(scalings) => Some((scalings.len(), 0)),
        Operation::Streams(streams) => {
            let (_, features, end) = stream_places(streams);
            Some((features, end))
        }
        &Operation::Pixels { format, frames, .. } => {
            let size = format.size().unwrap_or(0) as usize * frames;
            Some((size, if frames > 1 { padded(size + 1) } else { 0 }))
        }
        _ => None,
    }
}

/// How much of the observation, the last values, the action and the mask the layers so far have taken.
#[derive(Default)]
struct Taken {
    observation: usize,
    values: usize,
    action: usize,
    mask: usize,
}

impl Program {
    /// Lays out a graph whose observation has this many values.
    pub(super) fn new(nodes: &[Node], inputs: usize) -> Self {
        let (all_places, scratch) = plan(nodes);
        let values = all_places.iter().map(|places| places.value).collect();
        let mut program = Self { layers: Vec::new(), parameters: Vec::new(), scratch, values };
        let mut taken = Taken::default();
        for (node, places) in nodes.iter().zip(&all_places) {
            program.write(&node.operation, places, inputs, &mut taken);
        }
        if let Some(Operation::Streams(streams @ [_, Stream { frames: 1.., .. }])) =
            nodes.first().map(|node| &node.operation)
        {
            program.encode(&stream_places(streams).0[1], true);
        }
        program
    }

    fn write(&mut self, operation: &Operation, places: &Places, inputs: usize, taken: &mut Taken) {
        let &Places { original, value: target, workspace, .. } = places;
        if let Some(original) = original {
            self.copy(original, target.start);
        }
        // A layer with no operand reads the observation.
        let source = places.operands.last().copied().unwrap_or(Span { start: 0, count: inputs });
        let shape = |option| [source.start, source.count, target.start, target.count, option];
        match operation {
            Operation::Input(scalings) => {
                self.push::<input::Input>(
                    [taken.observation, target.count, target.start, target.count, 0],
                    words(scalings),
                );
                taken.observation += target.count;
            }
            Operation::Streams(streams) => {
                let ([observations, actions], ..) = stream_places(streams);
                self.encode(&observations, false);
                self.remember(&observations, 1);
                self.remember(&actions, 0);
            }
            &Operation::Pixels { format, frames, repeats_first } => {
                let size = target.count / frames;
                let flag = if frames > 1 && repeats_first { target.count } else { 0 };
                self.push::<pixels::Pixels>(
                    [taken.observation, size, target.start, target.count, flag],
                    words(&[format]),
                );
                taken.observation += size;
            }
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
            Operation::Gather(sources) => self.gather(sources, places),
            Operation::Modulate(scales) => self.push::<modulate::Modulate>(shape(0), words(scales)),
            Operation::Recurrent(recurrence) => self.recur(recurrence, places),
            Operation::Add(factors) => {
                let ordered = |&[first, second]: &[i16; 2]| {
                    if places.is_swapped { [second, first] } else { [first, second] }
                };
                self.push::<add::Add>(shape(0), words(&factors.iter().map(ordered).collect::<Vec<_>>()));
            }
            Operation::Table(ends) => {
                self.push::<table::Table>(shape((ends.len() - 1).ilog2() as usize), words(ends));
            }
            Operation::Noise(deviations) => self.push::<noise::Noise>(shape(0), words(deviations)),
            Operation::State(_) => {}
            Operation::Update => self.copy(source, target.start),
            Operation::Layer(encoded) => self.push_encoded(encoded.clone(), source, target),
            Operation::LayerHistory { layer, frames, padding } => {
                let newest = Span { start: target.start + target.count, count: target.count / frames };
                self.push_encoded(layer.clone(), source, newest);
                let stream = &Stream { parts: Vec::new(), frames: *frames, padding: padding.clone() };
                self.remember(
                    &Place { stream, width: newest.count, frames: target.start, newest: newest.start },
                    1,
                );
            }
            Operation::Argmax { choices, logit_scale } => {
                let shape = [source.start + taken.values, *choices, taken.action, 1, taken.mask];
                self.push::<argmax::Argmax>(shape, words(&[*logit_scale]));
                taken.values += choices;
                taken.action += 1;
                taken.mask += choices;
            }
            Operation::Output(scalings) => {
                let actions = scalings.len();
                self.push::<output::Output>(
                    [source.start + taken.values, actions, taken.action, actions, 0],
                    words(scalings),
                );
                taken.values += actions;
                taken.action += actions;
            }
        }
    }

    /// Each operand has a layer of its own. A slice that is read where it lies has none.
    fn gather(&mut self, sources: &[Option<[u32; 2]>], Places { operands, value, .. }: &Places) {
        if let Some((operand, start)) = contiguous(sources) {
            let slice = Span { start: operands[operand].start + start, count: sources.len() };
            if slice.start != value.start {
                self.copy(slice, value.start);
            }
            return;
        }
        let mut pairs = vec![Vec::new(); operands.len()];
        for (place, [operand, index]) in
            (0..).zip(sources).filter_map(|(place, source)| Some((place, (*source)?)))
        {
            pairs[operand as usize].push([index, place]);
        }
        for (index, (pairs, &operand)) in pairs.into_iter().zip(operands).enumerate() {
            let clears = index == 0 && sources.contains(&None);
            self.push_encoded(gather::encode(pairs, sources.len(), clears), operand, *value);
        }
    }

    fn push_encoded(
        &mut self,
        Encoded { kind, option, parameters, .. }: Encoded,
        source: Span,
        target: Span,
    ) {
        self.push_kind(
            kind,
            [source.start, source.count, target.start, target.count, option as usize],
            parameters,
        );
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
    fn recur(&mut self, recurrence: &Recurrence, places: &Places) {
        let &Places { value: target, workspace, state, .. } = places;
        let source = places.operands[0];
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

    fn push<K: Kind>(&mut self, shape: [usize; 5], parameters: Vec<u32>) {
        self.push_kind(K::NAME, shape, parameters);
    }

    /// Layers with equal parameters, such as two tanh tables, share them.
    fn push_kind(&mut self, kind: [u32; 2], shape: [usize; 5], parameters: Vec<u32>) {
        let twin = self.layers.iter().find(|layer| layer.parameters(&self.parameters) == Some(&parameters));
        let offset = twin.map_or(self.parameters.len() as u32, |twin| twin.offset);
        if twin.is_none() {
            self.parameters.extend(&parameters);
        }
        let [source, inputs, target, outputs, option] = shape.map(|number| number as u32);
        let words = parameters.len() as u32;
        self.layers.push(Layer { kind, source, inputs, target, outputs, option, offset, words });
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
