//! A matrix of weights, with a bias and a scale for each row, and an optional ReLU.
//!
//! Rows are stored in blocks of four: their biases, a tile of weights for every four inputs, and
//! their scales. A kernel therefore reads the parameters once, from first to last.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, Quad, Scale};
use crate::format::Layer;
use crate::kernels;
#[cfg(feature = "tract")]
use crate::parameters::BYTE_ORDER;
use crate::parameters::Width;
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::Work;

/// One row of a stored layer.
pub(crate) struct Row<'a> {
    pub bias: i32,
    pub scale: Scale,
    width: Width,
    tiles: &'a [u32],
    index: usize,
}

impl<'a> Row<'a> {
    /// Every row of a layer whose blocks are `block_words` long.
    pub(crate) fn all(width: Width, mut blocks: &'a [u32], block_words: usize) -> impl Iterator<Item = Self> {
        let mut index = 0;
        core::iter::from_fn(move || {
            let (biases, rest) = blocks.get(..block_words)?.split_first_chunk::<4>()?;
            let (tiles, scales) = rest.split_last_chunk::<4>()?;
            let (bias, scale) = (biases[index % 4] as i32, bytemuck::must_cast(scales[index % 4]));
            let row = Self { bias, scale, width, tiles, index: index % 4 };
            index += 1;
            if index % 4 == 0 {
                blocks = blocks.get(block_words..)?;
            }
            Some(row)
        })
    }

    /// The weight of one input, and nothing past the last.
    #[cfg(feature = "tract")]
    pub(crate) fn weight(&self, column: usize) -> Option<i16> {
        let place = if self.width == Width::Int8 { BYTE_ORDER[column % 4] } else { column % 4 };
        self.stored(column - column % 4 + place)
    }

    /// A weight by its place among those of the row, in the order in which they are stored.
    fn stored(&self, place: usize) -> Option<i16> {
        let index = 4 * (place - place % 4 + self.index) + place % 4;
        match self.width {
            Width::Int8 => {
                bytemuck::must_cast_slice::<_, i8>(self.tiles).get(index).map(|&weight| weight.into())
            }
            Width::Int16 => bytemuck::must_cast_slice(self.tiles).get(index).copied(),
        }
    }

    /// Whether the sum fits 32 bits for every input.
    pub(super) fn is_valid(&self) -> bool {
        let mut bound = self.bias.unsigned_abs();
        for weight in (0..usize::MAX).map_while(|place| self.stored(place)) {
            bound = bound.saturating_add(u32::from(weight.unsigned_abs()) * self.width.reach());
        }
        bound <= i32::MAX as u32 && self.scale.is_valid()
    }
}

fn check(width: Width, layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
    let (reads, writes) = (layer.reads(), layer.writes());
    let apart = reads.end <= writes.start || writes.end <= reads.start;
    if !(apart && inside(reads, sizes.scratch) && inside(writes, sizes.scratch)) {
        return false;
    }
    let block_words = width.block_words(layer.inputs as usize / 4);
    (layer.source | layer.inputs | layer.target | layer.outputs).is_multiple_of(4)
        && layer.option <= 1
        && block_words.checked_mul(layer.outputs as usize / 4) == Some(parameters.len())
        && Row::all(width, parameters, block_words).all(|row| row.is_valid())
}

/// Returns whether a result was clamped. It splits the scratch by hand, as `get_disjoint_mut` takes several times the instructions.
#[inline(always)]
fn multiply(width: Width, layer: &Layer, parameters: &[u32], scratch: &mut [Quad]) -> Option<bool> {
    let [source, inputs, target, outputs] = [
        layer.source as usize / 4,
        layer.inputs as usize / 4,
        layer.target as usize / 4,
        layer.outputs as usize / 4,
    ];
    let (input, output) = if source < target {
        let (lower, upper) = scratch.split_at_mut_checked(target)?;
        (lower.get(source..)?, upper)
    } else {
        let (lower, upper) = scratch.split_at_mut_checked(source)?;
        (&*upper, lower.get_mut(target..)?)
    };
    kernels::dense(width, parameters, input.get(..inputs)?, output.get_mut(..outputs)?, layer.option != 0)
}

pub(crate) struct Dense8;

impl Kind for Dense8 {
    const NAME: [u32; 2] = name("dense8");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        check(Width::Int8, layer, parameters, sizes)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = multiply(Width::Int8, layer, parameters, frame.scratch)?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.dense(
            Width::Int8,
            [layer.inputs, layer.outputs].map(|count| count as usize / 4),
            layer.option != 0,
            1,
        );
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.dense(Width::Int8, layer, parameters)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[cfg_attr(not(feature = "int16-weights"), allow(dead_code))]
pub(crate) struct Dense16;

impl Kind for Dense16 {
    const NAME: [u32; 2] = name("dense16");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        check(Width::Int16, layer, parameters, sizes)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = multiply(Width::Int16, layer, parameters, frame.scratch)?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.dense(
            Width::Int16,
            [layer.inputs, layer.outputs].map(|count| count as usize / 4),
            layer.option != 0,
            1,
        );
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.dense(Width::Int16, layer, parameters)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[cfg(feature = "tract")]
impl Graph {
    fn dense(&mut self, width: Width, layer: &Layer, parameters: &[u32]) -> TractResult<OutletId> {
        let (input, columns) = (self.read(layer.reads())?, layer.inputs as usize);
        let rows = Row::all(width, parameters, width.block_words(layer.inputs as usize / 4));
        let (weights, biases) = self.matrix(width, rows, columns)?;
        let products = self.wire(EinSum::new("mk,k->m".parse()?, f32::datum_type()), &[weights, input])?;
        let sums = self.with(math::add(), products, &biases)?;
        self.clamp(sums, layer.option != 0)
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
}
