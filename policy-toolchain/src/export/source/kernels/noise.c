#include "random.c"

/* Returns sqrt(-2 ln u). The logarithm is a polynomial of the mantissa, and the root one Newton step from a guess. */
static float radius(float u) {
  static const float terms[4] IN_FLASH = {0.44717955f, -1.4699568f, 2.8212026f, -1.7417939f};
  const uint32_t inverse = bits_of(over(1.0f, u));
  const float whole = times(fixed_to_float((int32_t)(inverse >> 23) - 127, 0), 0.69314718f);
  const float logarithm = plus(whole, polynomial(-0.056570851f, from_bits((inverse & 0x7fffff) | 0x3f800000), terms, 4));
  /* The logarithm counts as at least 2^-23. */
  const float square = times(2.0f, from_bits((uint32_t)clamp((int32_t)bits_of(logarithm), 0x34000000, INT32_MAX)));
  const float guess = from_bits((bits_of(square) + 0x3f800000) >> 1);
  return times(0.5f, plus(guess, over(square, guess)));
}

/* Returns the cosine of a part of a turn, as a parabola with one correction. */
static float cosine(float u) {
  const float turns = times(times(6.2831853f, u), 0.15915494f);
  const float centred = plus(turns, bits_of(plus(turns, 0.25f)) < bits_of(1.0f) ? -0.25f : -1.25f);
  const float parabola = times(centred, times(16.0f, plus(size_of(centred), -0.5f)));
  return plus(parabola, times(times(0.225f, parabola), plus(size_of(parabola), -1.0f)));
}

/* Adds Gaussian noise, by Box and Muller's method. Each deviation is the bits of a float. */
static void add_noise(uint64_t *random, int16_t *y, size_t count, const uint32_t *deviations) {
  for (; count > 0; count--, y++, deviations++) {
    const float size = radius(uniform(random)), normal = times(size, cosine(uniform(random)));
    const float drawn = plus(fixed_to_float(*y, 0), times(from_bits(READ(*deviations)), normal));
    *y = (int16_t)clamp(float_to_fixed(bits_of(drawn), 0), INT16_MIN, INT16_MAX);
  }
}

static void noise(const call_t *call, int16_t *y, size_t count, const uint32_t *deviations) {
  if (call->options && call->options->random) call->options->add_noise(call->options->random, y, count, deviations);
}
