typedef struct {
  size_t source, target;
  int32_t source_step, target_step;
  size_t count;
} run_t;

/* Copies runs of evenly spaced values. */
static void gather(int16_t *y, const int16_t *x, const run_t *run, size_t runs) {
  for (; runs > 0; runs--, run++) {
    const size_t source_step = (size_t)READ(run->source_step), target_step = (size_t)READ(run->target_step);
    size_t source = READ(run->source), target = READ(run->target);
    for (size_t left = READ(run->count); left > 0; left--, source += source_step, target += target_step) {
      y[target] = x[source];
    }
  }
}
