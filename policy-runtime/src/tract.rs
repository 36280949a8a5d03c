//! A second opinion on a policy file: its own quantized weights, as a float graph that tract runs.

use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ops::Range;

use tract_core::internal::*;
use tract_core::ops::array::{Gather, Slice};
use tract_core::ops::einsum::EinSum;
use tract_core::ops::nn::{Reduce, Reducer};
use tract_core::ops::{cast, math};

use crate::fixed::{Quad, values};
use crate::format::{Layer, records};
use crate::layers::dense::Row;
use crate::layers::{self, ActionScaling, Frame, Kind, Width};
use crate::layers::{argmax, dense, history, input, noise, one_hot, output, recall, table};
use crate::model::Model;
use crate::{ActOptions, Error};

/// A policy that tract runs, on the host.
///
/// Activations are not rounded, so it agrees with [`Policy`](crate::Policy) closely but not bit for bit.
pub struct TractPolicy<const INPUTS: usize, const OUTPUTS: usize>(TractModel);

impl<const INPUTS: usize, const OUTPUTS: usize> TractPolicy<INPUTS, OUTPUTS> {
    /// As [`Policy::load`](crate::Policy::load).
    pub fn load(file: &[u8]) -> Result<Self, Error> {
        let model = Model::load(file)?;
        model.fits(INPUTS, OUTPUTS, usize::MAX)?;
        TractModel::new(&model).map(Self)
    }

    /// As [`Policy::act`](crate::Policy::act).
    pub fn act(&mut self, observation: &[f32; INPUTS]) -> Result<[f32; OUTPUTS], Error> {
        let mut action = [0.0; OUTPUTS];
        self.0.act(observation, &mut action).map(|()| action)
    }

    /// As [`Policy::reset`](crate::Policy::reset).
    pub fn reset(&mut self) {
        self.0.reset();
    }
}

/// [`TractPolicy`], with its sizes known at run time.
#[derive(Clone)]
pub struct TractModel {
    plan: Arc<TypedRunnableModel>,
    /// Where each of the graph's outputs goes in an action.
    heads: Vec<Range<usize>>,
    /// The runtime itself scales and remembers the graph's inputs, in the layers before it and after it.
    around: [Vec<Layer>; 2],
    parameters: Vec<u32>,
    scratch: Vec<Quad>,
    inputs: Range<usize>,
}

impl TractModel {
    /// Builds and optimises the graph.
    pub fn new(model: &Model) -> Result<Self, Error> {
        Graph::build(model).or(Err(Error::Tract))
    }

    /// Starts a new episode.
    pub fn reset(&mut self) {
        self.scratch.fill(Quad::default());
    }

    /// Writes the action for an observation.
    pub fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<(), Error> {
        if let Some(index) = observation.iter().position(|value| !value.is_finite()) {
            return Err(Error::NotFinite(index as u32));
        }
        let mut frame = Frame {
            observation,
            action,
            scratch: &mut self.scratch,
            options: ActOptions::new(),
            saturated: 0,
        };
        let mut run = || -> TractResult<()> {
            let run_all = |all: &[Layer], frame: &mut Frame<f32>| {
                all.iter().try_for_each(|layer| layers::run(layer, &self.parameters, frame)).context("inputs")
            };
            run_all(&self.around[0], &mut frame)?;
            let inputs: Vec<f32> =
                values(frame.scratch)[self.inputs.clone()].iter().map(|&value| value.into()).collect();
            for (head, output) in self.heads.iter().zip(self.plan.run(tvec![tensor1(&inputs).into()])?) {
                frame.action[head.clone()].copy_from_slice(output.try_as_plain_ram()?.as_slice()?);
            }
            run_all(&self.around[1], &mut frame)
        };
        run().or(Err(Error::Tract))
    }
}

fn prepares_inputs(layer: &Layer) -> bool {
    [input::Input::NAME, one_hot::OneHot::NAME, history::History::NAME, recall::Recall::NAME]
        .contains(&layer.kind)
}

/// Values keep the integer runtime's scale: an activation lies within ±32,768.
#[derive(Default)]
struct Graph {
    graph: TypedModel,
    /// The part of the scratch that was written last, and the wire that holds it.
    latest: Option<(Range<usize>, OutletId)>,
}

