//! The float graph that tract runs. Each kind of layer adds its own operators to it, with the names that this gives.

use alloc::format;
use alloc::sync::Arc;
pub(crate) use alloc::vec;
pub(crate) use alloc::vec::Vec;
pub(crate) use core::ops::Range;

pub(crate) use tract_core::internal::*;
use tract_core::ops::array::Slice;
pub(crate) use tract_core::ops::array::{Gather, TypedConcat};
pub(crate) use tract_core::ops::einsum::EinSum;
pub(crate) use tract_core::ops::nn::{Reduce, Reducer};
pub(crate) use tract_core::ops::{cast, math, nn};

use crate::format::Layer;
use crate::geometry::{ConvGeometry, Run};

/// Where one of the graph's outputs goes.
#[derive(Clone)]
pub(crate) enum Place {
    Action(Range<usize>),
    Scratch(Range<usize>),
    /// The next call's state with this index.
    State(usize),
}

/// Values keep the integer runtime's scale: an activation lies within ±32,768.
pub(crate) struct Graph {
    graph: TypedModel,
    /// Each part of the scratch in the order of writing, and the wire that holds it.
    written: Vec<(Range<usize>, OutletId)>,
    handed_back: Vec<Range<usize>>,
    states: Vec<Range<usize>>,
    outputs: Vec<(Place, OutletId)>,
}

impl Graph {
    /// The graph takes the inputs, and then each state as the call before left it.
    pub(crate) fn new(inputs: Range<usize>, states: &[Range<usize>]) -> TractResult<Self> {
        let (mut graph, mut written) = (TypedModel::default(), Vec::new());
        for span in [&inputs].into_iter().chain(states) {
            let source = graph.add_source(format!("source {}", written.len()), f32::fact([span.len()]))?;
            written.push((span.clone(), source));
        }
        Ok(Self { graph, written, handed_back: Vec::new(), states: states.into(), outputs: Vec::new() })
    }

    /// Adds a further input of this many values.
    pub(crate) fn source(&mut self, count: usize) -> TractResult<OutletId> {
        self.graph.add_source(format!("source at {}", self.graph.nodes().len()), f32::fact([count]))
    }

    pub(crate) fn write(&mut self, span: Range<usize>, wire: OutletId) {
        self.written.push((span, wire));
    }

    /// Makes a wire a part of the action.
    pub(crate) fn act(&mut self, span: Range<usize>, wire: OutletId) {
        self.outputs.push((Place::Action(span), wire));
    }

