//! Dense layers for Helium, the vector extension of the Cortex-M55 and M85.
//!
//! One instruction adds eight products of a row to its sum, so the loads regroup neighbouring tiles by row.
//! The sums end in r4, r6, r8 and r10, as only even registers can take them. r0 is the next parameter, r1 the
//! next input, and r3 the next output.

use core::arch::naked_asm;

use super::Operands;
use crate::fixed::Quad;

pub(super) fn name() -> &'static str {
    "helium"
}

/// Scales the four sums, clamps them from the floor in each lane of q3, and stores them.
#[rustfmt::skip]
macro_rules! scale_and_store {
    () => {
        concat!(
            "vldrw.u32 q1, [r0], #16\n",
            "vmov q0[2], q0[0], r4, r8; vmov q0[3], q0[1], r6, r10\n",
            // A shift is by the lowest byte, and goes right if that is negative.
            "vneg.s32 q2, q1\n",
            "vbic.i32 q1, #31\n",
            "vmulh.s32 q0, q0, q1\n",
            "vshl.s32 q0, q0, q2\n",
            "vmax.s32 q0, q0, q3\n",
            "vqmovnb.s32 q0, q0\n",
            "vstrh.32 q0, [r3], #8\n",
        )
    };
}

/// Clears the flag that a saturating instruction sets, using r4.
macro_rules! clear_flag {
    () => {
        "movs r4, #0; vmsr fpscr_nzcvqc, r4"
    };
}

/// Returns that flag.
macro_rules! return_flag {
    () => {
        "vmrs r0, fpscr_nzcvqc; ubfx r0, r0, #27, #1; pop {{r4-r11, pc}}"
    };
}

type Kernel = unsafe extern "aapcs" fn(*const u32, *const Quad, usize, *mut Quad, i32, *mut Quad) -> bool;

#[inline(always)]
fn run(kernel: Kernel, operands: Operands) -> bool {
    let (floor, input) = (if operands.relu { 0 } else { i32::MIN }, operands.input);
    let output = operands.output.as_mut_ptr_range();
    // SAFETY: `Operands` holds a whole block for each output quad, and neither end is empty. Words
    // and quads are aligned to four bytes.
    unsafe { kernel(operands.blocks.as_ptr(), input.as_ptr(), input.len(), output.start, floor, output.end) }
}

#[inline(always)]
pub(super) fn dense8(operands: Operands) -> bool {
    run(dense8_blocks, operands)
}

#[inline(always)]
pub(super) fn dense16(operands: Operands) -> bool {
    run(dense16_blocks, operands)
}

/// # Safety
///
/// The input and the output must be valid, aligned and not empty, and `blocks` must point to one
/// block of 8-bit weights for each output quad.
#[unsafe(naked)]
unsafe extern "aapcs" fn dense8_blocks(
    blocks: *const u32,
    input: *const Quad,
    quads: usize,
    output: *mut Quad,
    floor: i32,
    output_end: *mut Quad,
) -> bool {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r11, lr}}",
        clear_flag!(),
        "ldrd r7, r9, [sp, #36]",
        "vpush {{d8-d15}}",
        "mov r5, r1",
        "and r11, r2, #3",
        "lsrs r2, r2, #2",
        // A tile's bytes go with inputs 0, 2, 1 and 3, whose offsets in a quad these are.
        "movs r4, #0; movs r6, #2; vmov q7[2], q7[0], r4, r6",
        "movs r4, #4; movs r6, #6; vmov q7[3], q7[1], r4, r6",
        "2:",
        "ldm r0!, {{r4, r6, r8, r10}}",
        "mov r1, r5",
        "wls lr, r2, 4f",
        // Four tiles at once. Each row's even bytes go with q4, which has the first two inputs of each quad.
        "3:",
        "vld20.32 {{q4, q5}}, [r1]; vld21.32 {{q4, q5}}, [r1]!",
        "vld40.32 {{q0, q1, q2, q3}}, [r0]; vld41.32 {{q0, q1, q2, q3}}, [r0]",
        "vld42.32 {{q0, q1, q2, q3}}, [r0]; vld43.32 {{q0, q1, q2, q3}}, [r0]!",
        "vmovlb.s8 q6, q0; vmlava.s16 r4, q6, q4; vmovlt.s8 q0, q0; vmlava.s16 r4, q0, q5",
        "vmovlb.s8 q6, q1; vmlava.s16 r6, q6, q4; vmovlt.s8 q1, q1; vmlava.s16 r6, q1, q5",
        "vmovlb.s8 q6, q2; vmlava.s16 r8, q6, q4; vmovlt.s8 q2, q2; vmlava.s16 r8, q2, q5",
        "vmovlb.s8 q6, q3; vmlava.s16 r10, q6, q4; vmovlt.s8 q3, q3; vmlava.s16 r10, q3, q5",
        "le lr, 3b",
        "4:",
        "wls lr, r11, 6f",
        // The tiles that are left go one at a time.
        "5:",
        "vldrh.s32 q4, [r1, q7]",
        "adds r1, #8",
        ".irp sum, 4, 6, 8, 10",
        r"vldrb.s32 q0, [r0], #4; vmlava.s32 r\sum, q0, q4",
        ".endr",
        "le lr, 5b",
        "6:",
        "vdup.32 q3, r7",
        scale_and_store!(),
        "cmp r3, r9",
        "bne 2b",
        "vpop {{d8-d15}}",
        return_flag!(),
    );
}

