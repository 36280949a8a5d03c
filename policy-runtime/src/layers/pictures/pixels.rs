//! Reads an observation that is a picture, with one scaling for all of it, and keeps its latest frames.
//!
//! Each pixel holds the channels of every plane of every frame, from the oldest, as a convolution reads
//! them. If the layer's option is not zero, it is where in the scratch the layer notes that the episode has
//! started, and the first frame also stands for those before it.

use core::cell::Cell;

use bytemuck::{Pod, Zeroable};

use super::are_apart;
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records, span};
use crate::layers::frames::{drop_oldest, repeat_newest};
use crate::layers::{Frame, Kind, Sizes, inside, name};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// The shape of a picture, and how its values become activations. Zero stays zero, as padding is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PixelFormat {
    /// The values come in the order plane, row, column, channel.
    pub planes: u32,
    /// The number of rows.
    pub height: u32,
    /// The number of columns.
    pub width: u32,
    /// Of one plane.
    pub channels: u32,
    /// The least fixed-point value that does not saturate.
    pub low: i32,
    /// The greatest one.
    pub high: i32,
    /// A value is shifted left by this, and its upper half is the activation.
    pub left_shift: u16,
    /// The scale that the interface declares.
    pub fraction_bits: u16,
}

impl PixelFormat {
    /// The number of values.
    pub fn size(&self) -> Option<u32> {
        self.planes.checked_mul(self.height)?.checked_mul(self.width)?.checked_mul(self.channels)
    }

    /// What a fixed-point value within the range becomes.
    #[inline(always)]
    pub fn activation(&self, value: i32) -> i16 {
        (value.wrapping_shl(self.left_shift.into()) >> 16) as i16
    }

    #[inline(always)]
    fn scaled(&self, value: impl Number, saturated: &mut u32) -> i16 {
        let mut value = value.to_fixed(self.fraction_bits.into());
        if value.wrapping_sub(self.low) as u32 > self.high.wrapping_sub(self.low) as u32 {
            core::hint::cold_path();
            (value, *saturated) = (value.max(self.low).min(self.high), *saturated + 1);
        }
        self.activation(value)
    }

    fn is_valid(&self) -> bool {
        self.low <= self.high
            && self.left_shift < 32
            && self.low.unsigned_abs().max(self.high.unsigned_abs()) <= i32::MAX as u32 >> self.left_shift
            && self.fraction_bits < 32
    }
}

pub(crate) struct Pixels;

impl Kind for Pixels {
    const NAME: [u32; 2] = name("pixels");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), sizes.inputs)
            && inside(layer.writes(), sizes.scratch)
            && (layer.option == 0 || are_apart(&[layer.writes(), span(layer.option, 1)], sizes.scratch))
            && layer.outputs.checked_rem(layer.inputs) == Some(0)
            && matches!(records::<PixelFormat>(parameters), Some([format])
                if format.is_valid() && format.size() == Some(layer.inputs))
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        let (format, observed) = (records(parameters)?.first()?, frame.observation.get(layer.reads())?);
        frame.saturated =
            frame.saturated.wrapping_add(read(layer, format, observed, values_mut(frame.scratch))?);
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        work.pixels(layer, records(parameters)?.first()?);
        Some(())
    }
}

/// Returns how many values were out of range.
#[inline(never)]
fn read<N: Number>(
    layer: &Layer,
    format: &PixelFormat,
    mut observed: &[N],
    scratch: &mut [i16],
) -> Option<u32> {
    let is_first = layer.option != 0 && core::mem::replace(scratch.get_mut(layer.option as usize)?, 1) == 0;
    let picture = scratch.get_mut(layer.writes())?;
    let (pixels, channels) = ((format.height * format.width) as usize, format.channels as usize);
    let (depth, newest) = (picture.len().checked_div(pixels)?, format.planes as usize * channels);
    if depth == channels {
        return Some(scale_all(format, observed, picture));
    }
    if depth > newest && !is_first {
        for_each_pixel(picture, depth, |pixel| drop_oldest(pixel, newest));
    }
    let (mut saturated, mut place) = (0, depth - newest);
    while let Some(plane) = observed.split_off(..pixels * channels) {
        for channel in 0..channels {
            saturated += scale(format, plane.get(channel..)?, channels, picture.get_mut(place..)?, depth)?;
            place += 1;
        }
    }
    if depth > newest && is_first {
        for_each_pixel(picture, depth, |pixel| repeat_newest(pixel, newest));
    }
    Some(saturated)
}

/// One plane and no history need no weaving.
#[inline(never)]
fn scale_all<N: Number>(format: &PixelFormat, observed: &[N], activations: &mut [i16]) -> u32 {
    let (format, mut saturated) = (*format, 0);
    for (value, activation) in observed.iter().zip(activations) {
        *activation = format.scaled(*value, &mut saturated);
    }
    saturated
}

/// From every `source_step`th value to every `target_step`th.
#[inline(never)]
fn scale<N: Number>(
    format: &PixelFormat,
    observed: &[N],
    source_step: usize,
    activations: &mut [i16],
    target_step: usize,
) -> Option<u32> {
    let (format, mut saturated, mut source, mut target) = (*format, 0, 0, 0);
    while let Some(value) = observed.get(source) {
        *activations.get_mut(target)? = format.scaled(*value, &mut saturated);
        (source, target) = (source + source_step, target + target_step);
    }
    Some(saturated)
}

#[inline(never)]
fn for_each_pixel(mut picture: &mut [i16], depth: usize, change: impl Fn(&[Cell<i16>])) {
    while let Some(pixel) = picture.split_off_mut(..depth) {
        change(Cell::from_mut(pixel).as_slice_of_cells());
    }
}

#[cfg(feature = "encode")]
impl Work {
    fn pixels(&mut self, layer: &Layer, format: &PixelFormat) {
        let (kind, inputs, outputs) = (layer.kind(), layer.inputs as usize, layer.outputs as usize);
        self.divide(outputs / (format.height * format.width) as usize);
        if format.planes == 1 && inputs == outputs {
            self.add(Step::PlainPicture, 1);
            return self.add(Step::Value(kind), inputs);
        }
        self.add(Step::WovenChannel, (format.planes * format.channels) as usize);
        self.add(Step::WovenValue, inputs);
        self.add(Step::Aging, usize::from(outputs > inputs));
        self.add(
            Step::Pixel(kind),
            if outputs > inputs { (format.height * format.width) as usize } else { 0 },
        );
        self.add(Step::WovenAged, outputs - inputs);
    }
}
