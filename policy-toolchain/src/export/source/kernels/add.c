/* A channel's two factors count steps of 2^-14. */
typedef struct {
  int16_t own, other;
} factors_t;

/* Adds `x` to `y`. Returns whether a sum was clamped. */
static bool add(int16_t *y, const int16_t *x, size_t count, const factors_t *factors, size_t channels) {
  bool is_clamped = false;
  for (; count > 0; count -= channels) {
    for (const factors_t *pair = factors; pair != factors + channels; pair++, x++, y++) {
      const int32_t sum = (int32_t)*y * READ(pair->own) + (int32_t)*x * READ(pair->other);
      *y = saturate((sum + 8192) >> 14, &is_clamped);
    }
  }
  return is_clamped;
}
