#include "gates.c"

/* The gates are in the order reset, update, candidate. */
static void gru(int16_t *state, size_t units, const int16_t *given, unsigned given_shift, const int16_t *recalled,
                unsigned recalled_shift, const uint16_t *tanh_ends) {
  const gates_t gates = {given, recalled, given_shift, recalled_shift, tanh_ends};
  for (size_t unit = 0; unit < units; unit++) {
    const int32_t reset = gated(recalled_sum(&gates, 2 * units + unit), sigmoid(&gates, unit));
    const int32_t candidate = squash(&gates, given_sum(&gates, 2 * units + unit) + reset);
    const int32_t kept = gated(state[unit] - candidate, sigmoid(&gates, units + unit));
    state[unit] = (int16_t)clamp(candidate + kept, INT16_MIN, INT16_MAX);
  }
}
