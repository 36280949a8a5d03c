//! The kernel, the stride and the padding of a convolution or a pooling.

use anyhow::{Context, Result, anyhow, ensure};
use policy_runtime::internal::{Axis, ConvGeometry};

use super::Shape;

/// The part of an image that a convolution or a pooling reads at a time, and how it moves.
///
/// ```
/// // As `nn.Conv2d(.., kernel_size=3, stride=2, padding=1)` has it.
/// let window = policy_toolchain::Window::new(3, 2, 1);
/// assert_eq!(window.kernel, [3, 3]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The kernel's height and width.
    pub kernel: [usize; 2],
    /// The vertical and the horizontal stride.
    pub stride: [usize; 2],
    /// The rows of padding above and below the image, and then the columns to its left and its right.
    pub padding: [[usize; 2]; 2],
}

impl Window {
    /// Makes a square window, from the arguments that PyTorch's layers take.
    pub fn new(kernel: usize, stride: usize, padding: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], padding: [[padding; 2]; 2] }
    }

    pub(crate) fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// Returns the shape that this window makes of an input, with this many channels. An error's text continues a sentence
    /// that starts with the layer's name.
    pub(crate) fn output(
        &self,
        input: Shape,
        output_padding: Option<[usize; 2]>,
        channels: usize,
    ) -> Result<Shape> {
        let geometry =
            self.geometry(input, output_padding).map_err(|error| anyhow!("is not valid: {error}"))?;
        Ok(Shape { height: geometry.rows.output.into(), width: geometry.columns.output.into(), channels })
    }

    /// Returns the geometry of this window on an input. `output_padding` is given only for a transposed convolution.
    pub(crate) fn geometry(&self, input: Shape, output_padding: Option<[usize; 2]>) -> Result<ConvGeometry> {
        let axis = |side: usize, size: usize| -> Result<Axis> {
            let kernel = self.kernel[side];
            let stride = self.stride[side];
            let [before, after] = self.padding[side];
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
