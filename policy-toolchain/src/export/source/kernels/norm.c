typedef struct {
  int32_t bias;
  int16_t gain;
  uint16_t shift;
} column_t;

/* Writes `variance` as v * 4^exponent, with v from 2^28 to below 2^30. Returns 2^29 / sqrt(v), rounded down. */
static int16_t inverse_root(uint64_t variance, int *exponent) {
  uint32_t inverse = 1u << 14, mantissa;
  for (*exponent = 17; variance >> 62 == 0; variance <<= 2) --*exponent;
  mantissa = (uint32_t)(variance >> 34);
  for (uint32_t bit = 1u << 13; bit > 0; bit >>= 1) {
    const uint32_t tried = inverse | bit;
    if ((uint64_t)(tried * tried) * mantissa <= (uint64_t)1 << 58) inverse = tried;
  }
  return (int16_t)inverse;
}

/* LayerNorm of each row, or RMS normalisation if it is not centred. Returns whether a result was clamped. */
static bool norm(int16_t *y, size_t count, const column_t *columns, size_t length, uint64_t epsilon, bool is_centred,
                 bool relu) {
  bool is_clamped = false;
  for (; count > 0; count -= length) {
    int32_t sum = 0;
    uint64_t squares = 0;
    int exponent;
    int16_t inverse;
    for (size_t index = 0; index < length; index++) {
      sum += y[index];
      squares += (uint32_t)((int32_t)y[index] * y[index]);
    }
    if (!is_centred) sum = 0;
    inverse = inverse_root(squares * length - (uint64_t)((int64_t)sum * sum) + epsilon, &exponent);
    for (const column_t *column = columns; column != columns + length; column++, y++) {
      const int32_t distance = *y * (int32_t)length - sum;
      const int32_t deviation = exponent < 8 ? shift_left(distance, (unsigned)(8 - exponent)) : distance >> (exponent - 8);
      const int32_t product = times_half_word(times_half_word(deviation, inverse), READ(column->gain));
      *y = saturate(rectify((product + READ(column->bias)) >> READ(column->shift), relu), &is_clamped);
    }
  }
  return is_clamped;
}
