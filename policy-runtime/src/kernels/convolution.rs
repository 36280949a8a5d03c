//! Convolutions: each window's inputs are gathered into a row, which a dense kernel then reads.

use core::ops::Range;

use super::windows::Lines;
use crate::fixed::{Quad, values, values_mut};
use crate::layers::Width;
use crate::sweep::Run;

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

/// Neighbouring windows that the picture's edges cut in the same way, or not at all.
struct Stretch {
    lines: Lines,
    /// Where the lines start in the input, for each window in turn.
    sources: Range<usize>,
    source_step: usize,
    /// Where they start in the patch.
    offset: usize,
    /// Where the first window's outputs go.
    target: usize,
    target_step: usize,
}

#[inline(never)]
pub(crate) fn convolve(
    pass: &Pass,
    input: &[i16],
    output: &mut [Quad],
    workspace: &mut [Quad],
) -> Option<()> {
    let &Pass { runs: [rows, columns], channels, filters, .. } = pass;
    let (patch, spare) = workspace.split_at_mut_checked((rows.taps * columns.taps * channels).div_ceil(4))?;
    let (spare, last_whole) = (spare.get_mut(..filters.div_ceil(4))?, columns.last_whole());
    let pitches = [columns.input * channels, columns.taps * channels];
    let source_step = columns.stride.min(columns.input) * channels;
    let mut column = 0;
    while column < columns.count {
        let (pixels, before) = columns.clip(column);
        let count = if pixels.len() == columns.taps { last_whole + 1 - column } else { 1 };
        for row in 0..rows.count {
            let (lines, above) = rows.clip(row);
            if (lines.len(), pixels.len()) != (rows.taps, columns.taps) {
                patch.fill(Quad::default());
            }
            let source = lines.start * pitches[0] + pixels.start * channels;
            let stretch = Stretch {
                lines: Lines::new(lines.len(), pixels.len() * channels, pitches),
                sources: source..source + count * source_step,
                source_step,
                offset: above * pitches[1] + before * channels,
                target: (rows.target(row) * pass.output_width + columns.target(column)) * filters,
                target_step: columns.step.min(pass.output_width) * filters,
            };
            match (pass.width, filters % 4) {
                (Width::Int8, 0) => in_place(pass, &stretch, input, patch, output)?,
                _ => through_spare(pass, &stretch, input, [patch, spare], values_mut(output))?,
            }
        }
        column += count;
    }
    Some(())
}

/// The usual case, in which a pixel's outputs are whole quads for the kernel to write.
#[inline(never)]
fn in_place(
    pass: &Pass,
    stretch: &Stretch,
    input: &[i16],
    patch: &mut [Quad],
    output: &mut [Quad],
) -> Option<()> {
    let (mut source, mut target) = (stretch.sources.start, stretch.target / 4);
    while source < stretch.sources.end {
        stretch.lines.copy(input, source, values_mut(patch), stretch.offset)?;
        super::dense8(pass.blocks, patch, output.get_mut(target..target + pass.filters / 4)?, pass.relu)?;
        (source, target) = (source + stretch.source_step, target + stretch.target_step / 4);
    }
    Some(())
}

#[inline(never)]
fn through_spare(
    pass: &Pass,
    stretch: &Stretch,
    input: &[i16],
    [patch, spare]: [&mut [Quad]; 2],
    output: &mut [i16],
) -> Option<()> {
    let (mut source, mut target, results) =
        (stretch.sources.start, stretch.target, Lines::new(1, pass.filters, [0; 2]));
    while source < stretch.sources.end {
        stretch.lines.copy(input, source, values_mut(patch), stretch.offset)?;
        match pass.width {
            Width::Int8 => super::dense8(pass.blocks, patch, spare, pass.relu)?,
            Width::Int16 => super::dense16(pass.blocks, patch, spare, pass.relu)?,
        }
        results.copy(values(spare), 0, output, target)?;
        (source, target) = (source + stretch.source_step, target + stretch.target_step);
    }
    Some(())
}
