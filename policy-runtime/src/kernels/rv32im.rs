//! Dense layers for RV32 cores with a multiplier.
//!
//! A product takes a load, a multiply and an add whatever is done, so the rest must be shared out.
//! With 8-bit weights two blocks run side by side, and each input is loaded once for their eight rows.

use core::arch::asm;

use super::Operands;
use crate::parameters::Width;

pub(super) fn name() -> &'static str {
    "rv32im"
}

/// Runs some blocks, which write the next `$bytes` of the output. Each has its pointer, its start there, and its sums.
macro_rules! blocks {
    ($bytes:literal, $([$weights:literal, $start:literal, $a:literal, $b:literal, $c:literal, $d:literal]),+) => {
        concat!(
            $("lw ", $a, ", 0(", $weights, "); lw ", $b, ", 4(", $weights, "); lw ", $c, ", 8(", $weights, "); lw ", $d, ", 12(", $weights, ")\n",)+
            // A turn of the loop takes two quads. An odd number of them enters it halfway.
            "mv t0, {input}; andi t1, {block_bytes}, 16; beqz t1, 3f\n",
            $("addi ", $weights, ", ", $weights, ", -16\n",)+
            "addi t0, t0, -8; j 81f\n",
            "3:\n",
            ".irp quad, 0, 1\n",
            r"8\quad:", "\n",
            ".irp byte, 0, 1, 2, 3\n",
            // A tile's bytes go with inputs 0, 2, 1 and 3.
            r"lh t1, (8 * \quad + 4 * (\byte % 2) + 2 * (\byte / 2))(t0)", "\n",
            $(
                // Four at a time, so that no result is needed by the next instruction.
                r"lb t2, (16 + 16 * \quad + \byte)(", $weights, r"); lb t3, (20 + 16 * \quad + \byte)(", $weights, ")\n",
                r"lb t4, (24 + 16 * \quad + \byte)(", $weights, r"); lb t5, (28 + 16 * \quad + \byte)(", $weights, ")\n",
                "mul t2, t2, t1; mul t3, t3, t1; mul t4, t4, t1; mul t5, t5, t1\n",
                "add ", $a, ", ", $a, ", t2; add ", $b, ", ", $b, ", t3; add ", $c, ", ", $c, ", t4; add ", $d, ", ", $d, ", t5\n",
            )+
            ".endr\n",
            ".endr\n",
            $("addi ", $weights, ", ", $weights, ", 32\n",)+
            "addi t0, t0, 16\n",
            "bne t0, {input_end}, 3b\n",
            $(
                scale!($weights, $a, 0, $start), scale!($weights, $b, 1, $start),
                scale!($weights, $c, 2, $start), scale!($weights, $d, 3, $start),
            )+
            "addi {output}, {output}, ", $bytes, "\n",
        )
    };
}

/// Scales one sum, clamps it and stores it. `$weights` is 16 bytes short of the scales.
#[rustfmt::skip]
macro_rules! scale {
    ($weights:literal, $sum:literal, $row:literal, $start:literal) => {
        concat!(
            "lw t1, (16 + 4 * ", $row, ")(", $weights, ")\n",
            "andi t2, t1, -32; mulh t2, t2, ", $sum, "; sra t2, t2, t1\n",
            // A limit that is passed leaves its bits in `passed`, and a ReLU's floor has none.
            "blt t2, {floor}, 4f; ble t2, {ceiling}, 5f\n",
            "mv t2, {ceiling}; mv {passed}, t2; j 5f\n",
            "4: mv t2, {floor}; or {passed}, {passed}, t2\n",
            "5: sh t2, (", $start, " + 2 * ", $row, ")({output})\n",
        )
    };
}

#[inline(never)]
pub(super) fn dense8(operands: Operands) -> bool {
    let (floor, input) = (i32::from(operands.floor()), operands.input.as_ptr_range());
    let block_bytes = 4 * Width::Int8.block_words(operands.input.len());
    let (paired, output) = (operands.output.len() & !1, operands.output.as_mut_ptr_range());
    let mut passed = 0u32;
    // SAFETY: `Operands` holds a whole block for each output quad, and the input is not empty. The
    // loop takes the outputs that make pairs, and the tail the one that may be left.
    unsafe {
        asm!(
            "beq {output}, {pairs_end}, 6f",
            "2:",
            "add a1, a0, {block_bytes}",
            blocks!(16, ["a0", 0, "a2", "a3", "a4", "a5"], ["a1", 8, "a6", "a7", "t6", "s2"]),
            "addi a0, a1, 32",
            "bne {output}, {pairs_end}, 2b",
            "6:",
            "beq {output}, {output_end}, 7f",
            blocks!(8, ["a0", 0, "a2", "a3", "a4", "a5"]),
            "7:",
            input = in(reg) input.start,
            input_end = in(reg) input.end,
            output = inout(reg) output.start => _,
            pairs_end = in(reg) output.start.wrapping_add(paired),
            output_end = in(reg) output.end,
            block_bytes = in(reg) block_bytes,
            passed = inout(reg) passed,
            floor = in(reg) floor,
            ceiling = in(reg) i32::from(i16::MAX),
            inout("a0") operands.blocks.as_ptr() => _,
            out("a1") _, out("a2") _, out("a3") _, out("a4") _, out("a5") _, out("a6") _, out("a7") _, out("s2") _,
            out("t0") _, out("t1") _, out("t2") _, out("t3") _, out("t4") _, out("t5") _, out("t6") _,
            options(nostack),
        );
    }
    passed != 0
}

