//! The inner loops of the layers. Every kernel gives the portable one's bits.
//!
//! A dense kernel returns whether it clamped a result to 16 bits. What a ReLU cuts off does not count.

#[cfg(thumb2)]
mod armv7;
#[cfg(any(feature = "convolution", feature = "encode"))]
pub(crate) mod convolution;
#[cfg_attr(not(any(kernel = "portable", kernel = "avx2")), allow(dead_code))]
mod portable;
#[cfg(any(feature = "smooth-activations", feature = "encode"))]
mod table;
#[cfg(not(any(kernel = "portable", kernel = "armv7m", kernel = "armv7em")))]
#[cfg_attr(kernel = "armv6m", path = "armv6m.rs")]
#[cfg_attr(kernel = "helium", path = "helium.rs")]
#[cfg_attr(kernel = "rv32im", path = "rv32im.rs")]
#[cfg_attr(kernel = "avx2", path = "avx2.rs")]
mod tuned;
#[cfg(any(feature = "convolution", feature = "encode"))]
mod windows;

#[cfg(any(kernel = "armv7m", kernel = "armv7em"))]
use armv7 as tuned;
#[cfg(dsp)]
pub(crate) use armv7::scaling::{scale_actions, scale_inputs};
#[cfg(kernel = "portable")]
use portable as tuned;
#[cfg(any(feature = "smooth-activations", feature = "encode"))]
pub use table::interpolate;
#[cfg(any(feature = "convolution", feature = "encode"))]
pub(crate) use windows::{Window, greatest};

use crate::fixed::Quad;
use crate::parameters::Width;

/// The name of the kernel that runs dense layers here.
pub fn kernel_name() -> &'static str {
    tuned::name()
}

/// A dense layer's buffers. Neither end is empty, and there is one whole block for each output quad.
/// The loader has checked the blocks, so no sum overflows.
struct Operands<'a> {
    blocks: &'a [u32],
    input: &'a [Quad],
    output: &'a mut [Quad],
    relu: bool,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    fn new(
        width: Width,
        blocks: &'a [u32],
        input: &'a [Quad],
        output: &'a mut [Quad],
        relu: bool,
    ) -> Option<Self> {
        let words = width.block_words(input.len()).checked_mul(output.len());
        let whole = !input.is_empty() && !output.is_empty() && words == Some(blocks.len());
        whole.then_some(Self { blocks, input, output, relu })
    }

    /// The least result.
    #[cfg(any(kernel = "armv6m", kernel = "rv32im"))]
    fn floor(&self) -> i16 {
        if self.relu { 0 } else { i16::MIN }
    }
}

#[inline(always)]
pub(crate) fn dense(
    width: Width,
    blocks: &[u32],
    input: &[Quad],
    output: &mut [Quad],
    relu: bool,
) -> Option<bool> {
    Operands::new(width, blocks, input, output, relu).map(|operands| multiply(width, operands))
}

/// `operands` must have been made for this width.
#[inline(always)]
fn multiply(width: Width, operands: Operands) -> bool {
    // A build without the feature loads no 16-bit layer, and so links no kernel for one.
    if cfg!(feature = "int16-weights") && width == Width::Int16 {
        tuned::dense16(operands)
    } else {
        tuned::dense8(operands)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_tuned_kernel_gives_the_portable_bits() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for (inputs, outputs, relu) in (0..9 * 5 * 2).map(|case| (1 + case % 9, 1 + case / 9 % 5, case >= 45))
        {
            let input = [(); 9].map(|()| Quad(rng.random()));
            let mut blocks = [0; 5 * Width::Int8.block_words(9)];
            let blocks = &mut blocks[..outputs * Width::Int8.block_words(inputs)];
            for block in blocks.chunks_mut(Width::Int8.block_words(inputs)) {
                block.fill_with(|| rng.random());
                block[..4].fill_with(|| rng.random_range(-1i32 << 24..1 << 24) as u32);
                block[4 + 4 * inputs..]
                    .fill_with(|| rng.random_range(0..1 << 15) << 16 | rng.random_range(6..12));
            }
            let kernels: [fn(Operands) -> bool; 2] = [tuned::dense8, portable::dense8];
            let [found, expected] = kernels.map(|kernel| {
                let mut output = [Quad([7; 4]); 6];
                let is_clamped = kernel(
                    Operands::new(Width::Int8, blocks, &input[..inputs], &mut output[..outputs], relu)
                        .unwrap(),
                );
                (output, is_clamped)
            });
            assert_eq!(found, expected);
        }
    }
}
