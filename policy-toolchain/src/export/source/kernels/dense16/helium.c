/* VMLALVA adds eight products to a 64-bit sum in a pair of registers. Those are r0 to r7, as a build may reserve r9
 * or r10. No compiler gives up r7 while it is the frame pointer, so it is saved here. */
INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  register uint32_t a __asm__("r0") = inputs, b __asm__("r2"), c __asm__("r4"), d __asm__("r6");
  register const int16_t *w __asm__("r8") = tiles, *values __asm__("r12") = x;
  __asm__(
      "push {r7}\n\tlsrs lr, r0, #3\n\tmov r0, #0\n\tmov r1, #0\n\t"
      "umull r2, r3, r0, r0\n\tumull r4, r5, r0, r0\n\tumull r6, r7, r0, r0\n\tbcc 1f\n\t"
      /* An odd tile goes first, with zeros for the upper half of its inputs. */
      "vmov.i32 q2, #0\n\tvldr d4, [r12]\n\tadd r12, r12, #8\n\t"
      "vldr d0, [r8]\n\tvmlalva.s16 r0, r1, q0, q2\n\tvldr d2, [r8, #8]\n\tvmlalva.s16 r2, r3, q1, q2\n\t"
      "vldr d0, [r8, #16]\n\tvmlalva.s16 r4, r5, q0, q2\n\tvldr d2, [r8, #24]\n\tvmlalva.s16 r6, r7, q1, q2\n\t"
      "add r8, r8, #32\n"
      /* Two tiles then fill the two halves of each row's vector. */
      "1:\n\twls lr, lr, 3f\n"
      "2:\n\tvldrw.u32 q2, [r12], #16\n\t"
      "vldr d0, [r8]\n\tvldr d1, [r8, #32]\n\tvmlalva.s16 r0, r1, q0, q2\n\t"
      "vldr d2, [r8, #8]\n\tvldr d3, [r8, #40]\n\tvmlalva.s16 r2, r3, q1, q2\n\t"
      "vldr d0, [r8, #16]\n\tvldr d1, [r8, #48]\n\tvmlalva.s16 r4, r5, q0, q2\n\t"
      "vldr d2, [r8, #24]\n\tvldr d3, [r8, #56]\n\tvmlalva.s16 r6, r7, q1, q2\n\t"
      "add r8, r8, #64\n\tle lr, 2b\n"
      "3:\n\tasrl r0, r1, #8\n\tasrl r2, r3, #8\n\tasrl r4, r5, #8\n\tasrl r6, r7, #8\n\tpop {r7}"
      : "+r"(a), "=r"(b), "=r"(c), "=r"(d), "+r"(w), "+r"(values)
      :
      : "cc", "memory", "r1", "r3", "r5", "lr", "q0", "q1", "q2");
  sums[0] += (int32_t)a;
  sums[1] += (int32_t)b;
  sums[2] += (int32_t)c;
  sums[3] += (int32_t)d;
  return w;
}
