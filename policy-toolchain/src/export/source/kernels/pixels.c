#include "frames.c"

typedef struct {
  size_t planes, height, width, channels;
  int32_t low, high;
  uint16_t left_shift, fraction_bits;
} picture_t;

/* Reads a picture, and keeps `depth` values for each pixel: the channels of every plane of its latest frames.
 * Without `has_started`, the frames before an episode are zeros. Returns how many values were out of range. */
static uint32_t pixels(int16_t *y, size_t depth, const call_t *call, size_t source, const picture_t *picture,
                       int16_t *has_started) {
  const size_t channels = READ(picture->channels), newest = READ(picture->planes) * channels;
  const int32_t low = READ(picture->low), high = READ(picture->high);
  const unsigned left_shift = READ(picture->left_shift), fraction_bits = READ(picture->fraction_bits);
  const size_t length = READ(picture->height) * READ(picture->width) * depth;
  const bool is_first = has_started && !*has_started;
  uint32_t clamped = 0;
  if (has_started) *has_started = 1;
  if (depth > newest && !is_first) {
    for (size_t pixel = 0; pixel < length; pixel += depth) drop_oldest(y + pixel, depth, newest);
  }
  for (size_t plane = depth - newest; plane < depth; plane += channels) {
    for (size_t pixel = plane; pixel < length; pixel += depth) {
      for (size_t channel = 0; channel < channels; channel++) {
        const int32_t given = fixed_at(call->observation, call->format, source++, fraction_bits);
        const int32_t value = clamp(given, low, high);
        clamped += value != given;
        y[pixel + channel] = (int16_t)(shift_left(value, left_shift) >> 16);
      }
    }
  }
  if (is_first) {
    for (size_t pixel = 0; pixel < length; pixel += depth) repeat_newest(y + pixel, depth, newest);
  }
  return clamped;
}
