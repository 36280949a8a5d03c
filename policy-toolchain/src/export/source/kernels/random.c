/* Returns an odd number below 2^24, from SplitMix64. */
static uint32_t uniform(uint64_t *random) {
  uint64_t bits = *random += 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return (uint32_t)(bits >> 40) | 1;
}

/* Sums a series whose signs alternate, at a point in Q32. The terms' sizes are in Q30, from the last. */
static int32_t alternating(const int32_t *terms, size_t count, uint32_t point) {
  int32_t sum = 0;
  for (; count > 0; count--, terms++) sum = READ(*terms) - (int32_t)((int64_t)sum * point >> 32);
  return sum;
}

/* Returns value * factor / 2^bits, to the nearest. `factor` is the bits of a float that is not negative. */
static int64_t times_float(int64_t value, uint32_t factor, int bits) {
  const int32_t significand = (int32_t)(factor & 0x7fffff) | 0x800000;
  return ((value * significand >> clamp(149 + bits - (int32_t)(factor >> 23), 0, 62)) + 1) >> 1;
}
