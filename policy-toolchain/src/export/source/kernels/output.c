typedef struct {
  int32_t low, high, offset, multiplier;
  uint16_t shift, fraction_bits;
} output_t;

/* Rescales each value to its actuator's units, and clips it to that actuator's limits. */
static void output(const call_t *call, size_t action, const int16_t *x, size_t count, const output_t *scaling) {
  for (; count > 0; count--, action++, scaling++) {
    const int32_t low = READ(scaling->low), high = READ(scaling->high);
    const int64_t value = READ(scaling->offset) + ((int64_t)*x++ * READ(scaling->multiplier) >> READ(scaling->shift));
    set_action(call, action, value < low ? low : value > high ? high : (int32_t)value, READ(scaling->fraction_bits));
  }
}
