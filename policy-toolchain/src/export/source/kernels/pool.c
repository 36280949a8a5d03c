#include "window.c"

/* Gives each channel's greatest value in each window, or else its mean, for which all outside the picture is zero. */
static void pool(int16_t *y, const int16_t *x, const window_t *window, bool takes_greatest) {
  const size_t channels = READ(window->channels), pitch = READ(window->columns.input) * channels;
  const uint32_t taps = (uint32_t)READ(window->rows.taps) * READ(window->columns.taps);
  for (size_t row = 0; row < READ(window->rows.count); row++) {
    span_t lines, pixels;
    clip(&lines, &window->rows, row);
    for (size_t column = 0; column < READ(window->columns.count); column++) {
      clip(&pixels, &window->columns, column);
      for (size_t channel = 0; channel < channels; channel++) {
        /* The offset keeps the sum from being negative, so that dividing it rounds down. */
        uint32_t sum = taps / 2 + (taps << 15);
        int32_t greatest = INT16_MIN;
        for (size_t line = lines.start; line < lines.start + lines.count; line++) {
          size_t place = line * pitch + pixels.start * channels + channel;
          for (size_t left = pixels.count; left > 0; left--, place += channels) {
            const int32_t value = x[place];
            sum += (uint32_t)value;
            if (value > greatest) greatest = value;
          }
        }
        *y++ = (int16_t)(takes_greatest ? greatest : (int32_t)(sum / taps) + INT16_MIN);
      }
    }
  }
}
