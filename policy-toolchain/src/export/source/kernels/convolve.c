#include "block.c"
#include "window.c"

/* Copies each window to the input of a dense layer, with zeros outside the picture, and that layer's output to a pixel.
 * A transposed convolution is one of these for each phase of its stride. Returns whether an output was clamped. */
static bool convolve(int16_t *y, const int16_t *x, const window_t *window, bool (*dense)(int16_t *, const dense_t *),
                     int16_t *scratch, const dense_t *layer) {
  const axis_t *down = &window->rows, *across = &window->columns;
  const size_t channels = READ(window->channels), filters = READ(window->filters);
  const size_t pitch = READ(across->input) * channels, patch_pitch = READ(across->taps) * channels;
  int16_t *const patch = scratch + READ(layer->source), *const results = scratch + READ(layer->target);
  bool is_clamped = false;
  for (size_t row = 0; row < READ(down->count); row++) {
    const size_t line = (READ(down->first) + row * READ(down->step)) * READ(window->output_width);
    span_t lines, pixels;
    clip(&lines, down, row);
    for (size_t column = 0; column < READ(across->count); column++) {
      int16_t *const pixel = y + (line + READ(across->first) + column * READ(across->step)) * filters;
      clip(&pixels, across, column);
      if (lines.count < READ(down->taps) || pixels.count < READ(across->taps)) clear(patch, READ(layer->inputs));
      for (size_t tap = 0; tap < lines.count; tap++) {
        const int16_t *from = x + (lines.start + tap) * pitch + pixels.start * channels;
        int16_t *to = patch + (lines.before + tap) * patch_pitch + pixels.before * channels;
        for (size_t left = pixels.count * channels; left > 0; left--) *to++ = *from++;
      }
      is_clamped |= dense(scratch, layer);
      for (size_t filter = 0; filter < filters; filter++) pixel[filter] = results[filter];
    }
  }
  return is_clamped;
}
