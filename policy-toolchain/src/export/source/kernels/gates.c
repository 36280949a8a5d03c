/* Two dense layers have made each gate's sums: one from the input, and one from the state. The left shifts turn
 * them into Q16.16. */
typedef struct {
  const int16_t *given, *recalled;
  unsigned given_shift, recalled_shift;
  const uint16_t *tanh_ends;
} gates_t;

INLINE int32_t given_sum(const gates_t *gates, size_t index) {
  return shift_left(gates->given[index], gates->given_shift);
}

INLINE int32_t recalled_sum(const gates_t *gates, size_t index) {
  return shift_left(gates->recalled[index], gates->recalled_shift);
}

/* Returns tanh of a value in Q16.16, as a count of 2^-15. */
static int32_t squash(const gates_t *gates, int32_t value) {
  const int32_t size = clamp(value < 0 ? -value : value, 0, 0x7ffff);
  const int32_t start = READ(gates->tanh_ends[size >> 11]), end = READ(gates->tanh_ends[(size >> 11) + 1]);
  const int32_t result = start + (((end - start) * (size & 2047) + 1024) >> 11);
  return value < 0 ? -result : result;
}

static int32_t sigmoid(const gates_t *gates, size_t index) {
  return (32769 + squash(gates, (given_sum(gates, index) + recalled_sum(gates, index)) >> 1)) >> 1;
}

/* Returns value * gate / 2^15, to the nearest. */
INLINE int32_t gated(int32_t value, int32_t gate) {
  return (value >> 15) * gate + (((value & 32767) * gate + 16384) >> 15);
}
