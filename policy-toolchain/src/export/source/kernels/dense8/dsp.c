/* SXTB16 unpacks two weights, and SMLAD adds two products. The loop is written out, as GCC makes one of
 * single instructions up to 1.6 times as long. */
#define ADD_QUAD8(sum, weights)                               \
  "sxtb16 %[pair], " weights "\n\t"                           \
  "sxtb16 " weights ", " weights ", ror #8\n\t"               \
  "smlad " sum ", %[pair], %[first], " sum "\n\t"             \
  "smlad " sum ", " weights ", %[second], " sum "\n\t"

INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  int32_t a = sums[0], b = sums[1], c = sums[2], d = sums[3];
  uint32_t first, second, upper, lower, pair;
  __asm__("1:\n\tldrd %[first], %[second], [%[x]], #8\n\t"
          "ldrd %[upper], %[lower], [%[tiles]], #8\n\t" ADD_QUAD8("%[a]", "%[upper]") ADD_QUAD8("%[b]", "%[lower]")
          "ldrd %[upper], %[lower], [%[tiles]], #8\n\t" ADD_QUAD8("%[c]", "%[upper]") ADD_QUAD8("%[d]", "%[lower]")
          "subs %[inputs], #4\n\tbne 1b"
          : [a] "+r"(a), [b] "+r"(b), [c] "+r"(c), [d] "+r"(d), [tiles] "+r"(tiles), [x] "+r"(x), [inputs] "+r"(inputs),
            [first] "=r"(first), [second] "=r"(second), [upper] "=r"(upper), [lower] "=r"(lower), [pair] "=r"(pair)
          :
          : "cc", "memory");
  sums[0] = a;
  sums[1] = b;
  sums[2] = c;
  sums[3] = d;
  return tiles;
}
