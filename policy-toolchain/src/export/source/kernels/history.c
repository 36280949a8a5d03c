#include "frames.c"

/* Appends a frame. In an episode's first call every frame is the new one, apart from the leading `padding`. */
static void history(int16_t *frames, size_t length, const int16_t *newest, size_t width, int16_t *has_started,
                    const int16_t *padding, size_t padded) {
  if (*has_started) drop_oldest(frames, length, width);
  for (size_t index = 0; index < width; index++) frames[length - width + index] = newest[index];
  if (!*has_started) {
    repeat_newest(frames, length, width);
    for (size_t index = 0; index < padded; index++) frames[index] = READ(padding[index]);
  }
  *has_started = 1;
}
