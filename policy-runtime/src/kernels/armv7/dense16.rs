//! Dense layers with 16-bit weights.
//!
//! A sum has 40 bits, so four rows take the eight registers from r6 to lr. r0 and r1 point into the parameters and
//! the input, which leaves r2 to r5 to load into. A run of loads takes one cycle more than it has words, so a tile
//! is arranged in as few runs as those four allow.

use core::arch::naked_asm;

use crate::fixed::Quad;
use crate::kernels::Operands;

/// The tiles in one turn of the loop, which come in pairs.
const TURN_TILES: usize = if cfg!(dsp) { 8 } else { 2 };
/// The size of a tile's code.
const TILE_BYTES: usize = if cfg!(dsp) { 10 * 2 + 8 * 4 } else { 36 * 4 };

/// Two neighbouring columns of a tile in three runs of loads. A column is `$size` bytes of each row.
#[rustfmt::skip]
macro_rules! columns {
    ($load:literal, $multiply:literal, $size:literal, $input:literal, $weights:literal) => {
        concat!(
            $load, " r2, [r1, #", $input, "]\n",
            $load, " r3, [r0, #", $weights, "]\n",
            $load, " r4, [r0, #", $weights, " + 8]\n",
            $load, " r5, [r0, #", $weights, " + 16]\n",
            $multiply, " r6, r7, r2, r3\n",
            $multiply, " r8, r9, r2, r4\n",
            $multiply, " r10, r11, r2, r5\n",
            $load, " r3, [r1, #", $input, " + ", $size, "]\n",
            $load, " r4, [r0, #", $weights, " + 24]\n",
            $load, " r5, [r0, #", $weights, " + 24 + ", $size, "]\n",
            $multiply, " r12, lr, r2, r4\n",
            $multiply, " r12, lr, r3, r5\n",
            $load, " r2, [r0, #", $weights, " + ", $size, "]\n",
            $load, " r4, [r0, #", $weights, " + 8 + ", $size, "]\n",
            $load, " r5, [r0, #", $weights, " + 16 + ", $size, "]\n",
            $multiply, " r6, r7, r3, r2\n",
            $multiply, " r8, r9, r3, r4\n",
            $multiply, " r10, r11, r3, r5\n",
        )
    };
}

