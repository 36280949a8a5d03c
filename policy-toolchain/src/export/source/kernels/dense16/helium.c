/* VMLALVA adds up to eight products to a 64-bit sum in a pair of registers. GCC's intrinsics would spill the sums. */
INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  register uint32_t a __asm__("r2"), b __asm__("r4"), c __asm__("r8"), d __asm__("r10");
  __asm__(
      "movs r2, #0\n\tmovs r3, #0\n\tumull r4, r5, r2, r2\n\tumull r8, r9, r2, r2\n\tumull r10, r11, r2, r2\n\t"
      /* An odd tile goes first, with a lane for each weight. */
      "lsrs lr, %[inputs], #3\n\tbcc 1f\n\tvldrh.s32 q2, [%[x]], #8\n\t"
      "vldrh.s32 q0, [%[tiles]], #8\n\tvmlalva.s32 r2, r3, q0, q2\n\t"
      "vldrh.s32 q1, [%[tiles]], #8\n\tvmlalva.s32 r4, r5, q1, q2\n\t"
      "vldrh.s32 q0, [%[tiles]], #8\n\tvmlalva.s32 r8, r9, q0, q2\n\t"
      "vldrh.s32 q1, [%[tiles]], #8\n\tvmlalva.s32 r10, r11, q1, q2\n"
      /* Two tiles then fill the two halves of each row's vector. */
      "1:\n\twls lr, lr, 3f\n"
      "2:\n\tvldrw.u32 q2, [%[x]], #16\n\t"
      "vldr d0, [%[tiles]]\n\tvldr d1, [%[tiles], #32]\n\tvmlalva.s16 r2, r3, q0, q2\n\t"
      "vldr d2, [%[tiles], #8]\n\tvldr d3, [%[tiles], #40]\n\tvmlalva.s16 r4, r5, q1, q2\n\t"
      "vldr d0, [%[tiles], #16]\n\tvldr d1, [%[tiles], #48]\n\tvmlalva.s16 r8, r9, q0, q2\n\t"
      "vldr d2, [%[tiles], #24]\n\tvldr d3, [%[tiles], #56]\n\tvmlalva.s16 r10, r11, q1, q2\n\t"
      "adds %[tiles], #64\n\tle lr, 2b\n"
      "3:\n\tasrl r2, r3, #8\n\tasrl r4, r5, #8\n\tasrl r8, r9, #8\n\tasrl r10, r11, #8"
      : "=&r"(a), "=&r"(b), "=&r"(c), "=&r"(d), [tiles] "+&l"(tiles), [x] "+&l"(x)
      : [inputs] "r"(inputs)
      : "cc", "memory", "r3", "r5", "r9", "r11", "lr", "q0", "q1", "q2");
  sums[0] += (int32_t)a;
  sums[1] += (int32_t)b;
  sums[2] += (int32_t)c;
  sums[3] += (int32_t)d;
  return tiles;
}
