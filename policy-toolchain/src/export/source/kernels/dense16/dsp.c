/* SMLALD adds two products to a 64-bit sum, and there are registers for two such sums. The loop is written out, as
 * GCC makes one of single instructions up to 1.6 times as long. */
INLINE void add_two_rows16(int32_t sums[2], const int16_t *tiles, const int16_t *x, size_t inputs) {
  uint32_t a_low = 0, a_high = 0, b_low = 0, b_high = 0, first, second, left, right;
  __asm__("1:\n\tldrd %[first], %[second], [%[x]], #8\n\t"
          "ldrd %[left], %[right], [%[tiles], #8]\n\t"
          "smlald %[b_low], %[b_high], %[left], %[first]\n\t"
          "smlald %[b_low], %[b_high], %[right], %[second]\n\t"
          "ldrd %[left], %[right], [%[tiles]], #32\n\t"
          "smlald %[a_low], %[a_high], %[left], %[first]\n\t"
          "smlald %[a_low], %[a_high], %[right], %[second]\n\t"
          "subs %[inputs], #4\n\tbne 1b"
          : [a_low] "+r"(a_low), [a_high] "+r"(a_high), [b_low] "+r"(b_low), [b_high] "+r"(b_high), [tiles] "+r"(tiles),
            [x] "+r"(x), [inputs] "+r"(inputs), [first] "=r"(first), [second] "=r"(second), [left] "=r"(left),
            [right] "=r"(right)
          :
          : "cc", "memory");
  sums[0] += (int32_t)(a_high << 24 | a_low >> 8);
  sums[1] += (int32_t)(b_high << 24 | b_low >> 8);
}

INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  add_two_rows16(sums, tiles, x, inputs);
  add_two_rows16(sums + 2, tiles + 8, x, inputs);
  return tiles + 4 * inputs;
}
