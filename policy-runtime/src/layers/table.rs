//! Any function of one value, in place, by interpolating a table that spans all 16 bits.
//!
//! The layer's option is the number of bits that pick a segment.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::Layer;
use crate::kernels::interpolate;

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
}

#[inline(never)]
fn apply(layer: &Layer, parameters: &[u32], scratch: &mut [i16]) -> Option<()> {
    interpolate(bytemuck::must_cast_slice(parameters), 16 - layer.option, scratch.get_mut(layer.reads())?)
}
