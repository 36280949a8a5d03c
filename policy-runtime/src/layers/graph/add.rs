//! Adds the values that it reads to those at its target.
//!
//! The two have steps of different sizes, so each channel has a factor for each, the target's first.

use crate::fixed::{Number, saturate_noting, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, are_apart, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// A factor counts steps of 2^-14.
pub const FACTOR_BITS: u32 = 14;

pub(crate) struct Add;

impl Kind for Add {
    const NAME: [u32; 2] = name("add");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
            && (layer.outputs, layer.option) == (layer.inputs, 0)
            && layer.inputs.checked_rem(layer.words) == Some(0)
            && parameters.iter().all(|factors| factors & 0x8000_8000 == 0)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = add(layer, records(parameters)?, values_mut(frame.scratch))?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Pixel(layer.kind()), (layer.outputs / layer.words) as usize);
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let factors: &[[i16; 2]] = records(parameters).context("factors")?;
        let mut terms = Vec::new();
        for (side, span) in [layer.writes(), layer.reads()].into_iter().enumerate() {
            let real = |pair: &[i16; 2]| f32::from(pair[side]) / (1 << FACTOR_BITS) as f32;
            let term = graph.read(span)?;
            terms.push(graph.with(math::mul(), term, &cycled(factors, layer.outputs, real))?);
        }
        let sums = graph.wire(math::add(), &terms)?;
        let wire = graph.clamp(sums, false)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// Returns whether a sum was clamped.
#[inline(never)]
fn add(layer: &Layer, factors: &[[i16; 2]], scratch: &mut [i16]) -> Option<bool> {
    let mut is_clamped = false;
    let [mut input, mut output] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    while !input.is_empty() {
        let pixel =
            output.split_off_mut(..factors.len())?.iter_mut().zip(input.split_off_mut(..factors.len())?);
        for ((kept, value), &[own, other]) in pixel.zip(factors) {
            let sum = i32::from(*kept) * i32::from(own) + i32::from(*value) * i32::from(other);
            *kept = saturate_noting((sum + (1 << (FACTOR_BITS - 1))) >> FACTOR_BITS, &mut is_clamped);
        }
    }
    Some(is_clamped)
}
