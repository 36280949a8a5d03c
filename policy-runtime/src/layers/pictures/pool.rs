//! The greatest value, or the mean, of each channel in each window of a picture. The parameters are the geometry.

use super::are_apart;
use crate::fixed::{Number, Quad, values, values_mut};
use crate::format::{Layer, span};
use crate::geometry::{Axis, ConvGeometry};
use crate::kernels::{self, Window};
use crate::layers::{Frame, Kind, Sizes, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Loop, Pooling, Step, Work};

/// So that a window's sum fits 32 bits.
const MOST_TAPS: u32 = 1 << 15;

fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
    let Some((geometry, [])) = ConvGeometry::split(parameters) else { return false };
    let meets_picture = |axis: &Axis| {
        let run = axis.run();
        !run.clip(0).0.is_empty() && !run.clip(run.count - 1).0.is_empty()
    };
    are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
        && (layer.source | layer.target).is_multiple_of(4)
        && layer.option == 0
        && geometry.reads(layer.inputs)
        && geometry.positions().checked_mul(geometry.channels) == Some(layer.outputs)
        && u32::from(geometry.rows.kernel) * u32::from(geometry.columns.kernel) <= MOST_TAPS
        && meets_picture(&geometry.rows)
        && meets_picture(&geometry.columns)
}

/// Shows `reduce` the input, each window, the output, and where that window's pixel starts in it.
#[inline(always)]
fn pool(
    layer: &Layer,
    geometry: &ConvGeometry,
    scratch: &mut [Quad],
    reduce: impl Fn(&[Quad], Window, &mut [Quad], usize) -> Option<()>,
) -> Option<()> {
    let spans =
        [span(layer.source / 4, layer.inputs.div_ceil(4)), span(layer.target / 4, layer.outputs.div_ceil(4))];
    let [input, output] = scratch.get_disjoint_mut(spans).ok()?;
    let (rows, columns, channels) = (geometry.rows.run(), geometry.columns.run(), geometry.channels as usize);
    let (pitch, mut target) = (columns.input * channels, 0);
    for (lines, _) in (0..rows.count).map(|row| rows.clip(row)) {
        for (pixels, _) in (0..columns.count).map(|column| columns.clip(column)) {
            let start = lines.start * pitch + pixels.start * channels;
            reduce(input, Window { start, lines: lines.len(), pitch, pixels: pixels.len() }, output, target)?;
            target += channels;
        }
    }
    Some(())
}

pub(crate) struct MaxPool;

impl Kind for MaxPool {
    const NAME: [u32; 2] = name("maxpool");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        check(layer, parameters, sizes)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        greatest(layer, ConvGeometry::split(parameters)?.0, frame.scratch)
    }

    #[cfg(feature = "encode")]
    fn count(_: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        let (geometry, _) = ConvGeometry::split(parameters)?;
        work.pooling(if geometry.channels % 4 == 0 { Pooling::MaxOfQuads } else { Pooling::Max }, geometry);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.pool(layer, parameters)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[inline(never)]
fn greatest(layer: &Layer, geometry: &ConvGeometry, scratch: &mut [Quad]) -> Option<()> {
    pool(layer, geometry, scratch, |input, window, output, target| {
        kernels::greatest(input, window, geometry.channels as usize, output, target)
    })
}

/// What lies outside the picture counts as zero.
pub(crate) struct AveragePool;

impl Kind for AveragePool {
    const NAME: [u32; 2] = name("avgpool");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        check(layer, parameters, sizes)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        average(layer, ConvGeometry::split(parameters)?.0, frame.scratch)
    }

    #[cfg(feature = "encode")]
    fn count(_: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        work.pooling(Pooling::Average, ConvGeometry::split(parameters)?.0);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.pool(layer, parameters)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[inline(never)]
fn average(layer: &Layer, geometry: &ConvGeometry, scratch: &mut [Quad]) -> Option<()> {
    let (taps, channels) =
        (u32::from(geometry.rows.kernel) * u32::from(geometry.columns.kernel), geometry.channels as usize);
    let reciprocal = u32::MAX.checked_div(taps)?;
    pool(layer, geometry, scratch, |input, Window { start, lines, pitch, pixels }, output, target| {
        for channel in 0..channels {
            // The offset keeps the sum from being negative.
            let mut sum = taps / 2 + (taps << 15);
            for line in 0..lines {
                for pixel in 0..pixels {
                    let value = *values(input).get(start + line * pitch + pixel * channels + channel)?;
                    sum = sum.wrapping_add_signed(value.into());
                }
            }
            *values_mut(output).get_mut(target + channel)? =
                (divide(sum, taps, reciprocal) as i32 - (1 << 15)) as i16;
        }
        Some(())
    })
}

/// Rounds down. A core with no divider takes longer over a division, and for a time that depends on the values.
#[inline(always)]
fn divide(dividend: u32, divisor: u32, reciprocal: u32) -> u32 {
    // This is the quotient or one less, as the reciprocal is short of 2^32 / divisor by at most one.
    let estimate = ((u64::from(dividend) * u64::from(reciprocal)) >> 32) as u32;
    estimate + u32::from(dividend - estimate * divisor >= divisor)
}

#[cfg(feature = "encode")]
impl Work {
    fn pooling(&mut self, pooling: Pooling, geometry: &ConvGeometry) {
        let [rows, columns] = [geometry.rows.run(), geometry.columns.run()];
        let [lines, pixels] =
            [rows, columns].map(|run| (0..run.count).map(|at| run.clip(at).0.len()).sum::<usize>());
        let (windows, channels) = (rows.count * columns.count, geometry.channels as usize);
        for (turn, times) in [
            (Loop::Row, rows.count),
            (Loop::Window, windows),
            (Loop::Line, lines * columns.count),
            (Loop::Tap, lines * pixels),
            (Loop::Channel, windows * channels),
            (Loop::ChannelLine, lines * columns.count * channels),
            (Loop::ChannelTap, lines * pixels * channels),
        ] {
            self.add(Step::Pooled(pooling, turn), times);
        }
    }
}

#[cfg(feature = "tract")]
impl Graph {
    fn pool(&mut self, layer: &Layer, parameters: &[u32]) -> TractResult<OutletId> {
        let (geometry, _) = ConvGeometry::split(parameters).context("geometry")?;
        let runs @ [rows, columns] = [geometry.rows.run(), geometry.columns.run()];
        let (outside, reducer, divisor) = match layer.kind {
            MaxPool::NAME => (i16::MIN.into(), Reducer::Max, 1),
            _ => (0.0, Reducer::Sum, rows.taps * columns.taps),
        };
        let windows = self.windows(layer, geometry, runs, outside)?;
        let reduced = self.wire(Reduce::new(tvec![1], reducer), &[windows])?;
        let flat = self.reshape(reduced, &[layer.outputs as usize])?;
        self.with(math::div(), flat, &[divisor as f32])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_gives_the_exact_quotient_for_every_window() {
        for taps in 1..=MOST_TAPS {
            let multiples = [0, 1, 32_768, 65_535].map(|quotient| quotient * taps);
            for sum in multiples.into_iter().flat_map(|sum| [sum.saturating_sub(1), sum, sum + taps / 2]) {
                assert_eq!(divide(sum, taps, u32::MAX / taps), sum / taps, "{sum} / {taps}");
            }
        }
    }
}
