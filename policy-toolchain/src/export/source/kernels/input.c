typedef struct {
  int32_t low, high;
  scale_t scale;
  uint16_t left_shift, fraction_bits;
} input_t;

/* Clamps each value to its own range, and spreads that range over 16 bits. Returns how many were out of range. */
OUT_OF_LINE uint32_t input(int16_t *y, size_t count, const void *values, format_t format, size_t first,
                           const input_t *scaling) {
  uint32_t clamped = 0;
  for (; count > 0; count--, first++, scaling++) {
    const int32_t given = fixed_at(values, format, first, READ(scaling->fraction_bits));
    const int32_t low = READ(scaling->low), high = READ(scaling->high), value = clamp(given, low, high);
    const int32_t spread = shift_left(value - ((low >> 1) + (high >> 1)), READ(scaling->left_shift));
    bool is_at_limit;
    clamped += value != given;
    *y++ = saturate(scaled(spread, READ(scaling->scale)), &is_at_limit);
  }
  return clamped;
}
