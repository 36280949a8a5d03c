//! Translates layers into tract's operators.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use tract_core::internal::*;
use tract_core::ops::array::{Gather, Slice, TypedConcat};
use tract_core::ops::einsum::EinSum;
use tract_core::ops::{cast, math};

use crate::format::{Layer, records};
use crate::layers::dense::Row;
use crate::layers::pictures::convolution::Convolution;
use crate::layers::pictures::{add, copy, modulate, pool};
use crate::layers::recurrent::{Cell, Gru, Lstm};
use crate::layers::{Kind, argmax, dense, noise, output, table};
use crate::parameters::{ActionScaling, Width};

/// Where one of the graph's outputs goes.
#[derive(Clone)]
pub(super) enum Place {
    Action(Range<usize>),
    Scratch(Range<usize>),
    /// The next call's state with this index.
    State(usize),
}

/// Values keep the integer runtime's scale: an activation lies within ±32,768.
pub(super) struct Graph {
    graph: TypedModel,
    /// Each part of the scratch in the order of writing, and the wire that holds it.
    pub written: Vec<(Range<usize>, OutletId)>,
    states: Vec<Range<usize>>,
    outputs: Vec<(Place, OutletId)>,
}

impl Graph {
    /// The graph takes the inputs, and then each state as the call before left it.
    pub(super) fn new(inputs: Range<usize>, states: &[Range<usize>]) -> TractResult<Self> {
        let (mut graph, mut written) = (TypedModel::default(), Vec::new());
        for span in [&inputs].into_iter().chain(states) {
            let source = graph.add_source(format!("source {}", written.len()), f32::fact([span.len()]))?;
            written.push((span.clone(), source));
        }
        Ok(Self { graph, written, states: states.into(), outputs: Vec::new() })
    }

    pub(super) fn add(&mut self, layer: &Layer, parameters: &[u32]) -> TractResult<()> {
        let wire = match layer.kind {
            dense::Dense8::NAME => self.dense(Width::Int8, layer, parameters)?,
            dense::Dense16::NAME => self.dense(Width::Int16, layer, parameters)?,
            Convolution::<false, false>::NAME => self.convolution(Width::Int8, false, layer, parameters)?,
            Convolution::<false, true>::NAME => self.convolution(Width::Int8, true, layer, parameters)?,
            Convolution::<true, false>::NAME => self.convolution(Width::Int16, false, layer, parameters)?,
            Convolution::<true, true>::NAME => self.convolution(Width::Int16, true, layer, parameters)?,
            pool::MaxPool::NAME | pool::AveragePool::NAME => self.pool(layer, parameters)?,
            add::Add::NAME => self.residual(layer, records(parameters).context("factors")?)?,
            copy::Copy::NAME => self.read(layer.reads()).and_then(|(wire, _)| self.clamp(layer, wire))?,
            modulate::Modulate::NAME => self.modulated(layer, records(parameters).context("scales")?)?,
            Gru::NAME => return self.recur(Cell::Gru, layer, parameters),
            Lstm::NAME => return self.recur(Cell::Lstm, layer, parameters),
            table::Table::NAME => self.table(layer, bytemuck::cast_slice(parameters))?,
            noise::Noise::NAME => self.noise(layer)?,
            argmax::Argmax::NAME => return self.logits(layer),
            output::Output::NAME => {
                let actions = self.output(layer, records(parameters).context("outputs")?)?;
                self.outputs.push((Place::Action(layer.writes()), actions));
                return Ok(());
            }
            _ => bail!("no translation for {}", layer.kind()),
        };
        self.written.push((layer.writes(), wire));
        Ok(())
    }

    pub(super) fn finish(mut self) -> TractResult<(Arc<TypedRunnableModel>, Vec<Place>)> {
        for (index, span) in self.states.clone().into_iter().enumerate() {
            let (wire, _) = self.read(span)?;
            self.outputs.push((Place::State(index), wire));
        }
        let (places, wires): (_, Vec<_>) = self.outputs.into_iter().unzip();
        self.graph.select_output_outlets(&wires)?;
        Ok((self.graph.into_optimized()?.into_runnable()?, places))
    }

    fn dense(&mut self, width: Width, layer: &Layer, parameters: &[u32]) -> TractResult<OutletId> {
        let (input, columns) = self.read(layer.reads())?;
        let rows = Row::all(width, parameters, width.block_words(layer.inputs as usize / 4));
        let (weights, biases) = self.matrix(width, rows, columns)?;
        let products = self.wire(EinSum::new("mk,k->m".parse()?, f32::datum_type()), &[weights, input])?;
        let sums = self.with(math::add(), products, &biases)?;
        self.clamp(layer, sums)
    }

