typedef struct {
  int16_t gain, negative_gain;
  int32_t bias;
  uint32_t shift;
  int16_t low, high;
} affine_t;

/* Works in place. Returns whether a result was clamped to 16 bits: a narrower bound is the network's own clip. */
static bool affine(int16_t *y, size_t count, const affine_t *all, size_t channels) {
  bool is_clamped = false;
  for (; count > 0; count -= channels) {
    for (const affine_t *own = all; own != all + channels; own++, y++) {
      const int32_t gain = *y < 0 ? READ(own->negative_gain) : READ(own->gain);
      const int32_t result = (*y * gain + READ(own->bias)) >> READ(own->shift);
      *y = (int16_t)clamp(result, READ(own->low), READ(own->high));
      is_clamped |= *y != result && *y == (result < 0 ? INT16_MIN : INT16_MAX);
    }
  }
  return is_clamped;
}
