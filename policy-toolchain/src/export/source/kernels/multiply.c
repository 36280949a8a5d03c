/* Multiplies `y` by `x`, which repeats if it is shorter. Returns whether a product was clamped. */
static bool multiply(int16_t *y, size_t outputs, const int16_t *x, size_t inputs, const scale_t *scales,
                     size_t channels) {
  bool is_clamped = false;
  for (; outputs > 0; outputs -= inputs) {
    for (const int16_t *pixel = x; pixel != x + inputs; pixel += channels) {
      for (size_t channel = 0; channel < channels; channel++, y++) {
        const int32_t doubled = scaled((int32_t)*y * pixel[channel], READ(scales[channel]));
        *y = saturate((doubled + 1) >> 1, &is_clamped);
      }
    }
  }
  return is_clamped;
}
