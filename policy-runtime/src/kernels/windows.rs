//! Copies the part of a window that lies within a picture, or finds its greatest values.

#[cfg(any(kernel = "armv7m", kernel = "armv7em"))]
use super::armv7_windows;
use crate::fixed::{Quad, values, values_mut};

/// Some lines of values, evenly spaced in a picture and in a copy of them.
#[repr(C)]
pub(super) struct Lines {
    // The kernel for Arm loads these four words in this order.
    count: usize,
    length: usize,
    /// From one line to the next, in the source and in the target.
    pitches: [usize; 2],
    /// From the first value to past the last, in each. Zero if there are none.
    extents: [usize; 2],
}

impl Lines {
    #[inline(always)]
    pub(super) fn new(count: usize, length: usize, pitches: [usize; 2]) -> Self {
        let extent = |pitch: usize| match count.checked_sub(1) {
            Some(gaps) if length > 0 => gaps.saturating_mul(pitch).saturating_add(length),
            _ => 0,
        };
        Self { count, length, pitches, extents: [extent(pitches[0]), extent(pitches[1])] }
    }

    /// The lines start at `from` and at `to`.
    #[inline(always)]
    pub(super) fn copy(&self, source: &[i16], from: usize, target: &mut [i16], to: usize) -> Option<()> {
        if self.extents[0] == 0 {
            return Some(());
        }
        let source = source.get(from..)?.get(..self.extents[0])?;
        let target = target.get_mut(to..)?.get_mut(..self.extents[1])?;
        // SAFETY: there is a line, it is not empty, and each slice reaches to the end of the last one.
        #[cfg(any(kernel = "armv7m", kernel = "armv7em"))]
        unsafe {
            armv7_windows::copy(source.as_ptr(), target.as_mut_ptr(), self);
        }
        #[cfg(not(any(kernel = "armv7m", kernel = "armv7em")))]
        for line in 0..self.count {
            let values = source.get(line * self.pitches[0]..)?.get(..self.length)?;
            target.get_mut(line * self.pitches[1]..)?.get_mut(..self.length)?.copy_from_slice(values);
        }
        Some(())
    }
}

/// The part of a window that lies within the picture. It is not empty.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// Of its first value.
    pub start: usize,
    pub lines: usize,
    /// From one line to the next.
    pub pitch: usize,
    pub pixels: usize,
}

/// Writes the greatest value of each of `channels` channels to `output`, from `target` on.
#[inline(always)]
pub(crate) fn greatest(
    input: &[Quad],
    window: Window,
    channels: usize,
    output: &mut [Quad],
    target: usize,
) -> Option<()> {
    let Window { start, lines, pitch, pixels } = window;
    #[cfg(kernel = "armv7em")]
    if channels.is_multiple_of(4) {
        let (quads, pitch) = (channels / 4, pitch / 4);
        let (input, output) = (input.get(start / 4..)?, output.get_mut(target / 4..)?.get_mut(..quads)?);
        return armv7_windows::greatest(input, [lines, pitch, pixels], output);
    }
    let results = values_mut(output).get_mut(target..)?.get_mut(..channels)?;
    results.fill(i16::MIN);
    for line in 0..lines {
        let mut rest = values(input).get(start + line * pitch..)?;
        for _ in 0..pixels {
            for (value, result) in rest.split_off(..channels)?.iter().zip(&mut *results) {
                *result = *value.max(result);
            }
        }
    }
    Some(())
}