    /// Hands a part of the scratch to the runtime. Neighbouring parts go together, as a grid has thousands.
    pub(crate) fn hand_back(&mut self, span: Range<usize>) -> TractResult<()> {
        match self.handed_back.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => self.handed_back.push(span),
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> TractResult<(Arc<TypedRunnableModel>, Vec<Place>)> {
        for (index, span) in self.states.clone().into_iter().enumerate() {
            let wire = self.read(span)?;
            self.outputs.push((Place::State(index), wire));
        }
        for span in core::mem::take(&mut self.handed_back) {
            let wire = self.read(span.clone())?;
            self.outputs.push((Place::Scratch(span), wire));
        }
        let (places, wires): (_, Vec<_>) = self.outputs.into_iter().unzip();
        self.graph.select_output_outlets(&wires)?;
        Ok((self.graph.into_optimized()?.into_runnable()?, places))
    }

    /// Clamps to 16 bits, and from zero with a ReLU.
    pub(crate) fn clamp(&mut self, wire: OutletId, relu: bool) -> TractResult<OutletId> {
        let raised = self.with(math::max(), wire, &[if relu { 0.0 } else { i16::MIN.into() }])?;
        self.with(math::min(), raised, &[i16::MAX.into()])
    }

    /// Returns a part of the scratch. What no layer has written is zero.
    pub(crate) fn read(&mut self, reads: Range<usize>) -> TractResult<OutletId> {
        let (mut pieces, mut start) = (Vec::new(), reads.start);
        while start < reads.end {
            let latest = self.written.iter().rposition(|(written, _)| written.contains(&start));
            let later =
                self.written[latest.map_or(0, |index| index + 1)..].iter().map(|(span, _)| span.start);
            let end = later.filter(|&next| next > start).fold(reads.end, usize::min);
            let (piece, end) = match latest.map(|index| self.written[index].clone()) {
                Some((span, wire)) => {
                    let end = end.min(span.end);
                    (self.wire(Slice::new(0, start - span.start, end - span.start), &[wire])?, end)
                }
                None => (self.zeros(end - start)?, end),
            };
            pieces.push(piece);
            start = end;
        }
        self.join(&pieces)
    }

    pub(crate) fn join(&mut self, pieces: &[OutletId]) -> TractResult<OutletId> {
        if let [only] = pieces { Ok(*only) } else { self.wire(TypedConcat::new(0), pieces) }
    }

    /// By window, tap and channel. A pixel of `outside` follows the picture, for the taps that miss it.
    pub(crate) fn windows(
        &mut self,
        layer: &Layer,
        geometry: &ConvGeometry,
        [rows, columns]: [Run; 2],
        outside: f32,
    ) -> TractResult<OutletId> {
        let (channels, pixels) = (geometry.channels as usize, rows.input * columns.input);
        let [picture, beyond] =
            [self.read(layer.reads())?, self.constant(tensor1(&vec![outside; channels]))?];
        let extended = self.wire(TypedConcat::new(0), &[picture, beyond])?;
        let extended = self.reshape(extended, &[pixels + 1, channels])?;
        let place = |run: Run, position: usize, tap: usize| {
            (position * run.stride + tap).checked_add_signed(run.origin).filter(|&index| index < run.input)
        };
        let shape @ [count, taps] = [rows.count * columns.count, rows.taps * columns.taps];
        let pixel = |index: usize| {
            let (window, tap) = (index / taps, index % taps);
            let row = place(rows, window / columns.count, tap / columns.taps);
            let column = place(columns, window % columns.count, tap % columns.taps);
            row.zip(column).map_or(pixels, |(row, column)| row * columns.input + column) as i64
        };
        let indices =
            self.constant(Tensor::from_shape(&shape, &(0..count * taps).map(pixel).collect::<Vec<_>>())?)?;
        self.wire(Gather::new(0), &[extended, indices])
    }

    pub(crate) fn zeros(&mut self, count: usize) -> TractResult<OutletId> {
        self.constant(Tensor::zero::<f32>(&[count])?)
    }

    /// Returns the values at these indices.
    pub(crate) fn gather(&mut self, wire: OutletId, indices: &[i64]) -> TractResult<OutletId> {
        let indices = self.constant(tensor1(indices))?;
        self.wire(Gather::new(0), &[wire, indices])
    }

    pub(crate) fn reshape(&mut self, wire: OutletId, shape: &[usize]) -> TractResult<OutletId> {
        let from = self.graph.outlet_fact(wire)?.shape.to_tvec();
        self.wire(AxisOp::Reshape(0, from, shape.iter().map(|size| size.to_dim()).collect()), &[wire])
    }

    pub(crate) fn with(
        &mut self,
        operation: impl TypedOp,
        wire: OutletId,
        constants: &[f32],
    ) -> TractResult<OutletId> {
        let rank = self.graph.outlet_fact(wire)?.rank();
        let constants = self.constant(tensor1(constants).broadcast_into_rank(rank)?)?;
        self.wire(operation, &[wire, constants])
    }

    pub(crate) fn constant(&mut self, tensor: Tensor) -> TractResult<OutletId> {
        self.graph.add_const(format!("constant {}", self.graph.nodes().len()), tensor)
    }

    pub(crate) fn wire(&mut self, operation: impl TypedOp, inputs: &[OutletId]) -> TractResult<OutletId> {
        Ok(self.graph.wire_node(format!("node {}", self.graph.nodes().len()), operation, inputs)?[0])
    }
}

/// Returns a number for each of `count` values, from the record of the value's channel.
pub(crate) fn cycled<T>(channels: &[T], count: u32, number: impl Fn(&T) -> f32) -> Vec<f32> {
    channels.iter().map(number).collect::<Vec<_>>().repeat(count as usize / channels.len())
}
