/* A row's sum has 40 bits. `upper` adds up the terms without their lowest 8 bits, and `whole` adds them modulo 2^32. */
typedef struct {
  uint32_t upper, whole;
} long_sum_t;

/* The inputs come negated, as two products then always add up within 32 bits. */
INLINE void add_pair(long_sum_t *sum, const int16_t *w, int32_t first, int32_t second) {
  const int32_t pair = w[0] * first + w[1] * second;
  sum->upper += (uint32_t)(pair >> 8);
  sum->whole += (uint32_t)pair;
}

/* Undoes the negation, and divides by 256. The difference between the two sums is what `upper` left out. */
INLINE int32_t shortened(const long_sum_t *sum) {
  return (int32_t)(0u - sum->upper - ((sum->whole - (sum->upper << 8) + 255) >> 8));
}

INLINE void add_two_rows16(int32_t sums[2], const int16_t *w, const int16_t *x, const int16_t *end) {
  long_sum_t first = {0, 0}, second = {0, 0};
  for (;; w += 16) {
    add_pair(&first, w + 0, -x[0], -x[1]);
    add_pair(&second, w + 4, -x[0], -x[1]);
    add_pair(&first, w + 2, -x[2], -x[3]);
    add_pair(&second, w + 6, -x[2], -x[3]);
    if ((x += 4) == end) break;
  }
  sums[0] += shortened(&first);
  sums[1] += shortened(&second);
}

INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  add_two_rows16(sums, tiles, x, x + inputs);
  add_two_rows16(sums + 2, tiles + 8, x, x + inputs);
  return tiles + 4 * inputs;
}
