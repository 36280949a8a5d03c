//! Im2col: expresses every layer with weights as one or more matrices, each applied to patches of the layer's input.

use policy_runtime::internal::{Axis, ConvGeometry, Run};

use super::{Layer, Pooling, Shape};

/// The im2col patches that one matrix reads, in the order row, column, channel. A dense layer has one: its whole input.
#[derive(Clone, Copy)]
pub(crate) struct Patches {
    rows: Run,
    columns: Run,
    channels: usize,
    output_width: usize,
}

impl Patches {
    fn new(geometry: &ConvGeometry, [rows, columns]: [Run; 2]) -> Self {
        Self {
            rows,
            columns,
            channels: geometry.channels as usize,
            output_width: geometry.columns.output.into(),
        }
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

impl Layer {
    /// Returns the layer's matrices in the runtime's order. A transposed convolution has one for each phase of its
    /// stride. The layer must suit `input`.
    pub(crate) fn matrices(&self, input: Shape) -> Vec<Matrix> {
        let filters = match self {
            Self::Dense(dense) => {
                return vec![Matrix {
                    patches: Patches::whole(input.size()),
                    weights: dense.weights.clone(),
                }];
            }
            Self::Recurrent(recurrent) => {
                let weights = recurrent.state.weights.clone();
                return vec![Matrix { patches: Patches::whole(recurrent.units()), weights }];
            }
            Self::Convolution { filters, .. } => filters,
            _ => return Vec::new(),
        };
        let geometry = self.geometry(input).expect("the layer was validated");
        let is_transposed = self.is_transposed();
        // This maps a run's tap to a row or a column of the kernel.
        let place = |axis: Axis, run: Run, tap: usize| {
            let mirrored =
                (run.first + usize::from(axis.padding)) % run.step + (run.taps - 1 - tap) * run.step;
            Some(if is_transposed { mirrored } else { tap }).filter(|&place| place < axis.kernel.into())
        };
        let [height, width] = [geometry.rows.kernel, geometry.columns.kernel].map(usize::from);
        let count = filters.bias.len();
        let matrix = |runs @ [rows, columns]: [Run; 2]| {
            let patches = Patches::new(&geometry, runs);
            let weight = |index: usize| {
                let filter = index / patches.size();
                let tap = index % patches.size() / input.channels;
                let channel = index % input.channels;
                let plane =
                    if is_transposed { channel * count + filter } else { filter * input.channels + channel };
                let row = place(geometry.rows, rows, tap / columns.taps)?;
                let column = place(geometry.columns, columns, tap % columns.taps)?;
                Some(filters.weights[(plane * height + row) * width + column])
            };
            let weights = (0..count * patches.size()).map(|index| weight(index).unwrap_or(0.0));
            Matrix { patches, weights: weights.collect() }
        };
        let each_row = |rows| geometry.columns.runs(is_transposed).map(move |columns| [rows, columns]);
        geometry.rows.runs(is_transposed).flat_map(each_row).map(matrix).collect()
    }
}

impl Pooling {
    pub(crate) fn apply(self, geometry: &ConvGeometry, image: &[f64]) -> Vec<f64> {
        let patches = Patches::new(geometry, [geometry.rows.run(), geometry.columns.run()]);
        let outside = if self == Self::Max { f64::NEG_INFINITY } else { 0.0 };
        let mut patch = vec![0.0; patches.size()];
        let taps = (patches.size() / patches.channels) as f64;
        let mut pooled = vec![outside; patches.count() * patches.channels];
        for (position, results) in pooled.chunks_mut(patches.channels).enumerate() {
            patches.gather(image, position, outside, &mut patch);
            for pixel in patch.chunks(patches.channels) {
                let pairs = results.iter_mut().zip(pixel);
                match self {
                    Self::Max => pairs.for_each(|(result, value)| *result = result.max(*value)),
                    Self::Average => pairs.for_each(|(result, value)| *result += value / taps),
                }
            }
        }
        pooled
    }
}
