//! Copies a window of a picture, or finds its greatest values.

use core::arch::naked_asm;

#[cfg(dsp)]
use crate::fixed::Quad;
use crate::kernels::windows::Lines;

/// Copies two values at a time. These cores load and store a word at any address, though not several at once.
///
/// # Safety
///
/// There must be a line, and both pointers must be valid up to the end of the last.
#[unsafe(naked)]
pub(in crate::kernels) unsafe extern "aapcs" fn copy(source: *const i16, target: *mut i16, lines: &Lines) {
    naked_asm!(
        "push {{r4-r7, lr}}",
        // The count, the length and the two pitches, which become the gaps between lines.
        "ldm r2, {{r2-r5}}",
        "subs r4, r4, r3",
        "subs r5, r5, r3",
        // The loop holds eight words, in eight bytes of code each. It is entered part-way, so that it ends with the line.
        "ubfx r6, r3, #1, #3",
        "adr r12, 4f",
        "sub r12, r12, r6, lsl #3",
        "2:",
        // An odd value goes first. r6 then counts the whole turns.
        "lsrs r7, r3, #1",
        "itt cs",
        "ldrhcs r6, [r0], #2",
        "strhcs r6, [r1], #2",
        "lsrs r6, r7, #3",
        "mov pc, r12",
        ".balign 4",
        "3:",
        ".rept 8",
        "ldr.w r7, [r0], #4",
        "str.w r7, [r1], #4",
        ".endr",
        "4:",
        "subs r6, #1",
        "bcs 3b",
        "add r0, r0, r4, lsl #1",
        "add r1, r1, r5, lsl #1",
        "subs r2, #1",
        "bne 2b",
        "pop {{r4-r7, pc}}",
    );
}

/// The greatest of each value in a window of `lines` by `pixels`, whose pixels are as long as `output`.
#[cfg(dsp)]
#[inline(always)]
pub(in crate::kernels) fn greatest(
    input: &[Quad],
    [lines, pitch, pixels]: [usize; 3],
    output: &mut [Quad],
) -> Option<()> {
    let length = pixels.checked_mul(output.len()).filter(|&length| length > 0)?;
    let input = input.get(..lines.checked_sub(1)?.checked_mul(pitch)?.checked_add(length)?)?;
    let shape =
        [size_of_val(output), lines, pixels, pitch.wrapping_sub(length).wrapping_mul(size_of::<Quad>())];
    // SAFETY: there is a line, a pixel and an output, and `input` reaches to the end of the last line.
    unsafe { greatest_quads(input.as_ptr(), output.as_mut_ptr(), &shape) };
    Some(())
}

/// SSUB16 compares two values at once, and SEL keeps the greater of each.
///
/// # Safety
///
/// `shape` holds the bytes in a pixel, the lines, the pixels in a line, and the bytes from the end of a line to
/// the next. The first three must not be zero, and the pointers must be valid for them.
#[cfg(dsp)]
#[unsafe(naked)]
unsafe extern "aapcs" fn greatest_quads(input: *const Quad, output: *mut Quad, shape: &[usize; 4]) {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r11, lr}}",
        "ldm r2, {{r2-r5}}",
        "add lr, r1, r2",
        "push {{r3, lr}}",
        // r6 and r7 are the greatest so far. r8 is the next input, r3 the lines left and r9 the pixels left.
        "2:",
        "mov r6, #0x80008000",
        "mov r7, r6",
        "mov r8, r0",
        "3:",
        "mov r9, r4",
        "4:",
        "ldrd r10, r11, [r8]",
        "add r8, r2",
        "ssub16 r12, r10, r6",
        "sel r6, r10, r6",
        "ssub16 r12, r11, r7",
        "sel r7, r11, r7",
        "subs r9, #1",
        "bne 4b",
        "add r8, r5",
        "subs r3, #1",
        "bne 3b",
        "stm r1!, {{r6, r7}}",
        "adds r0, #8",
        "ldr r3, [sp]",
        "cmp r1, lr",
        "bne 2b",
        "pop {{r2-r11, pc}}",
    );
}
