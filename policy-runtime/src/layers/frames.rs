//! Moves the frames of a history, which are stored from the oldest.
//!
//! `copy_within` would link `memmove`, which takes more flash than the layers that use these.

use core::cell::Cell;

/// Each value, with the one a frame later.
#[inline(always)]
fn with_later(
    frames: &[Cell<i16>],
    width: usize,
) -> impl DoubleEndedIterator<Item = (&Cell<i16>, &Cell<i16>)> {
    let later = frames.get(width..).unwrap_or_default();
    frames.get(..later.len()).unwrap_or_default().iter().zip(later)
}

/// Moves each frame of `width` values to the place of the one before.
#[inline(always)]
pub(super) fn drop_oldest(frames: &[Cell<i16>], width: usize) {
    with_later(frames, width).for_each(|(earlier, later)| earlier.set(later.get()));
}

/// Makes every frame the last one.
#[inline(always)]
pub(super) fn repeat_newest(frames: &[Cell<i16>], width: usize) {
    with_later(frames, width).rev().for_each(|(earlier, later)| earlier.set(later.get()));
}
