/* Along one axis, `count` windows of `taps` inputs start at `origin`, `stride` apart. Their outputs go to `first`,
 * `step` apart. */
typedef struct {
  int32_t origin;
  uint16_t input, taps, stride, count, first, step;
} axis_t;

/* A picture's values are in the order row, column, channel. */
typedef struct {
  axis_t rows, columns;
  size_t channels, filters, output_width;
} window_t;

/* This is the part of a window that lies within the picture, with the number of taps `before` it. */
typedef struct {
  size_t start, count, before;
} span_t;

static void clip(span_t *span, const axis_t *axis, size_t position) {
  const int32_t start = READ(axis->origin) + (int32_t)position * READ(axis->stride);
  const int32_t input = READ(axis->input), taps = READ(axis->taps);
  span->start = (size_t)clamp(start, 0, input);
  span->count = (size_t)clamp(start + taps, 0, input) - span->start;
  span->before = (size_t)clamp(-start, 0, taps);
}