impl Graph {
    fn build(model: &Model) -> TractResult<TractModel> {
        let mut this = Self::default();
        let (before, rest) =
            model.layers().split_at(model.layers().iter().take_while(|layer| prepares_inputs(layer)).count());
        let (network, after) = rest.split_at(rest.iter().take_while(|layer| !prepares_inputs(layer)).count());
        ensure!(after.iter().all(prepares_inputs), "not a chain");
        let inputs = 0..before.iter().map(|layer| layer.writes().end).max().context("no inputs")?;
        this.latest = Some((inputs.clone(), this.graph.add_source("inputs", f32::fact([inputs.len()]))?));
        let (mut heads, mut outputs) = (Vec::new(), Vec::new());
        for layer in network {
            let parameters = layer.parameters(model.parameters).context("parameters")?;
            let wire = match layer.kind {
                dense::Dense8::NAME => this.dense(Width::Int8, layer, parameters)?,
                dense::Dense16::NAME => this.dense(Width::Int16, layer, parameters)?,
                table::Table::NAME => this.table(layer, bytemuck::cast_slice(parameters))?,
                argmax::Argmax::NAME => this.argmax(layer)?,
                output::Output::NAME => this.output(layer, records(parameters).context("outputs")?)?,
                noise::Noise::NAME => continue,
                _ => bail!("no translation for {}", layer.kind()),
            };
            if matches!(layer.kind, argmax::Argmax::NAME | output::Output::NAME) {
                heads.push(layer.writes());
                outputs.push(wire);
            } else {
                this.latest = Some((layer.writes(), wire));
            }
        }
        this.graph.select_output_outlets(&outputs)?;
        Ok(TractModel {
            plan: this.graph.into_optimized()?.into_runnable()?,
            heads,
            around: [before.to_vec(), after.to_vec()],
            parameters: model.parameters.to_vec(),
            scratch: vec![Quad::default(); model.scratch_quads()],
            inputs,
        })
    }

    fn dense(&mut self, width: Width, layer: &Layer, parameters: &[u32]) -> TractResult<OutletId> {
        let (input, columns) = self.read(layer)?;
        let unit = f64::from(width.reach()) / f64::from(Width::Int8.reach());
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for row in Row::all(width, parameters, width.block_words(layer.inputs as usize / 4)) {
            let scaled = |weight| (f64::from(weight) * unit * row.scale.factor()) as f32;
            weights.extend((0..columns).filter_map(|column| row.weight(column)).map(scaled));
            // The bias holds half a step, to make up for a rounding down that does not happen here.
            biases.push((f64::from(row.bias) * row.scale.factor() - 0.5) as f32);
        }
        let weights = self.constant(Tensor::from_shape(&[biases.len(), columns], &weights)?)?;
        let mut wire = self.wire(EinSum::new("mk,k->m".parse()?, f32::datum_type()), &[weights, input])?;
        wire = self.with(math::add(), wire, &biases)?;
        wire = self.with(math::max(), wire, &[if layer.option == 0 { i16::MIN.into() } else { 0.0 }])?;
        self.with(math::min(), wire, &[i16::MAX.into()])
    }

    fn table(&mut self, layer: &Layer, ends: &[i16]) -> TractResult<OutletId> {
        let ends: Vec<f32> = ends.iter().map(|&end| end.into()).collect();
        let rises: Vec<f32> = ends.array_windows().map(|[start, end]| end - start).collect();
        let (mut position, _) = self.read(layer)?;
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

    fn argmax(&mut self, layer: &Layer) -> TractResult<OutletId> {
        let (logits, _) = self.read(layer)?;
        let index = self.wire(Reduce::new(tvec![0], Reducer::ArgMax(false)), &[logits])?;
        self.wire(cast::cast(f32::datum_type()), &[index])
    }

    fn output(&mut self, layer: &Layer, all: &[ActionScaling]) -> TractResult<OutletId> {
        let real = |value: &dyn Fn(&ActionScaling) -> f32| -> Vec<f32> {
            all.iter().map(|scaling| value(scaling) / (1u64 << scaling.fraction_bits) as f32).collect()
        };
        let (mut wire, _) = self.read(layer)?;
        wire = self.with(math::mul(), wire, &real(&|s| s.multiplier as f32 / (1u64 << s.shift) as f32))?;
        wire = self.with(math::add(), wire, &real(&|s| s.offset as f32))?;
        wire = self.with(math::max(), wire, &real(&|s| s.low as f32))?;
        self.with(math::min(), wire, &real(&|s| s.high as f32))
    }

    /// What the layer reads, and how many values that is without the padding.
    fn read(&mut self, layer: &Layer) -> TractResult<(OutletId, usize)> {
        let (written, wire) = self.latest.clone().context("nothing was written")?;
        let reads = layer.reads();
        ensure!(
            written.contains(&reads.start) && reads.end <= written.end.next_multiple_of(4),
            "not a chain"
        );
        let (start, end) = (reads.start - written.start, reads.end.min(written.end) - written.start);
        Ok((self.wire(Slice::new(0, start, end), &[wire])?, end - start))
    }

    fn with(&mut self, operation: impl TypedOp, wire: OutletId, constants: &[f32]) -> TractResult<OutletId> {
        let constants = self.constant(tensor1(constants))?;
        self.wire(operation, &[wire, constants])
    }

    fn constant(&mut self, tensor: Tensor) -> TractResult<OutletId> {
        self.graph.add_const(format!("constant {}", self.graph.nodes().len()), tensor)
    }

    fn wire(&mut self, operation: impl TypedOp, inputs: &[OutletId]) -> TractResult<OutletId> {
        Ok(self.graph.wire_node(format!("node {}", self.graph.nodes().len()), operation, inputs)?[0])
    }
}