    /// The weights and the biases of some rows, with their scales applied.
    pub(super) fn matrix<'a>(
        &mut self,
        width: Width,
        rows: impl Iterator<Item = Row<'a>>,
        columns: usize,
    ) -> TractResult<(OutletId, Vec<f32>)> {
        let unit = f64::from(width.reach()) / f64::from(Width::Int8.reach());
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for row in rows {
            let scaled = |weight| (f64::from(weight) * unit * row.scale.factor()) as f32;
            weights.extend((0..columns).filter_map(|column| row.weight(column)).map(scaled));
            // The bias holds half a step, to make up for a rounding down that does not happen here.
            biases.push((f64::from(row.bias) * row.scale.factor() - 0.5) as f32);
        }
        Ok((self.constant(Tensor::from_shape(&[biases.len(), columns], &weights)?)?, biases))
    }

    /// To 16 bits, with a ReLU if the layer's option asks for one.
    pub(super) fn clamp(&mut self, layer: &Layer, wire: OutletId) -> TractResult<OutletId> {
        let raised =
            self.with(math::max(), wire, &[if layer.option == 0 { i16::MIN.into() } else { 0.0 }])?;
        self.with(math::min(), raised, &[i16::MAX.into()])
    }

    fn noise(&mut self, layer: &Layer) -> TractResult<OutletId> {
        let (means, count) = self.read(layer.reads())?;
        let noise =
            self.graph.add_source(format!("noise {}", self.graph.nodes().len()), f32::fact([count]))?;
        let sums = self.wire(math::add(), &[means, noise])?;
        self.clamp(layer, sums)
    }

    fn table(&mut self, layer: &Layer, ends: &[i16]) -> TractResult<OutletId> {
        let ends: Vec<f32> = ends.iter().map(|&end| end.into()).collect();
        let rises: Vec<f32> = ends.array_windows().map(|[start, end]| end - start).collect();
        let (mut position, _) = self.read(layer.reads())?;
        position = self.with(math::sub(), position, &[i16::MIN.into()])?;
        position = self.with(math::mul(), position, &[(1 << layer.option) as f32 / 65536.0])?;
        let segment = self.wire(math::floor(), &[position])?;
        let fraction = self.wire(math::sub(), &[position, segment])?;
        let index = self.wire(cast::cast(i64::datum_type()), &[segment])?;
        let [ends, rises] = [self.constant(tensor1(&ends))?, self.constant(tensor1(&rises))?];
        let start = self.wire(Gather::new(0), &[ends, index])?;
        let rise = self.wire(Gather::new(0), &[rises, index])?;
        let risen = self.wire(math::mul(), &[rise, fraction])?;
        self.wire(math::add(), &[start, risen])
    }

    /// Hands the runtime all that was written with the layer's logits, once for all the actions.
    fn logits(&mut self, layer: &Layer) -> TractResult<()> {
        let latest = self.written.iter().rfind(|(written, _)| written.contains(&layer.reads().start));
        let (span, wire) = latest.cloned().context("no logits")?;
        if self.outputs.iter().all(|(_, known)| *known != wire) {
            self.outputs.push((Place::Scratch(span), wire));
        }
        Ok(())
    }

    fn output(&mut self, layer: &Layer, all: &[ActionScaling]) -> TractResult<OutletId> {
        let real = |value: &dyn Fn(&ActionScaling) -> f32| -> Vec<f32> {
            all.iter().map(|scaling| value(scaling) / (1u64 << scaling.fraction_bits) as f32).collect()
        };
        let (mut wire, _) = self.read(layer.reads())?;
        wire = self.with(math::mul(), wire, &real(&|s| s.multiplier as f32 / (1u64 << s.shift) as f32))?;
        wire = self.with(math::add(), wire, &real(&|s| s.offset as f32))?;
        wire = self.with(math::max(), wire, &real(&|s| s.low as f32))?;
        self.with(math::min(), wire, &real(&|s| s.high as f32))
    }

    /// A part of the scratch, and its length. What no layer has written is zero.
    pub(super) fn read(&mut self, reads: Range<usize>) -> TractResult<(OutletId, usize)> {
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
                None => (self.constant(Tensor::zero::<f32>(&[end - start])?)?, end),
            };
            pieces.push(piece);
            start = end;
        }
        Ok((self.join(&pieces)?, reads.len()))
    }

    pub(super) fn join(&mut self, pieces: &[OutletId]) -> TractResult<OutletId> {
        if let [only] = pieces { Ok(*only) } else { self.wire(TypedConcat::new(0), pieces) }
    }

    pub(super) fn reshape(&mut self, wire: OutletId, shape: &[usize]) -> TractResult<OutletId> {
        let from = self.graph.outlet_fact(wire)?.shape.to_tvec();
        self.wire(AxisOp::Reshape(0, from, shape.iter().map(|size| size.to_dim()).collect()), &[wire])
    }

    pub(super) fn with(
        &mut self,
        operation: impl TypedOp,
        wire: OutletId,
        constants: &[f32],
    ) -> TractResult<OutletId> {
        let constants = self.constant(tensor1(constants))?;
        self.wire(operation, &[wire, constants])
    }

    pub(super) fn constant(&mut self, tensor: Tensor) -> TractResult<OutletId> {
        self.graph.add_const(format!("constant {}", self.graph.nodes().len()), tensor)
    }

    pub(super) fn wire(&mut self, operation: impl TypedOp, inputs: &[OutletId]) -> TractResult<OutletId> {
        Ok(self.graph.wire_node(format!("node {}", self.graph.nodes().len()), operation, inputs)?[0])
    }
}
