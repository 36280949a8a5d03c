#include "random.c"

/* Returns sqrt(-2 ln u). Both are in Q24, and `u` is not zero. */
static int32_t radius(uint32_t u) {
  const uint32_t two_ln_2 = 23258160;
  uint32_t mantissa = u << 6, logarithm = 0, root = 0;
  for (; mantissa >> 30 == 0; mantissa <<= 1) logarithm += 0x1000000;
  /* Squaring a mantissa doubles its logarithm, which brings out the next bit. */
  for (uint32_t bit = 0x800000; bit > 0; bit >>= 1) {
    mantissa = (uint32_t)((uint64_t)mantissa * mantissa >> 30);
    if (mantissa >> 31) {
      logarithm -= bit;
      mantissa >>= 1;
    }
  }
  for (uint32_t bit = 0x4000000; bit > 0; bit >>= 1) {
    if ((uint64_t)(root | bit) * (root | bit) <= (uint64_t)logarithm * two_ln_2) root |= bit;
  }
  return (int32_t)root;
}

/* Returns the cosine in Q30 of an odd count of 2^-24 turns, from its Taylor series over a quadrant. */
static int32_t cosine(uint32_t angle) {
  static const int32_t terms[7] IN_FLASH = {506, 27060, 987048, 22401992, 272375560, 1324675879, 1073741824};
  const uint32_t quadrant = angle >> 22, along = (quadrant & 1 ? 0u - angle : angle) << 10;
  const int32_t size = alternating(terms, 7, (uint32_t)((uint64_t)along * along >> 32));
  return (quadrant + 1) & 2 ? -size : size;
}

/* Adds Gaussian noise, by Box and Muller's method. Each deviation is the bits of a float. */
static void add_noise(uint64_t *random, int16_t *y, size_t count, const uint32_t *deviations) {
  for (; count > 0; count--, y++, deviations++) {
    const int64_t size = radius(uniform(random));
    const int64_t drawn = *y + times_float(size * cosine(uniform(random)) >> 30, READ(*deviations), 24);
    *y = (int16_t)(drawn < INT16_MIN ? INT16_MIN : drawn > INT16_MAX ? INT16_MAX : drawn);
  }
}

static void noise(const call_t *call, int16_t *y, size_t count, const uint32_t *deviations) {
  if (call->options && call->options->random) call->options->add_noise(call->options->random, y, count, deviations);
}
