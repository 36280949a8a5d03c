#include "row.c"
#include "window.c"

/* A convolution whose filters each read `depth` channels, and share them with `per_group` filters in all.
 * Returns whether an output was clamped. */
static bool grouped(int16_t *y, const int16_t *x, const window_t *window, size_t depth, size_t per_group,
                    const int16_t *weights, const row_t *rows, bool relu) {
  const size_t channels = READ(window->channels), pitch = READ(window->columns.input) * channels;
  const size_t filter_pitch = READ(window->columns.taps) * depth, length = READ(window->rows.taps) * filter_pitch;
  bool is_clamped = false;
  for (size_t row = 0; row < READ(window->rows.count); row++) {
    span_t lines, pixels;
    clip(&lines, &window->rows, row);
    for (size_t column = 0; column < READ(window->columns.count); column++) {
      size_t filter = 0;
      clip(&pixels, &window->columns, column);
      for (size_t group = 0; group < channels; group += depth) {
        for (size_t member = 0; member < per_group; member++, filter++) {
          int32_t sum = READ(rows[filter].bias);
          for (size_t line = 0; line < lines.count; line++) {
            size_t value = (lines.start + line) * pitch + pixels.start * channels + group;
            size_t weight = filter * length + (lines.before + line) * filter_pitch + pixels.before * depth;
            for (size_t pixel = 0; pixel < pixels.count; pixel++, value += channels, weight += depth) {
              for (size_t at = 0; at < depth; at++) sum += (int32_t)READ(weights[weight + at]) * x[value + at];
            }
          }
          *y++ = finish(sum, rows + filter, relu, &is_clamped);
        }
      }
    }
  }
  return is_clamped;
}
