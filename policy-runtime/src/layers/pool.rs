//! The greatest value, or the mean, of each channel in each window of a picture. The parameters are the sweep.

use core::ops::Range;

use super::{Frame, Kind, Sizes, are_apart, name};
use crate::fixed::{Number, values_mut};
use crate::format::Layer;
use crate::sweep::{Axis, Sweep};

/// So that a window's sum fits 32 bits.
const MOST_TAPS: u32 = 1 << 15;

fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
    let Some((sweep, [])) = Sweep::split(parameters) else { return false };
    let meets_picture = |axis: &Axis| {
        let run = axis.run();
        !run.clip(0).0.is_empty() && !run.clip(run.count - 1).0.is_empty()
    };
    are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
        && layer.option == 0
        && sweep.reads(layer.inputs)
        && sweep.positions().checked_mul(sweep.channels) == Some(layer.outputs)
        && u32::from(sweep.rows.kernel) * u32::from(sweep.columns.kernel) <= MOST_TAPS
        && meets_picture(&sweep.rows)
        && meets_picture(&sweep.columns)
}

/// The part of a window that lies within the picture.
struct Window<'a> {
    /// From the first value of the first line.
    values: &'a [i16],
    lines: Range<usize>,
    /// From one line to the next.
    pitch: usize,
    pixels: usize,
}

/// Has `reduce` fill each pixel from its window.
#[inline(always)]
fn pool(
    layer: &Layer,
    sweep: &Sweep,
    scratch: &mut [i16],
    reduce: impl Fn(Window, &mut [i16]) -> Option<()>,
) -> Option<()> {
    let [input, mut output] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    let (rows, columns, channels) = (sweep.rows.run(), sweep.columns.run(), sweep.channels as usize);
    let pitch = columns.input * channels;
    for (lines, _) in (0..rows.count).map(|row| rows.clip(row)) {
        for (pixels, _) in (0..columns.count).map(|column| columns.clip(column)) {
            let values = input.get(pixels.start * channels..)?;
            let window = Window { values, lines: lines.clone(), pitch, pixels: pixels.len() };
            reduce(window, output.split_off_mut(..channels)?)?;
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
        greatest(layer, Sweep::split(parameters)?.0, values_mut(frame.scratch))
    }
}

#[inline(never)]
fn greatest(layer: &Layer, sweep: &Sweep, scratch: &mut [i16]) -> Option<()> {
    pool(layer, sweep, scratch, |Window { values, lines, pitch, pixels }, results| {
        results.fill(i16::MIN);
        for line in lines {
            let mut rest = values.get(line * pitch..)?;
            for _ in 0..pixels {
                for (value, result) in rest.split_off(..results.len())?.iter().zip(&mut *results) {
                    *result = *value.max(result);
                }
            }
        }
        Some(())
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
        average(layer, Sweep::split(parameters)?.0, values_mut(frame.scratch))
    }
}

#[inline(never)]
fn average(layer: &Layer, sweep: &Sweep, scratch: &mut [i16]) -> Option<()> {
    let taps = i32::from(sweep.rows.kernel) * i32::from(sweep.columns.kernel);
    pool(layer, sweep, scratch, |Window { values, lines, pitch, pixels }, results| {
        let channels = results.len();
        for (channel, result) in results.iter_mut().enumerate() {
            let mut sum = taps / 2;
            for line in lines.clone() {
                for pixel in 0..pixels {
                    sum += i32::from(*values.get(line * pitch + pixel * channels + channel)?);
                }
            }
            *result = sum.checked_div_euclid(taps)? as i16;
        }
        Some(())
    })
}
