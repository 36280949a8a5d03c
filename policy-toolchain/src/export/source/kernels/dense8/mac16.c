/* MAC16 multiplies halves of words into a 40-bit accumulator. A mask leaves each weight in the upper byte of a half,
 * so the sum is 256 times too large until the last shift. LDINC adds 4 to its address before it loads. */
INLINE int32_t row_sum8(const int8_t *w, const int16_t *x, size_t quads) {
  uintptr_t before = (uintptr_t)x - 4;
  uint32_t low, high;
  __asm__("movi %0, 0\n\tmul.aa.ll %0, %0\n\t"
          "loop %4, 1f\n\t"
          "l32i %1, %2, 0\n\tldinc m0, %3\n\taddi %2, %2, 16\n\t"
          "slli %0, %1, 8\n\tand %0, %0, %5\n\tand %1, %1, %5\n\t"
          "mula.da.ll.ldinc m1, %3, m0, %0\n\tmula.da.hh m0, %0\n\t"
          "mula.da.ll m1, %1\n\tmula.da.hh m1, %1\n"
          "1:\n\trsr %0, acclo\n\trsr %1, acchi"
          : "=&r"(low), "=&r"(high), "+&r"(w), "+&r"(before)
          : "r"(quads), "r"(0xff00ff00u)
          : MAC16_CLOBBERS);
  return (int32_t)(high << 24 | low >> 8);
}

INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  sums[0] += row_sum8(tiles, x, inputs / 4);
  sums[1] += row_sum8(tiles + 4, x, inputs / 4);
  sums[2] += row_sum8(tiles + 8, x, inputs / 4);
  sums[3] += row_sum8(tiles + 12, x, inputs / 4);
  return tiles + 4 * inputs;
}
