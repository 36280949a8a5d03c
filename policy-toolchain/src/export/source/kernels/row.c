/* Each row of weights has a bias, and a scale for its sum. */
typedef struct {
  int32_t bias;
  scale_t scale;
} row_t;

/* Turns a row's sum, which has its bias already, into its output. */
INLINE int16_t finish(int32_t sum, const row_t *row, bool relu, bool *is_clamped) {
  return saturate(rectify(scaled(sum, READ(row->scale)), relu), is_clamped);
}
