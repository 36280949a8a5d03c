#include "random.c"

/* Returns e^(-steps * step) in Q30, from the Taylor series of 2^-x. */
static uint32_t odds(int32_t steps, uint32_t step) {
  static const int32_t terms[10] IN_FLASH = {109,      1419,     16377,     165394,    1431680,
                                             10327387, 59597083, 257941248, 744261118, 1073741824};
  const int32_t log2_e = 6051102;
  const int64_t exponent = times_float((int64_t)steps * log2_e, step, -2);
  return exponent >> 24 > 30 ? 0 : (uint32_t)alternating(terms, 10, (uint32_t)exponent << 8) >> (exponent >> 24);
}

/* Draws an index from the softmax of the allowed logits, of which `best` is the greatest. */
static size_t draw_choice(uint64_t *random, const int16_t *logits, size_t count, const bool *allowed, int16_t best,
                          uint32_t step) {
  const uint32_t share = uniform(random);
  uint64_t total = 0, drawn;
  size_t index;
  for (index = 0; index < count; index++) {
    if (!allowed || allowed[index]) total += odds((int32_t)best - logits[index], step);
  }
  drawn = (total >> 24) * share + ((total & 0xffffff) * share >> 24);
  for (index = 0, total = 0; total <= drawn; index++) {
    if (!allowed || allowed[index]) total += odds((int32_t)best - logits[index], step);
  }
  return index - 1;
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
