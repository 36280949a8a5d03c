//! Copies the part of a window that lies within a picture, or finds its greatest values.

#[cfg(all(thumb2, feature = "convolution"))]
use super::armv7;
use crate::fixed::{Quad, values, values_mut};

/// Some lines of values, evenly spaced in a picture and in a copy of them.
#[repr(C)]
pub(crate) struct Lines {
    // The kernel for Arm loads these four words in this order.
    pub count: usize,
    pub length: usize,
    /// From one line to the next, in the source and in the target.
    pub pitches: [usize; 2],
}

impl Lines {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0 || self.length == 0
    }

    /// From the first value to past the last, in the source or in the target. There must be a line.
    #[inline(always)]
    pub(super) fn extent(&self, side: usize) -> Option<usize> {
        (self.count - 1).checked_mul(*self.pitches.get(side)?)?.checked_add(self.length)
    }

    /// # Safety
    ///
    /// The lines must not be empty, each pointer must be valid for their extent, and the two must not overlap.
    #[inline(always)]
    pub(super) unsafe fn copy(&self, source: *const i16, target: *mut i16) {
        #[cfg(all(thumb2, feature = "convolution"))]
        use armv7::windows::copy;
        // SAFETY: the caller's promises are those that either function needs.
        unsafe { copy(source, target, self) }
    }
}

/// # Safety
///
/// There must be a line, and both pointers must be valid up to the end of the last.
#[cfg(not(all(thumb2, feature = "convolution")))]
#[inline(never)]
unsafe fn copy(mut source: *const i16, mut target: *mut i16, lines: &Lines) {
    for _ in 0..lines.count {
        // SAFETY: each access is within this line.
        unsafe {
            if cfg!(any(kernel = "armv6m", kernel = "rv32im")) {
                // Volatile stores keep this from becoming `memcpy`, whose set-up is longer than most lines.
                let (mut from, mut to, end) = (source, target, source.add(lines.length));
                let quads_end = source.add(lines.length & !3);
                while from != quads_end {
                    let [a, b, c, d] = from.cast::<[i16; 4]>().read();
                    to.write_volatile(a);
                    to.add(1).write_volatile(b);
                    to.add(2).write_volatile(c);
                    to.add(3).write_volatile(d);
                    (from, to) = (from.add(4), to.add(4));
                }
                while from != end {
                    to.write_volatile(from.read());
                    (from, to) = (from.add(1), to.add(1));
                }
            } else {
                target.copy_from_nonoverlapping(source, lines.length);
            }
        }
        source = source.wrapping_add(lines.pitches[0]);
        target = target.wrapping_add(lines.pitches[1]);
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
    #[cfg(all(dsp, feature = "convolution"))]
    if channels.is_multiple_of(4) {
        let (quads, pitch) = (channels / 4, pitch / 4);
        let (input, output) = (input.get(start / 4..)?, output.get_mut(target / 4..)?.get_mut(..quads)?);
        return armv7::windows::greatest(input, [lines, pitch, pixels], output);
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
