use anyhow::{Context, Result, ensure};
use policy_runtime::internal::{Axis, ConvGeometry};

use super::Shape;

/// The part of an image that a convolution or a pooling reads at a time, and how it moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Its height and its width.
    pub kernel: [usize; 2],
    /// How far it moves down, and how far across.
    pub stride: [usize; 2],
    /// The rows above and below the image, and then the columns to its left and its right.
    pub padding: [[usize; 2]; 2],
}

impl Window {
    /// A square, with the arguments that PyTorch's layers take.
    pub fn new(kernel: usize, stride: usize, padding: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], padding: [[padding; 2]; 2] }
    }

    pub(crate) fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// `output_padding` is given for a transposed convolution.
    pub(crate) fn geometry(&self, input: Shape, output_padding: Option<[usize; 2]>) -> Result<ConvGeometry> {
        let axis = |side: usize, size: usize| -> Result<Axis> {
            let (kernel, stride, [before, after]) =
                (self.kernel[side], self.stride[side], self.padding[side]);
            let extra = output_padding.map_or(0, |padding| padding[side]);
            ensure!(kernel.min(stride) > 0, "its window has no size, or does not move");
            ensure!(
                [size, kernel, stride, before, after, extra].iter().all(|&size| size <= u16::MAX.into()),
                "a picture or a window may be at most 65,535 wide"
            );
            let output = match output_padding {
                None => (before + size + after).checked_sub(kernel).map(|room| room / stride + 1),
                Some(_) => ((size - 1) * stride + kernel + extra).checked_sub(before + after),
            };
            let output = output.and_then(|output| u16::try_from(output).ok()).filter(|&output| output > 0);
            let [height, width] = self.kernel;
            let output = output
                .with_context(|| format!("its {height}x{width} window does not fit a picture of {input}"))?;
            let [input, kernel, stride, padding] = [size, kernel, stride, before].map(|size| size as u16);
            Ok(Axis { input, output, kernel, stride, padding })
        };
        Ok(ConvGeometry {
            rows: axis(0, input.height)?,
            columns: axis(1, input.width)?,
            channels: input.channels as u32,
        })
    }
}