/// SMLALD does two products at once. The first tile of a pair takes 18 instructions and 21 cycles. The second goes
/// row by row, in 15 instructions and 22 cycles, and its last load steps r0 at no cost. r0 is 8 bytes short of the pair.
#[cfg(dsp)]
macro_rules! turn {
    () => {
        concat!(
            ".irp pair, 0, 1, 2, 3\n",
            columns!("ldr.n", "smlald", 4, r"16 * \pair", 8),
            r"
            ldr.n r2, [r1, #16 * \pair + 8]; ldr.n r3, [r1, #16 * \pair + 12]
            ldr.n r4, [r0, #40]; ldr.n r5, [r0, #44]
            smlald r6, r7, r2, r4; smlald r6, r7, r3, r5
            ldrd r4, r5, [r0, #48]
            smlald r8, r9, r2, r4; smlald r8, r9, r3, r5
            ldrd r4, r5, [r0, #56]
            smlald r10, r11, r2, r4; smlald r10, r11, r3, r5
            ldrd r4, r5, [r0, #64]!
            smlald r12, lr, r2, r4; smlald r12, lr, r3, r5
            .endr
            "
        )
    };
}

#[cfg(not(dsp))]
macro_rules! turn {
    () => {
        concat!(
            ".irp tile, 0, 1\n",
            columns!("ldrsh.w", "smlal", 2, r"8 * \tile", r"32 * \tile + 8"),
            columns!("ldrsh.w", "smlal", 2, r"8 * \tile + 4", r"32 * \tile + 12"),
            ".endr\n",
            "adds r0, #64\n",
        )
    };
}

/// Starts each sum at 256 times the bias in its upper register. r5 is 256.
#[cfg(dsp)]
macro_rules! widen_biases {
    () => {
        "smull r6, r7, r7, r5; smull r8, r9, r9, r5; smull r10, r11, r11, r5; smull r12, lr, lr, r5"
    };
}

/// A long multiply takes the Cortex-M3 longer than two shifts do.
#[cfg(not(dsp))]
macro_rules! widen_biases {
    () => {
        r"
        lsls r6, r7, #8; asrs r7, r7, #24; lsl r8, r9, #8; asr r9, r9, #24
        lsl r10, r11, #8; asr r11, r11, #24; lsl r12, lr, #8; asr lr, lr, #24
        "
    };
}

#[inline(always)]
pub(in crate::kernels) fn dense16(operands: Operands) -> bool {
    let (input, output) = (operands.input, operands.output.as_mut_ptr_range());
    let (blocks, relu) = (operands.blocks.as_ptr(), operands.relu.into());
    // SAFETY: `Operands` holds a whole block for each output quad, and neither end is empty. Words
    // and quads are aligned to four bytes. The loader limits the scratch, and bounds each sum.
    unsafe { dense16_blocks(blocks, input.as_ptr(), input.len(), output.start, relu, output.end) }
}

/// # Safety
///
/// The input and the output must be valid, aligned and not empty, and `blocks` must point to one
/// block for each output quad. There must be at most 2^22 quads, and each sum must stay within 40 bits,
/// as the bits above one of them count the loop's turns.
#[unsafe(naked)]
unsafe extern "aapcs" fn dense16_blocks(
    blocks: *const u32,
    input: *const Quad,
    quads: usize,
    output: *mut Quad,
    relu: u32,
    output_end: *mut Quad,
) -> bool {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r11, lr}}",
        "ldrd r7, r8, [sp, #36]",
        "mov r6, r3",
        // The loop is entered part-way, so that it ends with the row. r3 is the number of tiles that it skips.
        "negs r3, r2",
        "and r3, r3, #{turn_tiles} - 1",
        "sub r1, r1, r3, lsl #3",
        // Each turn counts 512, and the last one 256, which is more than a sum can move its upper register.
        "adds r4, r2, r3",
        "lsls r4, r4, #9 - {turn_bits}",
        "sub r4, r4, #256",
        "movs r5, #{tile_bytes}",
        "adr r2, 3f",
        "mla r2, r3, r5, r2",
        // This leads from the biases to 8 bytes short of the first pair, whose first tile may be skipped.
        "lsls r3, r3, #31",
        "lsrs r3, r3, #26",
        "rsb r3, r3, #8",
        "mov r5, #256",
        "msr apsr_nzcvq, r5",
        "push {{r1-r8}}",
        "2:",
        "ldm sp, {{r1-r5}}",
        "ldm r0, {{r7, r9, r11, lr}}",
        "add r0, r3",
        widen_biases!(),
        "add lr, r4",
        "mov pc, r2",
        ".balign 4",
        "3:",
        turn!(),
        "adds r1, #8 * {turn_tiles}",
        "subs lr, lr, #512",
        "bpl 3b",
        "adds r0, #8",
        "lsrs r4, r6, #8; orr r4, r4, r7, lsl #24",
        "lsr r5, r8, #8; orr r5, r5, r9, lsl #24",
        "lsr r6, r10, #8; orr r6, r6, r11, lsl #24",
        "lsr r7, r12, #8; orr r7, r7, lr, lsl #24",
        "ldm r0!, {{r8-r11}}",
        scale!(),
        "ldr r3, [sp, #20]; ldr r2, [sp, #24]; ldr r8, [sp, #28]",
        store_and_repeat!(24, 20, 32, "bne 2b"),
        turn_tiles = const TURN_TILES,
        turn_bits = const TURN_TILES.ilog2(),
        tile_bytes = const TILE_BYTES,
    );
}
