//! The end of a dense block, which is the same at either width of weight. Its four sums are in r4 to r7.

/// Applies the scales in r8 to r11. Each multiplier is the upper half of its scale, and each shift the lowest byte.
#[cfg(dsp)]
macro_rules! scale {
    () => {
        r"
        smulwt r4, r4, r8; smulwt r5, r5, r9; smulwt r6, r6, r10; smulwt r7, r7, r11
        asr r4, r4, r8; asr r5, r5, r9; asr r6, r6, r10; asr r7, r7, r11
        "
    };
}

#[cfg(not(dsp))]
macro_rules! scale {
    () => {
        r"
        bic r2, r8, #31; smull r3, r4, r2, r4
        bic r2, r9, #31; smull r3, r5, r2, r5
        bic r2, r10, #31; smull r3, r6, r2, r6
        bic r2, r11, #31; smull r3, r7, r2, r7
        asr r4, r4, r8; asr r5, r5, r9; asr r6, r6, r10; asr r7, r7, r11
        "
    };
}

/// Clamps the results, from zero if r2 is set, and stores them at r3. The stack keeps those two at `$relu` and `$output`.
/// Runs `$repeat` after comparing the output with its end in r8. If that falls through, it drops `$frame` bytes and returns.
///
/// The Q flag, which must be clear at the start, tells whether a linear result was clamped. A ReLU sets it for every
/// negative one, so it clamps to 16 unsigned bits first, and if the top one is set, notes that in bit 1 of r2 and clamps as a linear layer does.
#[rustfmt::skip]
macro_rules! store_and_repeat {
    ($relu:literal, $output:literal, $frame:literal, $repeat:literal) => {
        concat!(
            "cbz r2, 5f\n",
            "usat r4, #16, r4; usat r5, #16, r5; usat r6, #16, r6; usat r7, #16, r7\n",
            "orr r9, r4, r5, lsl #16; orr r10, r6, r7, lsl #16\n",
            "orr r11, r9, r10; tst r11, #0x80008000; bne 7f\n",
            "stm r3!, {{r9, r10}}; str r3, [sp, #", $output, "]; cmp r3, r8; ", $repeat, "\n",
            "lsrs r0, r2, #1\n",
            "6: add sp, #", $frame, "\n",
            "pop {{r4-r11, pc}}\n",
            "7: movs r2, #3; str r2, [sp, #", $relu, "]\n",
            "5: ssat r4, #16, r4; ssat r5, #16, r5; ssat r6, #16, r6; ssat r7, #16, r7\n",
            "bfi r4, r5, #16, #16; bfi r6, r7, #16, #16\n",
            "stm r3!, {{r4, r6}}; str r3, [sp, #", $output, "]; cmp r3, r8; ", $repeat, "\n",
            "mrs r0, apsr; ubfx r0, r0, #27, #1; b 6b\n",
        )
    };
}
