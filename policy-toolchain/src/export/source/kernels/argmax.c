#include "random.c"

/* Returns e^(steps * step), or zero where that is beyond the 24 bits of a draw. `steps` is not positive. */
static float odds(int32_t steps, uint32_t step) {
  static const float terms[7] IN_FLASH = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
  const float exponent = times(fixed_to_float(steps, 0), from_bits(step));
  uint32_t halvings;
  float whole, rest, series;
  if (bits_of(size_of(exponent)) >= bits_of(20.0f)) return 0.0f;
  /* The nearest multiple of ln 2 is taken out in two parts, and a Taylor series covers the rest. */
  halvings = (uint32_t)float_to_fixed(bits_of(plus(times(size_of(exponent), 1.44269504f), 0.5f)), 24) >> 24;
  whole = fixed_to_float((int32_t)halvings, 0);
  rest = plus(plus(exponent, times(whole, 0.69314575f)), times(whole, 1.4286068e-6f));
  series = polynomial(plus(READ_FLOAT(terms[0]), over(rest, 5040.0f)), rest, terms + 1, 6);
  return from_bits(bits_of(series) - (halvings << 23));
}

/* Draws an index from the softmax of the allowed logits, of which `best` is the greatest. */
static size_t draw_choice(uint64_t *random, const int16_t *logits, size_t count, const bool *allowed, int16_t best,
                          uint32_t step) {
  float total = 0.0f, left;
  size_t chosen = 0;
  for (size_t index = 0; index < count; index++) {
    if (!allowed || allowed[index]) total = plus(total, odds(logits[index] - (int32_t)best, step));
  }
  left = times(uniform(random), total);
  for (size_t index = 0; index < count && bits_of(left) >> 31 == 0; index++) {
    const float own = !allowed || allowed[index] ? odds(logits[index] - (int32_t)best, step) : 0.0f;
    if (bits_of(own) != 0) chosen = index;
    left = plus(left, negated(own));
  }
  return chosen;
}

/* Sets one action to the index of the first greatest allowed logit, or to a draw. Its choices start at `first` in the
 * mask, and `step` is the bits of the float that a logit of 1 stands for. Returns whether any choice is allowed. */
OUT_OF_LINE bool argmax(const call_t *call, size_t action, const int16_t *logits, size_t count, size_t first,
                        uint32_t step) {
  const options_t *const options = call->options;
  const bool *const allowed = options && options->allowed ? options->allowed + first : NULL;
  int32_t best = INT32_MIN;
  size_t choice = 0;
  for (size_t index = 0; index < count; index++) {
    if (logits[index] > best && (!allowed || allowed[index])) {
      best = logits[index];
      choice = index;
    }
  }
  if (best == INT32_MIN) return false;
  if (options && options->random) {
    choice = options->draw_choice(options->random, logits, count, allowed, (int16_t)best, step);
  }
  set_action(call, action, (int32_t)choice, 0);
  return true;
}
