static void copy(int16_t *y, const int16_t *x, size_t count, bool relu) {
  for (size_t index = 0; index < count; index++) y[index] = (int16_t)rectify(x[index], relu);
}
