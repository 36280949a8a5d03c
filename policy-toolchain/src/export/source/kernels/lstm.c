#include "gates.c"

/* The gates are in the order input, forget, candidate, output. After the state's outputs come its cells, each in two
 * halves with the lower first. Returns whether a cell was clamped. */
static bool lstm(int16_t *state, size_t units, const int16_t *given, unsigned given_shift, const int16_t *recalled,
                 unsigned recalled_shift, const uint16_t *tanh_ends) {
  const gates_t gates = {given, recalled, given_shift, recalled_shift, tanh_ends};
  int16_t *halves = state + (units + 3) / 4 * 4;
  bool is_clamped = false;
  for (size_t unit = 0; unit < units; unit++, halves += 2) {
    const int32_t stored = shift_left(halves[1], 16) | (uint16_t)halves[0];
    const int32_t kept = clamp(stored, -0x20000000, 0x20000000);
    const int32_t sum = given_sum(&gates, 2 * units + unit) + recalled_sum(&gates, 2 * units + unit);
    const int32_t added = gated(2 * squash(&gates, sum), sigmoid(&gates, unit));
    const int32_t cell = gated(kept, sigmoid(&gates, units + unit)) + added;
    const int32_t output = gated(squash(&gates, cell), sigmoid(&gates, 3 * units + unit));
    is_clamped |= kept != stored;
    halves[0] = (int16_t)cell;
    halves[1] = (int16_t)(cell >> 16);
    state[unit] = (int16_t)clamp(output, INT16_MIN, INT16_MAX);
  }
  return is_clamped;
}
