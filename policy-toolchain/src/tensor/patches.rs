//! Im2col: expresses every layer with weights as one or more matrices, each applied to patches of the layer's input.

use policy_runtime::internal::{Axis, ConvGeometry, Run};

/// The im2col patches that one matrix reads, in the order row, column, channel. A dense layer has one: its whole input.
#[derive(Clone, Copy)]
pub(crate) struct Patches {
    rows: Run,
    columns: Run,
    channels: usize,
    output_width: usize,
}

impl Patches {
    pub(crate) fn new(geometry: &ConvGeometry, [rows, columns]: [Run; 2]) -> Self {
        Self {
            rows,
            columns,
            channels: geometry.channels as usize,
            output_width: geometry.columns.output.into(),
        }
    }

    /// Returns the patches of a window that is not transposed.
    pub(crate) fn of(geometry: &ConvGeometry) -> Self {
        Self::new(geometry, [geometry.rows.run(), geometry.columns.run()])
    }

    pub(crate) fn whole(size: usize) -> Self {
        let run = Axis { input: 1, output: 1, kernel: 1, stride: 1, padding: 0 }.run();
        Self { rows: run, columns: run, channels: size, output_width: 1 }
    }

    pub(crate) fn count(&self) -> usize {
        self.rows.count * self.columns.count
    }

    /// Returns the number of values in one patch.
    pub(crate) fn size(&self) -> usize {
        self.rows.taps * self.columns.taps * self.channels
    }

    /// Returns the pixel that a patch's outputs make.
    pub(crate) fn target(&self, position: usize) -> usize {
        self.rows.target(position / self.columns.count) * self.output_width
            + self.columns.target(position % self.columns.count)
    }

    /// Copies the patch at this position out of the image. Padding gets the value `outside`.
    #[inline]
    pub(crate) fn gather<T: Copy>(&self, image: &[T], position: usize, outside: T, patch: &mut [T]) {
        let Self { rows, columns, channels, .. } = *self;
        let (lines, above) = rows.clip(position / columns.count);
        let (pixels, before) = columns.clip(position % columns.count);
        if (lines.len(), pixels.len()) != (rows.taps, columns.taps) {
            patch.fill(outside);
        }
        let length = pixels.len() * channels;
        for (tap, line) in (above..).zip(lines) {
            patch[(tap * columns.taps + before) * channels..][..length]
                .copy_from_slice(&image[(line * columns.input + pixels.start) * channels..][..length]);
        }
    }
}

/// A matrix with one row of weights for each output channel, and the patches that it multiplies.
pub(crate) struct Matrix {
    pub patches: Patches,
    pub weights: Vec<f32>,
}
