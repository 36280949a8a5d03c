/* A row's sum has 40 bits. `upper` adds up the products without their lowest 8 bits, and `whole` adds them modulo
 * 2^32. The difference between the two is what `upper` left out, so no 64-bit arithmetic is needed. */
OUT_OF_LINE int32_t row_sum16(const int16_t *w, const int16_t *x, const int16_t *end) {
  for (uint32_t upper = 0, whole = 0;; w += 16) {
    const int32_t a = (int32_t)READ(w[0]) * x[0], b = (int32_t)READ(w[1]) * x[1];
    const int32_t c = (int32_t)READ(w[2]) * x[2], d = (int32_t)READ(w[3]) * x[3];
    upper += (uint32_t)((a >> 8) + (b >> 8) + (c >> 8) + (d >> 8));
    whole += (uint32_t)a + (uint32_t)b + (uint32_t)c + (uint32_t)d;
    x += 4;
    if (x == end) return (int32_t)(upper + ((whole - (upper << 8)) >> 8));
  }
}

INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  for (unsigned row = 0; row < 4; row++) sums[row] += row_sum16(tiles + 4 * row, x, x + inputs);
  return tiles + 4 * inputs;
}
