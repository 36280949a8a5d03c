//! Scales fixed-point observations and actions with the DSP instructions.

use core::arch::naked_asm;

use crate::parameters::{ActionScaling, InputScaling};

/// Returns how many values were out of range, or fails unless the three are of one length and not empty.
#[inline(always)]
pub(crate) fn scale_inputs(
    observed: &[i32],
    scalings: &[InputScaling],
    activations: &mut [i16],
) -> Option<u32> {
    let count = activations.len();
    let is_whole = count > 0 && observed.len() == count && scalings.len() == count;
    // SAFETY: all three hold `count` values, and there is one.
    is_whole.then(|| unsafe {
        scale_input_values(observed.as_ptr(), scalings.as_ptr(), activations.as_mut_ptr(), count)
    })
}

/// # Safety
///
/// `count` must not be zero, and each pointer must be valid for it.
#[unsafe(naked)]
unsafe extern "aapcs" fn scale_input_values(
    observed: *const i32,
    scalings: *const InputScaling,
    activations: *mut i16,
    count: usize,
) -> u32 {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        "push {{r4-r7, lr}}",
        "mov lr, r0",
        "movs r0, #0",
        // These are the low end, the high end, the scale and the left shift, which a shift reads from the lowest byte.
        "2:",
        "ldm r1!, {{r4-r7}}",
        "ldr r12, [lr], #4",
        "cmp r12, r4; blt 4f",
        "cmp r12, r5; bgt 5f",
        "3:",
        "sub r12, r12, r4, asr #1",
        "sub r4, r12, r5, asr #1",
        "lsls r4, r7",
        "smulwt r4, r4, r6",
        "asrs r4, r6",
        "ssat r4, #16, r4",
        "strh r4, [r2], #2",
        "subs r3, #1",
        "bne 2b",
        "pop {{r4-r7, pc}}",
        "4: mov r12, r4; adds r0, #1; b 3b",
        "5: mov r12, r5; adds r0, #1; b 3b",
    );
}

/// Fails unless the three are of one length and not empty.
#[inline(always)]
pub(crate) fn scale_actions(
    activations: &[i16],
    scalings: &[ActionScaling],
    actions: &mut [i32],
) -> Option<()> {
    let count = actions.len();
    let is_whole = count > 0 && activations.len() == count && scalings.len() == count;
    // SAFETY: all three hold `count` values, and there is one.
    is_whole.then(|| unsafe {
        scale_action_values(activations.as_ptr(), scalings.as_ptr(), actions.as_mut_ptr(), count)
    })
}

/// # Safety
///
/// `count` must not be zero, and each pointer must be valid for it.
#[unsafe(naked)]
unsafe extern "aapcs" fn scale_action_values(
    activations: *const i16,
    scalings: *const ActionScaling,
    actions: *mut i32,
    count: usize,
) {
    naked_asm!(
        env!("CPU_DIRECTIVE"),
        // The wide form puts the loop on a word, which saves a cycle in each turn.
        "push.w {{r4-r7, lr}}",
        // These are the low end, the high end, the offset, the multiplier and the shift.
        "2:",
        "ldm r1!, {{r4-r7, r12}}",
        "ldrsh lr, [r0], #2",
        "tst r12, #16",
        "beq 5f",
        // The multiplication drops the first 16 bits of the shift.
        "smulwb r7, r7, lr",
        "sub r12, r12, #16",
        "asr r7, r7, r12",
        "qadd r7, r7, r6",
        "3:",
        "cmp r7, r4; blt 6f",
        "cmp r7, r5; bgt 7f",
        "4:",
        "str r7, [r2], #4",
        "subs r3, #1",
        "bne 2b",
        "pop {{r4-r7, pc}}",
        // A smaller shift needs 64 bits, and the sum then saturates to 32.
        "5:",
        "smull r7, lr, r7, lr",
        "lsr r7, r7, r12",
        "rsb r12, r12, #32",
        "push {{lr}}",
        "lsl lr, lr, r12",
        "orr r7, r7, lr",
        "pop {{lr}}",
        "rsb r12, r12, #32",
        "asr lr, lr, r12",
        "adds r7, r7, r6",
        "adc lr, lr, r6, asr #31",
        "teq lr, r7, asr #31",
        "beq 3b",
        "cmp lr, #0",
        "bge 7f",
        "6: mov r7, r4; b 4b",
        "7: mov r7, r5; b 4b",
    );
}
