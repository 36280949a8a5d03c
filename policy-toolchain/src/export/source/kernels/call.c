/* These are the types that an observation can have. The self-test's observations are stored in flash. */
typedef enum { FLOATS, FIXED, BYTES, STORED } format_t;

/* The sampler's functions are pointers, so that a program that takes no options links neither. */
typedef struct {
  const bool *allowed;
  uint64_t *random;
  size_t (*draw_choice)(uint64_t *, const int16_t *, size_t, const bool *, int16_t, uint32_t);
  void (*add_noise)(uint64_t *, int16_t *, size_t, const uint32_t *);
} options_t;

/* These are one call's arguments. It may have no options. */
typedef struct {
  const void *observation;
  void *action;
  const options_t *options;
  format_t format;
} call_t;

/* Floats are handled as bits, so that no compiler option can change a result, and no FPU is needed. */
typedef union {
  float real;
  uint32_t bits;
} float_bits_t;

INLINE uint32_t bits_of(float real) {
  float_bits_t both;
  both.real = real;
  return both.bits;
}

/* Returns the nearest count of steps of 2^-fraction_bits. A tie goes away from zero. */
static int32_t float_to_fixed(uint32_t bits, unsigned fraction_bits) {
  /* This shift leaves the significand as a count of half steps. */
  const int shift = 157 - (int)(bits << 1 >> 24) - (int)fraction_bits;
  int32_t size;
  if (shift < 0) return bits >> 31 ? INT32_MIN : INT32_MAX;
  size = shift < 32 ? (int32_t)((((bits << 8 | 0x80000000u) >> shift) + 1) >> 1) : 0;
  return bits >> 31 ? -size : size;
}

/* Returns the float that is nearest to a count of steps of 2^-fraction_bits. A tie goes to the even one. */
static float fixed_to_float(int32_t value, unsigned fraction_bits) {
  uint32_t size = value < 0 ? 0u - (uint32_t)value : (uint32_t)value, exponent = 157 - fraction_bits;
  float_bits_t both;
  for (unsigned shift = 16; shift > 0; shift >>= 1) {
    if (size >> (32 - shift) == 0) {
      size <<= shift;
      exponent -= shift;
    }
  }
  /* The significand's leading one, and any carry from rounding, add to the exponent. */
  size = (exponent << 23) + (size >> 8) + ((size & 255) + (size >> 8 & 1) > 128);
  both.bits = value == 0 ? 0 : ((uint32_t)value & 0x80000000u) | size;
  return both.real;
}

/* Returns one value of an observation or an action, in fixed point. */
INLINE int32_t fixed_at(const void *values, format_t format, size_t index, unsigned fraction_bits) {
  if (format == FLOATS) return float_to_fixed(bits_of(((const float *)values)[index]), fraction_bits);
  if (format == BYTES) {
    const int32_t whole = ((const uint8_t *)values)[index];
    return whole <= INT32_MAX >> fraction_bits ? whole << fraction_bits : INT32_MAX;
  }
  if (format == STORED) return READ(((const int32_t *)values)[index]);
  return ((const int32_t *)values)[index];
}

static bool are_finite(const float *values, size_t count) {
  while (count > 0 && bits_of(values[count - 1]) << 1 >> 24 != 255) count--;
  return count == 0;
}

INLINE format_t action_format(const call_t *call) { return call->format == FLOATS ? FLOATS : FIXED; }

INLINE void set_action(const call_t *call, size_t index, int32_t value, unsigned fraction_bits) {
  if (call->format == FLOATS) ((float *)call->action)[index] = fixed_to_float(value, fraction_bits);
  else ((int32_t *)call->action)[index] = value;
}
