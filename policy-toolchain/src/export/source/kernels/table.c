/* Passes each value through a function, with a straight line along each segment of 2^bits values. */
static void table(int16_t *y, size_t count, const int16_t *ends, unsigned bits) {
  const int32_t segment = (int32_t)1 << bits;
  for (; count > 0; count--, y++) {
    const int16_t *const pair = ends + ((*y + (int32_t)32768) >> bits);
    const int32_t start = READ(pair[0]), rise = (READ(pair[1]) - start) * (*y & (segment - 1));
    *y = (int16_t)(start + ((rise + (segment >> 1)) >> bits));
  }
}
