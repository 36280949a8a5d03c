//! Any function of one value, in place, by interpolating a table that spans all 16 bits.
//!
//! The layer's option is the number of bits that pick a segment.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::Layer;
use crate::kernels::interpolate;
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

const MOST_BITS: u32 = 12;

/// A function that moves by at most this many steps over the last sixteenth of its table has levelled off.
#[cfg(feature = "smooth-activations")]
const LEVEL_STEPS: u16 = 4;

/// Whether the function has levelled off at both ends of its table, as tanh does.
#[cfg(feature = "smooth-activations")]
pub(crate) fn is_level_at_both_ends(parameters: &[u32]) -> bool {
    let ends: &[i16] = bytemuck::must_cast_slice(parameters);
    // The last value only pads the table to a word.
    let last = ends.len().wrapping_sub(2);
    let stretch = last.div_ceil(16);
    [0, last - stretch].into_iter().all(|start| {
        let both = ends.get(start).zip(ends.get(start + stretch));
        both.is_some_and(|(first, second)| first.abs_diff(*second) <= LEVEL_STEPS)
    })
}

pub(crate) struct Table;

impl Kind for Table {
    const NAME: [u32; 2] = name("table");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), sizes.scratch)
            && layer.reads() == layer.writes()
            && (1..=MOST_BITS).contains(&layer.option)
            && parameters.len() == (1 << (layer.option - 1)) + 1
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        apply(layer, parameters, values_mut(frame.scratch))
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        let (kind, values) = (layer.kind(), layer.inputs as usize);
        work.add(Step::Unrolled(kind), usize::from(values >= 4));
        work.add(Step::TableQuad, values / 4);
        work.add(Step::Value(kind), values % 4);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.table(layer, bytemuck::cast_slice(parameters))?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[inline(never)]
fn apply(layer: &Layer, parameters: &[u32], scratch: &mut [i16]) -> Option<()> {
    interpolate(bytemuck::must_cast_slice(parameters), 16 - layer.option, scratch.get_mut(layer.reads())?)
}

#[cfg(feature = "tract")]
impl Graph {
    fn table(&mut self, layer: &Layer, ends: &[i16]) -> TractResult<OutletId> {
        let ends: Vec<f32> = ends.iter().map(|&end| end.into()).collect();
        let rises: Vec<f32> = ends.array_windows().map(|[start, end]| end - start).collect();
        let mut position = self.read(layer.reads())?;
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
}
