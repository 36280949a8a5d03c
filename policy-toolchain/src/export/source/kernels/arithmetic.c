/* A scale has a multiplier in its upper half and a shift in its lower half. */
typedef uint32_t scale_t;

INLINE int32_t shift_left(int32_t value, unsigned bits) { return (int32_t)((uint32_t)value << bits); }

/* Returns the product without its lowest 16 bits. Two halves spare a small core the long multiply. */
INLINE int32_t times_half_word(int32_t value, int16_t factor) {
  return (int32_t)(int16_t)(value >> 16) * factor + (((int32_t)(uint16_t)value * factor) >> 16);
}

/* Returns value * multiplier / 2^(16 + shift), rounded down. */
INLINE int32_t scaled(int32_t value, scale_t scale) {
#if defined(USES_DSP) || defined(USES_HELIUM)
  __asm__("smulwt %0, %0, %1\n\tasr %0, %0, %1" : "+&r"(value) : "r"(scale));
  return value;
#else
  return times_half_word(value, (int16_t)(scale >> 16)) >> (scale & 31);
#endif
}

INLINE int32_t clamp(int32_t value, int32_t low, int32_t high) {
  return value < low ? low : value > high ? high : value;
}

/* Clamps to 16 bits, and sets `is_clamped` if that changes the value. */
INLINE int16_t saturate(int32_t value, bool *is_clamped) {
#if defined(USES_DSP) || defined(USES_HELIUM)
  const int32_t given = value;
  __asm__("ssat %0, #16, %1" : "=r"(value) : "r"(given));
  if (value != given) *is_clamped = true;
#else
  if (RARELY(value != (int16_t)value)) {
    *is_clamped = true;
    value = (value >> 31) ^ INT16_MAX;
  }
#endif
  return (int16_t)value;
}

/* Turns a negative value to zero if `relu` is set. A mask is faster than a branch, except where shifts go bit by bit. */
INLINE int32_t rectify(int32_t value, bool relu) {
#if defined(__AVR__)
  return relu && value < 0 ? 0 : value;
#else
  return value & ~((value >> 31) & -(int32_t)relu);
#endif
}

INLINE void clear(int16_t *values, size_t count) {
  while (count--) *values++ = 0;
}
