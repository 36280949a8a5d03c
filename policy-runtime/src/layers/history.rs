//! Keeps the latest frames, from the oldest, and appends one more on each call.
//!
//! The layer's option is where in the scratch it notes that the episode has started. On the first call
//! every frame is the new one, and then the parameters, one in each word, replace the leading values.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, span};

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
}

#[inline(never)]
fn append(layer: &Layer, padding: &[u32], scratch: &mut [i16]) -> Option<()> {
    let spans = [layer.reads(), layer.writes(), span(layer.option, 1)];
    let [newest, frames, [started]] = scratch.get_disjoint_mut(spans).ok()? else { return None };
    let is_first = core::mem::replace(started, 1) == 0;
    for index in 0..frames.len() {
        let value = match (frames.get(index + newest.len()), padding.get(index)) {
            (_, Some(&padding)) if is_first => padding as i16,
            (Some(&later), _) if !is_first => later,
            _ => *newest.get(index.checked_rem(newest.len())?)?,
        };
        *frames.get_mut(index)? = value;
    }
    Some(())
}
