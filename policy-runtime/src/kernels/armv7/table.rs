//! Interpolates a table with the DSP instructions, two values to a word.
//!
//! One load takes both ends of a segment, as these cores load a word from any address.

use core::arch::naked_asm;

/// Replaces the two values in a register. r3 holds the fraction bits `f`, r4 masks them in each half, r5 is 2^(16 - f)
/// and r6 is half a segment.
///
/// With `r` as the fraction and `n` as a segment, one SMLSDX gives `end × r - start × (r - n)`. Both factors fit 16 bits.
#[rustfmt::skip]
macro_rules! pair {
    ($values:literal) => {
        concat!(
            "smulwb r9, r5, ", $values, "; smulwt r10, r5, ", $values, "\n",
            "and r11, ", $values, ", r4; orn r12, ", $values, ", r4\n",
            "ldr r9, [r0, r9, lsl #1]; ldr r10, [r0, r10, lsl #1]\n",
            "pkhbt ", $values, ", r11, r12, lsl #16; pkhtb r12, r12, r11, asr #16\n",
            "smlsdx r9, ", $values, ", r9, r6; smlsdx r10, r12, r10, r6\n",
            "asr r9, r9, r3; asr r10, r10, r3\n",
            "pkhbt ", $values, ", r9, r10, lsl #16\n",
        )
    };
}

/// # Safety
///
/// `values` must be valid for `count`, and `fraction_bits` from 1 to 15. The table must reach
/// 2^(15 - `fraction_bits`) entries to either side of `middle`.
#[unsafe(naked)]
pub(in crate::kernels) unsafe extern "aapcs" fn interpolate_each(
    middle: *const i16,
    values: *mut i16,
    count: usize,
    fraction_bits: u32,
) {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r11}}",
        "mov r5, #0x10000",
        "mov r4, #0x10001",
        "lsl r6, r4, r3",
        "subs r4, r6, r4",
        "ubfx r6, r6, #1, #15",
        "lsrs r5, r3",
        "b 3f",
        // The values that make no whole quad go one at a time.
        "2:",
        "ldrsh r7, [r1]",
        "asr r9, r7, r3",
        "orn r12, r7, r4; ands r7, r4",
        "ldr r9, [r0, r9, lsl #1]",
        "pkhbt r7, r7, r12, lsl #16",
        "smlsdx r7, r7, r9, r6",
        "asrs r7, r3",
        "strh r7, [r1], #2",
        "subs r2, #1",
        "3:",
        "lsls r7, r2, #30",
        "bne 2b",
        "cbz r2, 5f",
        "4:",
        "ldr r7, [r1]; ldr r8, [r1, #4]",
        pair!("r7"),
        pair!("r8"),
        "str r8, [r1, #4]; str r7, [r1], #8",
        "subs r2, #4",
        "bne 4b",
        "5:",
        "pop {{r4-r11}}",
        "bx lr",
    );
}
