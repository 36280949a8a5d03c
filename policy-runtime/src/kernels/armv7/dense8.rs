//! Dense layers with 8-bit weights.
//!
//! A tile needs all 14 registers, so the loop is written by hand. r0 is the next parameter, r1 the
//! next input, lr the end of the input, and r4 to r7 are four rows' sums.

use core::arch::naked_asm;

use crate::fixed::Quad;
use crate::kernels::Operands;

/// The tiles in one turn of the loop.
const TURN_TILES: usize = if cfg!(dsp) { 8 } else { 4 };
/// The size of a tile's code.
const TILE_BYTES: usize = if cfg!(dsp) { 2 + 17 * 4 } else { 36 * 4 };

/// 16 products in 18 instructions, as SMLAD does two at once.
#[cfg(dsp)]
macro_rules! tile {
    () => {
        r"
        ldm.n r1!, {{r2, r3}}
        ldm r0!, {{r8-r11}}
        sxtb16 r12, r8
        sxtb16 r8, r8, ror #8
        smlad r4, r12, r2, r4
        smlad r4, r8, r3, r4
        sxtb16 r12, r9
        sxtb16 r9, r9, ror #8
        smlad r5, r12, r2, r5
        smlad r5, r9, r3, r5
        sxtb16 r12, r10
        sxtb16 r10, r10, ror #8
        smlad r6, r12, r2, r6
        smlad r6, r10, r3, r6
        sxtb16 r12, r11
        sxtb16 r11, r11, ror #8
        smlad r7, r12, r2, r7
        smlad r7, r11, r3, r7
        "
    };
}

/// 16 products in 36 instructions. Neighbouring loads pipeline, and the first weight's steps r0 past the tile.
#[cfg(not(dsp))]
macro_rules! tile {
    () => {
        r"
        .irp byte, 0, 2, 1, 3
        ldrsh r2, [r1], #2
        .if \byte == 0
        ldrsb r8, [r0], #16
        .else
        ldrsb r8, [r0, #\byte - 16]
        .endif
        ldrsb r9, [r0, #\byte - 12]
        ldrsb r10, [r0, #\byte - 8]
        ldrsb r11, [r0, #\byte - 4]
        mla r4, r8, r2, r4
        mla r5, r9, r2, r5
        mla r6, r10, r2, r6
        mla r7, r11, r2, r7
        .endr
        "
    };
}

#[inline(always)]
pub(in crate::kernels) fn dense8(operands: Operands) -> bool {
    let (input, output) = (operands.input.as_ptr_range(), operands.output.as_mut_ptr_range());
    let (blocks, relu) = (operands.blocks.as_ptr(), operands.relu.into());
    // SAFETY: `Operands` holds a whole block for each output quad, and neither end is empty. Words
    // and quads are aligned to four bytes.
    unsafe { dense8_blocks(blocks, input.start, input.end, output.start, relu, output.end) }
}

/// # Safety
///
/// The input and the output must be valid, aligned and not empty, and `blocks` must point to one
/// block for each output quad.
#[unsafe(naked)]
unsafe extern "aapcs" fn dense8_blocks(
    blocks: *const u32,
    input: *const Quad,
    input_end: *const Quad,
    output: *mut Quad,
    relu: u32,
    output_end: *mut Quad,
) -> bool {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r11, lr}}",
        "mov lr, r2",
        // The loop is entered part-way, so that it ends with the row.
        "subs r2, r1, r2",
        "ubfx r2, r2, #3, #{turn_bits}",
        "movs r4, #{tile_bytes}",
        "msr apsr_nzcvq, r4",
        "adr r12, 3f",
        "mla r12, r2, r4, r12",
        "ldrd r2, r8, [sp, #36]",
        // One load restores all five: the input, relu, the next output, its end, and the entry.
        "push {{r1, r2, r3, r8, r12}}",
        "ldm r0!, {{r4-r7}}",
        "mov pc, r12",
        ".balign 4",
        "3:",
        ".rept {turn_tiles}",
        tile!(),
        ".endr",
        "cmp r1, lr",
        "bne 3b",
        "ldm r0!, {{r8-r11}}",
        scale!(),
        "ldm sp, {{r1, r2, r3, r8, r12}}",
        store_and_repeat!(4, 8, 20, "beq 8f; ldm r0!, {{r4-r7}}; mov pc, r12; 8:"),
        turn_tiles = const TURN_TILES,
        turn_bits = const TURN_TILES.ilog2(),
        tile_bytes = const TILE_BYTES,
    );
}
