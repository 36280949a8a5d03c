/* The rate is what one step of the value adds, in 2^-64 of a turn. */
typedef struct {
  size_t index;
  uint16_t fraction_bits;
  int16_t offset;
  uint32_t rate_low, rate_high;
} angle_t;

/* Makes angles, of which 2^16 are a whole turn. It reads `x`, or without that the observation, from `first` on. */
static void phase(int16_t *y, size_t count, const int16_t *x, const call_t *call, size_t first, const angle_t *angle) {
  for (; count > 0; count--, angle++) {
    const size_t place = first + READ(angle->index);
    const int32_t value = x ? x[place] : fixed_at(call->observation, call->format, place, READ(angle->fraction_bits));
    const uint64_t rate = (uint64_t)READ(angle->rate_high) << 32 | READ(angle->rate_low);
    *y++ = (int16_t)((uint16_t)((uint64_t)value * rate >> 48) + (uint16_t)READ(angle->offset));
  }
}