/// Adds a row's four products, of its weights and the inputs in s3 to s6, to both forms of its sum.
#[rustfmt::skip]
macro_rules! row {
    ($row:literal, $upper:literal, $whole:literal) => {
        concat!(
            "lh t2, (16 + 8 * ", $row, ")(a0); lh t3, (18 + 8 * ", $row, ")(a0)\n",
            "lh t4, (20 + 8 * ", $row, ")(a0); lh t5, (22 + 8 * ", $row, ")(a0)\n",
            "mul t2, t2, s3; mul t3, t3, s4; mul t4, t4, s5; mul t5, t5, s6\n",
            "add t2, t2, t3; add t4, t4, t5\n",
            "add ", $whole, ", ", $whole, ", t2; add ", $whole, ", ", $whole, ", t4\n",
            "srai t2, t2, 8; srai t4, t4, 8\n",
            "sub ", $upper, ", ", $upper, ", t2; sub ", $upper, ", ", $upper, ", t4\n",
        )
    };
}

/// A sum has 40 bits. One register adds up each pair of products without its lowest byte, and another all of it
/// modulo 2^32. The two differ by the sum of those bytes.
///
/// A pair can reach 2^31 but not -2^31, so the inputs are negated, and so is the second form of the sum.
#[inline(never)]
pub(super) fn dense16(operands: Operands) -> bool {
    let (floor, input) = (i32::from(operands.floor()), operands.input.as_ptr_range());
    let output = operands.output.as_mut_ptr_range();
    let mut passed = 0u32;
    // SAFETY: `Operands` holds a whole block for each output quad, and neither end is empty.
    unsafe {
        asm!(
            "2:",
            "lw a2, 0(a0); lw a3, 4(a0); lw a4, 8(a0); lw a5, 12(a0)",
            "mul a6, a2, {minus_256}; mul a7, a3, {minus_256}; mul t6, a4, {minus_256}; mul s2, a5, {minus_256}",
            "mv t0, {input}",
            "3:",
            "lh s3, 0(t0); lh s4, 2(t0); lh s5, 4(t0); lh s6, 6(t0)",
            "neg s3, s3; neg s4, s4; neg s5, s5; neg s6, s6",
            row!(0, "a2", "a6"),
            row!(1, "a3", "a7"),
            row!(2, "a4", "t6"),
            row!(3, "a5", "s2"),
            "addi a0, a0, 32",
            "addi t0, t0, 8",
            "bne t0, {input_end}, 3b",
            "mul t2, a2, {minus_256}; mul t3, a3, {minus_256}; mul t4, a4, {minus_256}; mul t5, a5, {minus_256}",
            "sub t2, t2, a6; sub t3, t3, a7; sub t4, t4, t6; sub t5, t5, s2",
            "srai t2, t2, 8; srai t3, t3, 8; srai t4, t4, 8; srai t5, t5, 8",
            "add a2, a2, t2; add a3, a3, t3; add a4, a4, t4; add a5, a5, t5",
            scale!("a0", "a2", 0, 0),
            scale!("a0", "a3", 1, 0),
            scale!("a0", "a4", 2, 0),
            scale!("a0", "a5", 3, 0),
            "addi a0, a0, 32",
            "addi {output}, {output}, 8",
            "bne {output}, {output_end}, 2b",
            input = in(reg) input.start,
            input_end = in(reg) input.end,
            output = inout(reg) output.start => _,
            output_end = in(reg) output.end,
            minus_256 = in(reg) -256,
            passed = inout(reg) passed,
            floor = in(reg) floor,
            ceiling = in(reg) i32::from(i16::MAX),
            inout("a0") operands.blocks.as_ptr() => _,
            out("a2") _, out("a3") _, out("a4") _, out("a5") _, out("a6") _, out("a7") _,
            out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _,
            out("t0") _, out("t1") _, out("t2") _, out("t3") _, out("t4") _, out("t5") _, out("t6") _,
            options(nostack),
        );
    }
    passed != 0
}
