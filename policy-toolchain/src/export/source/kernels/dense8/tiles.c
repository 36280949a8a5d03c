/* These cores have the registers to load each input once for four rows. */
INLINE void add_column8(int32_t sums[4], const int8_t *w, int32_t value) {
  sums[0] += w[0] * value;
  sums[1] += w[4] * value;
  sums[2] += w[8] * value;
  sums[3] += w[12] * value;
}

INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  const int16_t *const end = x + inputs;
  do {
    add_column8(sums, tiles + 0, x[0]);
    add_column8(sums, tiles + 2, x[1]);
    add_column8(sums, tiles + 1, x[2]);
    add_column8(sums, tiles + 3, x[3]);
    tiles += 16;
  } while ((x += 4) != end);
  return tiles;
}
