//! Convolutions: each window's inputs are gathered into a row, which a dense kernel then reads.

use super::windows::Lines;
use super::{Operands, multiply};
use crate::fixed::{Quad, values_mut};
use crate::geometry::Run;
use crate::parameters::Width;

/// The outputs of a convolution that share their weights.
pub(crate) struct Pass<'a> {
    pub width: Width,
    pub blocks: &'a [u32],
    /// The rows and the columns.
    pub runs: [Run; 2],
    pub channels: usize,
    pub filters: usize,
    pub output_width: usize,
    pub relu: bool,
}

/// Neighbouring windows of one row that the picture's edges cut in the same way, or not at all.
pub(crate) struct Stretch {
    /// The part of each window that lies within the picture.
    pub lines: Lines,
    /// There is at least one window.
    pub windows: usize,
    /// Whether the patch may hold values where these windows have padding.
    pub needs_clearing: bool,
    /// Whether the windows are in the first row.
    #[cfg(feature = "encode")]
    pub is_topmost: bool,
    /// Where the first window's lines start in the input.
    source: usize,
    /// Where they start in the patch.
    offset: usize,
    /// Where the first window's outputs go.
    target: usize,
}

impl Pass<'_> {
    /// The length of a window.
    pub(crate) fn patch_quads(&self) -> usize {
        let [rows, columns] = &self.runs;
        (rows.taps * columns.taps * self.channels).div_ceil(4)
    }

    /// Shows `visit` every window, from top to bottom within each group of columns.
    #[inline(always)]
    pub(crate) fn stretches(&self, mut visit: impl FnMut(&Stretch) -> Option<()>) -> Option<()> {
        let &Self { runs: [rows, columns], channels, filters, .. } = self;
        let (pitches, last_whole) =
            ([columns.input * channels, columns.taps * channels], columns.last_whole());
        let mut column = 0;
        while column < columns.count {
            let (pixels, before) = columns.clip(column);
            let is_whole = pixels.len() == columns.taps;
            let windows = if is_whole { last_whole + 1 - column } else { 1 };
            for row in 0..rows.count {
                let (lines, above) = rows.clip(row);
                visit(&Stretch {
                    lines: Lines { count: lines.len(), length: pixels.len() * channels, pitches },
                    windows,
                    // Later rows leave the padding at the sides as the first one did.
                    needs_clearing: lines.len() != rows.taps || (row == 0 && !is_whole),
                    #[cfg(feature = "encode")]
                    is_topmost: row == 0,
                    source: lines.start * pitches[0] + pixels.start * channels,
                    offset: above * pitches[1] + before * channels,
                    target: (rows.target(row) * self.output_width + columns.target(column)) * filters,
                })?;
            }
            column += windows;
        }
        Some(())
    }
}

/// What the windows of a pass have in common. There is a block for each quad of `spare`, as long as `patch` needs.
struct Sweeper<'a> {
    pass: &'a Pass<'a>,
    input: &'a [i16],
    output: &'a mut [Quad],
    patch: &'a mut [Quad],
    /// Takes a pixel's outputs, if they are not whole quads for the kernel to write in place.
    spare: &'a mut [Quad],
    /// From one window to the next, in the input and in the output.
    steps: [usize; 2],
    is_clamped: bool,
}

/// Returns whether a result was clamped.
#[inline(never)]
pub(crate) fn convolve(
    pass: &Pass,
    input: &[i16],
    output: &mut [Quad],
    workspace: &mut [Quad],
) -> Option<bool> {
    let (patch, spare) = workspace.split_at_mut_checked(pass.patch_quads())?;
    let (spare, columns) = (spare.get_mut(..pass.filters.div_ceil(4))?, &pass.runs[1]);
    Operands::new(pass.width, pass.blocks, patch, spare, pass.relu)?;
    let steps = [
        columns.stride.min(columns.input) * pass.channels,
        columns.step.min(pass.output_width) * pass.filters,
    ];
    let mut sweeper = Sweeper { pass, input, output, patch, spare, steps, is_clamped: false };
    pass.stretches(|stretch| sweeper.sweep(stretch))?;
    Some(sweeper.is_clamped)
}

/// Where the last of a stretch's windows ends, if the first takes `extent` values from `start`.
#[inline(always)]
fn end(stretch: &Stretch, start: usize, step: usize, extent: usize) -> Option<usize> {
    (stretch.windows - 1).checked_mul(step)?.checked_add(start)?.checked_add(extent)
}

impl Sweeper<'_> {
    /// Checks the bounds once for the whole stretch, as a small window takes few instructions.
    #[inline(never)]
    fn sweep(&mut self, stretch: &Stretch) -> Option<()> {
        let (&Pass { width, blocks, filters, relu, .. }, lines) = (self.pass, &stretch.lines);
        if stretch.needs_clearing {
            self.patch.fill(Quad::default());
        }
        let (patch, output) = (values_mut(self.patch), values_mut(self.output));
        let is_readable = lines.is_empty()
            || (end(stretch, stretch.source, self.steps[0], lines.extent(0)?)? <= self.input.len()
                && stretch.offset.checked_add(lines.extent(1)?)? <= patch.len());
        if !is_readable || end(stretch, stretch.target, self.steps[1], filters)? > output.len() {
            return None;
        }
        let (patch_quads, patch) = (patch.len() / 4, patch.as_mut_ptr());
        let (spare_quads, spare) = (self.spare.len(), self.spare.as_mut_ptr());
        let mut source = self.input.as_ptr().wrapping_add(stretch.source);
        let mut target = output.as_mut_ptr().wrapping_add(stretch.target);
        let is_in_place = filters.is_multiple_of(4);
        for _ in 0..stretch.windows {
            // SAFETY: the first window and the last lie within the four buffers, which are apart. A pixel starts
            // on a multiple of the filters, and so on a quad if it is written in place.
            unsafe {
                if !lines.is_empty() {
                    lines.copy(source, patch.add(stretch.offset));
                }
                let results = if is_in_place { target.cast() } else { spare };
                let input = core::slice::from_raw_parts(patch.cast(), patch_quads);
                let output = core::slice::from_raw_parts_mut(results, spare_quads);
                if multiply(width, Operands { blocks, input, output, relu }) {
                    core::hint::cold_path();
                    self.is_clamped = true;
                }
                if !is_in_place {
                    Lines { count: 1, length: filters, pitches: [0; 2] }.copy(spare.cast(), target);
                }
            }
            (source, target) = (source.wrapping_add(self.steps[0]), target.wrapping_add(self.steps[1]));
        }
        Some(())
    }
}
