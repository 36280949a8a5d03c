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

/// Clamps the results, from zero if r2 is set, and stores them at r3, which the stack keeps at `$output`.
/// Goes on to the next block at label 2, unless the output has reached r8. Then it drops `$frame` bytes and returns.
#[rustfmt::skip]
macro_rules! store_and_repeat {
    ($output:literal, $frame:literal) => {
        concat!(
            "cbz r2, 5f\n",
            "usat r4, #15, r4; usat r5, #15, r5; usat r6, #15, r6; usat r7, #15, r7\n",
            "4:\n",
            "bfi r4, r5, #16, #16; bfi r6, r7, #16, #16\n",
            "stm r3!, {{r4, r6}}\n",
            "str r3, [sp, #", $output, "]\n",
            "cmp r3, r8\n",
            "bne 2b\n",
            "add sp, #", $frame, "\n",
            "pop {{r4-r11, pc}}\n",
            "5:\n",
            "ssat r4, #16, r4; ssat r5, #16, r5; ssat r6, #16, r6; ssat r7, #16, r7\n",
            "b 4b\n",
        )
    };
}
