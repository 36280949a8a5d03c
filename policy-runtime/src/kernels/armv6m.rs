//! Dense layers for the Cortex-M0 and M0+.
//!
//! Most instructions reach only r0 to r7, so the sums sit in r8 to r11, which ADD can reach. r0 is the
//! next parameter, r12 the end of the input, and lr the next output.

use core::arch::naked_asm;

use super::Operands;
use crate::fixed::Quad;

pub(super) fn name() -> &'static str {
    "armv6m"
}

/// Saves the caller's registers. The stack then holds the input at 0, the end of the output at 48 and the floor at 52.
/// It keeps the floor at 4 and the ceiling at 8 once a result has passed them, and so a ReLU leaves both zero.
macro_rules! enter {
    () => {
        r"
        push {{r4-r7, lr}}
        mov r4, r8; mov r5, r9; mov r6, r10; mov r7, r11
        push {{r4-r7}}
        movs r4, #0; movs r5, #0
        push {{r1, r4, r5}}
        mov r12, r2
        mov lr, r3
        "
    };
}

/// Scales each sum in two halves, clamps it between r7 and r6, and stores it. Goes on to the next block at label 2,
/// or returns after the last.
macro_rules! scale_and_repeat {
    () => {
        r"
        mov r1, lr
        movs r6, #1; lsls r6, r6, #15; subs r6, #1
        ldr r7, [sp, #52]
        .irp sum, 8, 9, 10, 11
        ldm r0!, {{r2}}
        mov r3, r\sum
        lsrs r4, r2, #16
        uxth r5, r3; muls r5, r4, r5; lsrs r5, r5, #16
        asrs r3, r3, #16; muls r3, r4, r3; adds r3, r3, r5
        asrs r3, r2
        cmp r3, r7; blt 4f
        cmp r3, r6; ble 5f
        movs r3, r6; str r6, [sp, #8]; b 5f
        4: movs r3, r7; str r7, [sp, #4]
        5: strh r3, [r1, #2 * (\sum - 8)]
        .endr
        adds r1, #8
        mov lr, r1
        ldr r2, [sp, #48]
        cmp r1, r2
        beq 6f
        b 2b
        6:
        pop {{r1-r7}}
        orrs r2, r3; movs r0, r2
        mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7
        pop {{r4-r7, pc}}
        "
    };
}

/// Adds the input in r2, times the weight of each row at r0, to the sums.
macro_rules! column {
    () => {
        r"
        ldrsb r3, [r0, r4]; muls r3, r2, r3; add r8, r3
        ldrsb r3, [r0, r5]; muls r3, r2, r3; add r9, r3
        ldrsb r3, [r0, r6]; muls r3, r2, r3; add r10, r3
        ldrsb r3, [r0, r7]; muls r3, r2, r3; add r11, r3
        "
    };
}

type Kernel =
    unsafe extern "aapcs" fn(*const u32, *const Quad, *const Quad, *mut Quad, *mut Quad, i32) -> u32;

#[inline(always)]
fn run(kernel: Kernel, operands: Operands) -> bool {
    let floor = operands.floor().into();
    let (input, output) = (operands.input.as_ptr_range(), operands.output.as_mut_ptr_range());
    // SAFETY: `Operands` holds a whole block for each output quad, and neither end is empty. Words
    // and quads are aligned to four bytes.
    unsafe { kernel(operands.blocks.as_ptr(), input.start, input.end, output.start, output.end, floor) != 0 }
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
/// block for each output quad.
#[unsafe(naked)]
unsafe extern "aapcs" fn dense8_blocks(
    blocks: *const u32,
    input: *const Quad,
    input_end: *const Quad,
    output: *mut Quad,
    output_end: *mut Quad,
    floor: i32,
) -> u32 {
    naked_asm!(
        enter!(),
        "2:",
        "ldm r0!, {{r4-r7}}",
        "mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7",
        // A signed load takes its offset from a register, so these hold the four rows' offsets in a tile.
        "movs r4, #0; movs r5, #4; movs r6, #8; movs r7, #12",
        "ldr r1, [sp]",
        // A tile's bytes go with inputs 0, 2, 1 and 3, which the offsets 0 and 4 reach in two steps.
        "3:",
        "ldrsh r2, [r1, r4]",
        column!(),
        "adds r0, #1; ldrsh r2, [r1, r5]; adds r1, #2",
        column!(),
        "adds r0, #1; ldrsh r2, [r1, r4]",
        column!(),
        "adds r0, #1; ldrsh r2, [r1, r5]; adds r1, #6",
        column!(),
        "adds r0, #13",
        "cmp r1, r12",
        "bne 3b",
        scale_and_repeat!(),
    );
}

/// Adds a row's four products, of its weights at r0 and the inputs in r4 to r7, to both forms of its sum.
#[rustfmt::skip]
macro_rules! row {
    ($upper:literal, $whole:literal) => {
        concat!(
            "ldm r0!, {{r2, r3}}\n",
            "sxth r1, r2; muls r1, r4, r1; asrs r2, r2, #16; muls r2, r5, r2; adds r2, r2, r1\n",
            "sxth r1, r3; muls r1, r6, r1; asrs r3, r3, #16; muls r3, r7, r3; adds r3, r3, r1\n",
            "ldr r1, [sp, #", $whole, "]; adds r1, r1, r2; adds r1, r1, r3; str r1, [sp, #", $whole, "]\n",
            "asrs r2, r2, #8; add ", $upper, ", r2; asrs r3, r3, #8; add ", $upper, ", r3\n",
        )
    };
}

/// A sum has 40 bits, and this core has no long multiply. So a register adds up each pair of products without
/// its lowest byte, and the stack all of it modulo 2^32. Their difference is the sum of those bytes.
///
/// A pair can reach 2^31 but not -2^31, so the inputs are negated, and so are both forms of the sum.
///
/// # Safety
///
/// The input and the output must be valid, aligned and not empty, and `blocks` must point to one
/// block for each output quad.
#[unsafe(naked)]
unsafe extern "aapcs" fn dense16_blocks(
    blocks: *const u32,
    input: *const Quad,
    input_end: *const Quad,
    output: *mut Quad,
    output_end: *mut Quad,
    floor: i32,
) -> u32 {
    naked_asm!(
        enter!(),
        "2:",
        "ldm r0!, {{r4-r7}}",
        "rsbs r4, r4, #0; rsbs r5, r5, #0; rsbs r6, r6, #0; rsbs r7, r7, #0",
        "mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7",
        "lsls r4, r4, #8; lsls r5, r5, #8; lsls r6, r6, #8; lsls r7, r7, #8",
        "ldr r1, [sp]",
        // Within the loop lr is the next input, and the stack holds the four sums and the next output.
        "push {{r4-r7, lr}}",
        "3:",
        "ldm r1!, {{r5, r7}}",
        "mov lr, r1",
        "sxth r4, r5; asrs r5, r5, #16; sxth r6, r7; asrs r7, r7, #16",
        "rsbs r4, r4, #0; rsbs r5, r5, #0; rsbs r6, r6, #0; rsbs r7, r7, #0",
        row!("r8", 0),
        row!("r9", 4),
        row!("r10", 8),
        row!("r11", 12),
        "mov r1, lr",
        "cmp r1, r12",
        "bne 3b",
        "pop {{r3-r7}}",
        "mov lr, r7",
        "mov r1, r8; lsls r2, r1, #8; subs r2, r2, r3; asrs r2, r2, #8; subs r2, r2, r1; mov r8, r2",
        "mov r1, r9; lsls r2, r1, #8; subs r2, r2, r4; asrs r2, r2, #8; subs r2, r2, r1; mov r9, r2",
        "mov r1, r10; lsls r2, r1, #8; subs r2, r2, r5; asrs r2, r2, #8; subs r2, r2, r1; mov r10, r2",
        "mov r1, r11; lsls r2, r1, #8; subs r2, r2, r6; asrs r2, r2, #8; subs r2, r2, r1; mov r11, r2",
        scale_and_repeat!(),
    );
}
