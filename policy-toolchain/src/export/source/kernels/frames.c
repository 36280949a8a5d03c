/* Moves each frame of `width` values to the place of the one before. */
static void drop_oldest(int16_t *frames, size_t length, size_t width) {
  for (size_t index = width; index < length; index++) frames[index - width] = frames[index];
}

/* Makes every frame the last one. */
static void repeat_newest(int16_t *frames, size_t length, size_t width) {
  for (size_t index = length; index > width; index--) frames[index - 1 - width] = frames[index - 1];
}
