//! Convolution geometry: how a window moves over an image whose values are in the order row, column, channel.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

/// Keeps every index within 32 bits.
const FURTHEST: u32 = 1 << 24;

/// The geometry along one axis, which is the rows or the columns.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// The size of the input image.
    pub input: u16,
    /// The size of the output image.
    pub output: u16,
    /// The size of the window.
    pub kernel: u16,
    /// How far the window moves.
    pub stride: u16,
    /// How far before the image the first window starts.
    pub padding: u16,
}

/// The geometry of a convolution or a pooling: the sizes of its input, its output and its window.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ConvGeometry {
    /// The vertical axis.
    pub rows: Axis,
    /// The horizontal axis.
    pub columns: Axis,
    /// The number of input channels.
    pub channels: u32,
}

/// Evenly spaced outputs along one axis that share their weights.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The size of the input image.
    pub input: usize,
    /// How many neighbouring inputs an output reads.
    pub taps: usize,
    /// The index of the first input that the first output reads. It may lie outside the image.
    pub origin: isize,
    /// The distance from one output's inputs to the next output's.
    pub stride: usize,
    /// How many outputs there are.
    pub count: usize,
    /// The index of the first output.
    pub first: usize,
    /// The distance from one output to the next.
    pub step: usize,
}

impl Axis {
    /// The one run of a convolution or a pooling.
    pub fn run(&self) -> Run {
        let [input, count, taps, stride] =
            [self.input.into(), self.output.into(), self.kernel.into(), self.stride.into()];
        Run { input, taps, origin: -(self.padding as isize), stride, count, first: 0, step: 1 }
    }

    /// A transposed convolution is a plain one for each phase of its stride, which multiplies no zeros.
    pub fn runs(self, is_transposed: bool) -> impl Iterator<Item = Run> + Clone {
        let phases = if is_transposed { self.stride.min(self.output) } else { 1 };
        (0..phases).map(move |phase| if is_transposed { self.phase(phase.into()) } else { self.run() })
    }

    fn phase(&self, first: usize) -> Run {
        let (step, shifted) = (usize::from(self.stride).max(1), first + usize::from(self.padding));
        // A phase that the window skips has one tap, with no weight.
        let taps = usize::from(self.kernel).saturating_sub(shifted % step).div_ceil(step).max(1);
        let origin = (shifted / step) as isize + 1 - taps as isize;
        let count = (usize::from(self.output) - first).div_ceil(step);
        Run { input: self.input.into(), taps, origin, stride: 1, count, first, step }
    }

    pub(crate) fn most_taps(&self, is_transposed: bool) -> u32 {
        u32::from(self.kernel).div_ceil(if is_transposed { u32::from(self.stride).max(1) } else { 1 })
    }

    fn is_valid(&self) -> bool {
        self.input.min(self.output).min(self.kernel).min(self.stride) > 0
            && u32::from(self.output) * u32::from(self.stride) <= FURTHEST
    }
}

impl Run {
    /// The inputs of an output that lie within the picture, and how many taps come before them.
    #[inline(always)]
    pub fn clip(&self, position: usize) -> (Range<usize>, usize) {
        let start = self.origin + (position * self.stride) as isize;
        let within = |index: isize| (index.max(0) as usize).min(self.input);
        (within(start)..within(start + self.taps as isize), ((-start).max(0) as usize).min(self.taps))
    }

    /// The last output whose inputs end within the picture, if any does.
    pub(crate) fn last_whole(&self) -> usize {
        let room = self.input as isize - self.origin - self.taps as isize;
        (room.max(0) as usize / self.stride.max(1)).min(self.count - 1)
    }

    /// Where an output goes.
    #[inline(always)]
    pub fn target(&self, position: usize) -> usize {
        self.first + position * self.step
    }
}

impl ConvGeometry {
    /// Splits a layer's parameters into the geometry at their start, and the rest.
    pub(crate) fn split(parameters: &[u32]) -> Option<(&Self, &[u32])> {
        let (words, rest) = parameters.split_first_chunk::<6>()?;
        Some((bytemuck::must_cast_ref(words), rest))
    }

    /// The number of pixels written.
    pub(crate) fn positions(&self) -> u32 {
        u32::from(self.rows.output) * u32::from(self.columns.output)
    }

    /// The values that a convolution works in: one window's inputs, and one pixel's outputs.
    pub fn workspace(&self, is_transposed: bool, filters: u32) -> Option<u32> {
        let taps = self.rows.most_taps(is_transposed) * self.columns.most_taps(is_transposed);
        let patch = taps.checked_mul(self.channels)?.checked_next_multiple_of(4)?;
        patch.checked_add(filters.checked_next_multiple_of(4)?)
    }

    /// Whether it is well formed, and reads this many values.
    pub(crate) fn reads(&self, inputs: u32) -> bool {
        let pixels = u32::from(self.rows.input) * u32::from(self.columns.input);
        self.rows.is_valid() && self.columns.is_valid() && pixels.checked_mul(self.channels) == Some(inputs)
    }
}
