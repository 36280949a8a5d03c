/* VMLAVA adds up to eight products to an even register. These are the lowest ones, as a build may reserve r10. */
INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  static const uint32_t offsets[4] = {0, 4, 2, 6};
  register int32_t a __asm__("r2") = sums[0], b __asm__("r4") = sums[1];
  register int32_t c __asm__("r6") = sums[2], d __asm__("r8") = sums[3];
  __asm__(
      /* VLD4 regroups four tiles by row. A row's even bytes go with q4, which has the first two inputs of each tile. */
      "lsrs lr, %[inputs], #4\n\twls lr, lr, 2f\n"
      "1:\n\tvld20.32 {q4, q5}, [%[x]]\n\tvld21.32 {q4, q5}, [%[x]]!\n\t"
      "vld40.32 {q0, q1, q2, q3}, [%[tiles]]\n\tvld41.32 {q0, q1, q2, q3}, [%[tiles]]\n\t"
      "vld42.32 {q0, q1, q2, q3}, [%[tiles]]\n\tvld43.32 {q0, q1, q2, q3}, [%[tiles]]!\n\t"
      "vmovlb.s8 q6, q0\n\tvmlava.s16 r2, q6, q4\n\tvmovlt.s8 q0, q0\n\tvmlava.s16 r2, q0, q5\n\t"
      "vmovlb.s8 q6, q1\n\tvmlava.s16 r4, q6, q4\n\tvmovlt.s8 q1, q1\n\tvmlava.s16 r4, q1, q5\n\t"
      "vmovlb.s8 q6, q2\n\tvmlava.s16 r6, q6, q4\n\tvmovlt.s8 q2, q2\n\tvmlava.s16 r6, q2, q5\n\t"
      "vmovlb.s8 q6, q3\n\tvmlava.s16 r8, q6, q4\n\tvmovlt.s8 q3, q3\n\tvmlava.s16 r8, q3, q5\n\t"
      "le lr, 1b\n"
      /* The other tiles go one at a time, with the inputs gathered in the order of the weights. */
      "2:\n\tubfx lr, %[inputs], #2, #2\n\tvldrw.u32 q2, [%[offsets]]\n\twls lr, lr, 4f\n"
      "3:\n\tvldrh.s32 q1, [%[x], q2]\n\tadd %[x], %[x], #8\n\t"
      "vldrb.s32 q0, [%[tiles]], #4\n\tvmlava.s32 r2, q0, q1\n\tvldrb.s32 q0, [%[tiles]], #4\n\tvmlava.s32 r4, q0, q1\n\t"
      "vldrb.s32 q0, [%[tiles]], #4\n\tvmlava.s32 r6, q0, q1\n\tvldrb.s32 q0, [%[tiles]], #4\n\tvmlava.s32 r8, q0, q1\n\t"
      "le lr, 3b\n4:"
      : "+r"(a), "+r"(b), "+r"(c), "+r"(d), [tiles] "+&l"(tiles), [x] "+&r"(x)
      : [inputs] "r"(inputs), [offsets] "r"(offsets)
      : "cc", "memory", "lr", "q0", "q1", "q2", "q3", "q4", "q5", "q6");
  sums[0] = a;
  sums[1] = b;
  sums[2] = c;
  sums[3] = d;
  return tiles;
}
