/* One row at a time needs few registers. */
OUT_OF_LINE int32_t row_sum8(const int8_t *w, const int16_t *x, const int16_t *end) {
  for (int32_t sum = 0;; w += 16) {
    sum += (int32_t)READ(w[0]) * x[0] + (int32_t)READ(w[2]) * x[1];
    sum += (int32_t)READ(w[1]) * x[2] + (int32_t)READ(w[3]) * x[3];
    x += 4;
    if (x == end) return sum;
  }
}

INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  for (unsigned row = 0; row < 4; row++) sums[row] += row_sum8(tiles + 4 * row, x, x + inputs);
  return tiles + 4 * inputs;
}
