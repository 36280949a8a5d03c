typedef struct {
  scale_t product, shift;
} modulation_t;

/* `x` holds a gain for each channel of `y`, and then a shift for each. Returns whether anything was clamped. */
static bool modulate(int16_t *y, size_t count, const int16_t *x, const modulation_t *scales, size_t channels) {
  bool is_clamped = false;
  for (; count > 0; count -= channels) {
    for (size_t channel = 0; channel < channels; channel++, y++) {
      const int32_t product = scaled((int32_t)*y * x[channel], READ(scales[channel].product));
      const int32_t shift = scaled(shift_left(x[channels + channel], 15), READ(scales[channel].shift));
      const int32_t first = saturate(product, &is_clamped);
      *y = saturate(first + saturate(shift, &is_clamped), &is_clamped);
    }
  }
  return is_clamped;
}