/// # Safety
///
/// The input and the output must be valid, aligned and not empty, and `blocks` must point to one
/// block of 16-bit weights for each output quad.
#[unsafe(naked)]
unsafe extern "aapcs" fn dense16_blocks(
    blocks: *const u32,
    input: *const Quad,
    quads: usize,
    output: *mut Quad,
    floor: i32,
    output_end: *mut Quad,
) -> bool {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r11, lr}}",
        clear_flag!(),
        "ldr r4, [sp, #36]",
        "vdup.32 q3, r4",
        "mov r12, r1",
        "2:",
        // Each sum has 40 bits in a pair of registers, and starts at 256 times its bias.
        "ldm r0!, {{r5, r7, r9, r11}}",
        "mov r1, #256",
        "smull r4, r5, r5, r1; smull r6, r7, r7, r1; smull r8, r9, r9, r1; smull r10, r11, r11, r1",
        "mov r1, r12",
        "lsrs lr, r2, #1",
        "bcc 3f",
        // An odd tile goes first, with a lane for each weight.
        "vldrh.s32 q2, [r1], #8",
        "vldrh.s32 q0, [r0], #8; vmlalva.s32 r4, r5, q0, q2",
        "vldrh.s32 q1, [r0], #8; vmlalva.s32 r6, r7, q1, q2",
        "vldrh.s32 q0, [r0], #8; vmlalva.s32 r8, r9, q0, q2",
        "vldrh.s32 q1, [r0], #8; vmlalva.s32 r10, r11, q1, q2",
        "3:",
        "wls lr, lr, 5f",
        // Two tiles at once, each of which fills half of a row's vector.
        "4:",
        "vldrw.u32 q2, [r1], #16",
        "vldr d0, [r0]; vldr d1, [r0, #32]; vmlalva.s16 r4, r5, q0, q2",
        "vldr d2, [r0, #8]; vldr d3, [r0, #40]; vmlalva.s16 r6, r7, q1, q2",
        "vldr d0, [r0, #16]; vldr d1, [r0, #48]; vmlalva.s16 r8, r9, q0, q2",
        "vldr d2, [r0, #24]; vldr d3, [r0, #56]; vmlalva.s16 r10, r11, q1, q2",
        "adds r0, #64",
        "le lr, 4b",
        "5:",
        "asrl r4, r5, #8; asrl r6, r7, #8; asrl r8, r9, #8; asrl r10, r11, #8",
        scale_and_store!(),
        "ldr r1, [sp, #40]",
        "cmp r3, r1",
        "bne 2b",
        return_flag!(),
    );
}
