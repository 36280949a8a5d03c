//! Keeps the latest frames, from the oldest, and appends one more on each call.
//!
//! The layer's option is where in the scratch it notes that the episode has started. On the first call
//! every frame is the new one, and then the parameters, one in each word, replace the leading values.

use core::cell::Cell;

use super::frames::{drop_oldest, repeat_newest};
use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, span};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

pub(crate) struct History;

impl Kind for History {
    const NAME: [u32; 2] = name("history");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        let spans @ [frame, frames, started] = &[layer.reads(), layer.writes(), span(layer.option, 1)];
        spans.iter().all(|span| inside(span.clone(), sizes.scratch))
            && [(frame, frames), (frame, started), (frames, started)]
                .iter()
                .all(|(first, second)| first.end <= second.start || second.end <= first.start)
            && layer.outputs.checked_rem(layer.inputs) == Some(0)
            && parameters.len() <= layer.outputs as usize
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        append(layer, parameters, values_mut(frame.scratch))
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.inputs as usize);
        work.add(Step::Aged, (layer.outputs - layer.inputs) as usize);
        Some(())
    }
}

#[inline(never)]
fn append(layer: &Layer, padding: &[u32], scratch: &mut [i16]) -> Option<()> {
    let scratch = Cell::from_mut(scratch).as_slice_of_cells();
    let (newest, frames) = (scratch.get(layer.reads())?, scratch.get(layer.writes())?);
    let is_first = scratch.get(layer.option as usize)?.replace(1) == 0;
    let older = frames.len().checked_sub(newest.len())?;
    if !is_first {
        drop_oldest(frames, newest.len());
    }
    frames.get(older..)?.iter().zip(newest).for_each(|(kept, value)| kept.set(value.get()));
    if is_first {
        // The frames that the padding replaces are left out, so that the first call is no slower than the others.
        repeat_newest(frames.get(padding.len().min(older)..)?, newest.len());
        frames.iter().zip(padding).for_each(|(kept, &value)| kept.set(value as i16));
    }
    Some(())
}
