/* A choice has one value for when it is not the index, and one for when it is. */
typedef struct {
  int16_t cold, hot;
} choice_t;

/* Spreads one index over a value for each choice. Returns whether the index was out of range. */
static bool onehot(int16_t *y, size_t count, const void *values, format_t format, size_t place,
                   const choice_t *choices) {
  const int32_t given = fixed_at(values, format, place, 0), index = clamp(given, 0, (int32_t)count - 1);
  for (size_t choice = 0; choice < count; choice++) y[choice] = READ(choices[choice].cold);
  y[index] = READ(choices[index].hot);
  return index != given;
}
