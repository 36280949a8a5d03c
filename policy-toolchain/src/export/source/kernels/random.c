/* Sampling is the one part that computes with floats. Each operation goes through memory, so that no compiler option
 * can fuse or reorder two of them, and a seed draws the same everywhere. */
OUT_OF_LINE float plus(float first, float second) {
  volatile float left = first, right = second, sum = left + right;
  return sum;
}

OUT_OF_LINE float times(float first, float second) {
  volatile float left = first, right = second, product = left * right;
  return product;
}

OUT_OF_LINE float over(float first, float second) {
  volatile float left = first, right = second, quotient = left / right;
  return quotient;
}

INLINE float from_bits(uint32_t bits) {
  float_bits_t both;
  both.bits = bits;
  return both.real;
}

INLINE float negated(float real) { return from_bits(bits_of(real) ^ 0x80000000u); }

INLINE float size_of(float real) { return from_bits(bits_of(real) & 0x7fffffffu); }

/* Continues Horner's rule from `sum`, with the terms of the lower powers. */
OUT_OF_LINE float polynomial(float sum, float point, const float *terms, size_t count) {
  for (; count > 0; count--, terms++) sum = plus(READ_FLOAT(*terms), times(sum, point));
  return sum;
}

/* Returns a number strictly between 0 and 1, from SplitMix64. */
OUT_OF_LINE float uniform(uint64_t *random) {
  uint64_t bits = *random += 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return fixed_to_float((int32_t)(bits >> 40) | 1, 24);
}
