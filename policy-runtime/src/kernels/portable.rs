//! Dense layers in plain Rust, for any core.

use super::Operands;
use crate::fixed::{Quad, Scale, saturate_noting};
use crate::parameters::BYTE_ORDER;
use crate::parameters::Width;

pub(super) fn name() -> &'static str {
    "portable"
}

#[inline(never)]
pub(super) fn dense8(operands: Operands) -> bool {
    for_each_block(Width::Int8, operands, |tiles, input| {
        let mut sums = [0; 4];
        for (tile, Quad(values)) in tiles.as_chunks::<4>().0.iter().zip(input) {
            for (sum, weights) in sums.iter_mut().zip(bytemuck::must_cast_ref::<_, [[i8; 4]; 4]>(tile)) {
                for (&value, byte) in values.iter().zip(BYTE_ORDER) {
                    *sum += i32::from(weights[byte]) * i32::from(value);
                }
            }
        }
        sums
    })
}

#[inline(never)]
pub(super) fn dense16(operands: Operands) -> bool {
    for_each_block(Width::Int16, operands, |tiles, input| {
        let mut sums = [0; 4];
        for (tile, Quad(values)) in tiles.as_chunks::<8>().0.iter().zip(input) {
            for (sum, weights) in sums.iter_mut().zip(bytemuck::must_cast_ref::<_, [[i16; 4]; 4]>(tile)) {
                for (&value, &weight) in values.iter().zip(weights) {
                    *sum += i64::from(i32::from(weight) * i32::from(value));
                }
            }
        }
        sums.map(|sum| (sum >> 8) as i32)
    })
}

/// Adds each block's biases to what `products` makes of its tiles, and scales the sums.
#[inline(always)]
pub(super) fn for_each_block(
    width: Width,
    operands: Operands,
    products: impl Fn(&[u32], &[Quad]) -> [i32; 4],
) -> bool {
    let floor = if operands.relu { 0 } else { i32::MIN };
    let mut is_clamped = false;
    let Operands { mut blocks, input, output, .. } = operands;
    for Quad(results) in output {
        let Some((biases, rest)) = blocks.split_first_chunk::<4>() else { break };
        let Some((tiles, rest)) = rest.split_at_checked(input.len() * width.tile_words()) else { break };
        let Some((scales, rest)) = rest.split_first_chunk::<4>() else { break };
        blocks = rest;
        let sums = products(tiles, input);
        for (row, result) in results.iter_mut().enumerate() {
            let scale: Scale = bytemuck::must_cast(scales[row]);
            *result =
                saturate_noting(scale.times(sums[row] + biases[row] as i32).max(floor), &mut is_clamped);
        }
    }
    is_clamped
}
