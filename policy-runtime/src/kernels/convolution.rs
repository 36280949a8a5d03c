//! Convolutions: each window's inputs are gathered into a row, which a dense kernel then reads.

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

#[inline(never)]
pub(crate) fn convolve(
    pass: &Pass,
    input: &[i16],
    output: &mut [Quad],
    workspace: &mut [Quad],
) -> Option<()> {
    let &Pass { runs: [rows, columns], channels, filters, .. } = pass;
    let (patch, results) =
        workspace.split_at_mut_checked((rows.taps * columns.taps * channels).div_ceil(4))?;
    let results = results.get_mut(..filters.div_ceil(4))?;
    for row in 0..rows.count {
        let (lines, above) = rows.clip(row);
        for column in 0..columns.count {
            let (pixels, before) = columns.clip(column);
            if (lines.len(), pixels.len()) != (rows.taps, columns.taps) {
                patch.fill(Quad::default());
            }
            for (tap, line) in (above..).zip(lines.clone()) {
                let source = input.get((line * columns.input + pixels.start) * channels..)?;
                let target = values_mut(patch).get_mut((tap * columns.taps + before) * channels..)?;
                let length = pixels.len() * channels;
                target.get_mut(..length)?.copy_from_slice(source.get(..length)?);
            }
            match pass.width {
                Width::Int8 => super::dense8(pass.blocks, patch, results, pass.relu)?,
                Width::Int16 => super::dense16(pass.blocks, patch, results, pass.relu)?,
            }
            let start = (rows.target(row) * pass.output_width + columns.target(column)) * filters;
            let target = values_mut(output).get_mut(start..)?.get_mut(..filters)?;
            target.copy_from_slice(values(results).get(..filters)?);
        }
    }
    Some(())
}
