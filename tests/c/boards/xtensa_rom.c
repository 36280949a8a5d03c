/* An ESP8266 has these routines in its ROM, so its libgcc leaves them out. The floats here are never NaN, and a result
 * that is too small to be normal becomes zero. */
#include <stdint.h>

#define SIGN 0x80000000u
#define INFINITE 0x7f800000u

uint64_t __muldi3(uint64_t first, uint64_t second) {
  uint64_t product = 0;
  for (; second != 0; first <<= 1, second >>= 1) product += second & 1 ? first : 0;
  return product;
}

uint64_t __umulsidi3(uint32_t first, uint32_t second) { return __muldi3(first, second); }

uint32_t __udivsi3(uint32_t dividend, uint32_t divisor) {
  uint32_t quotient = 0;
  for (int bit = 31; bit >= 0; bit--) {
    if (dividend >> bit >= divisor) {
      dividend -= divisor << bit;
      quotient |= 1u << bit;
    }
  }
  return quotient;
}

static uint32_t significand(uint32_t real) { return real & INFINITE ? (real & 0x7fffff) | 0x800000 : 0; }

static int exponent(uint32_t real) { return (int)(real >> 23 & 255) - 150; }

/* Returns the float that is nearest to size * 2^power. */
static uint32_t nearest(uint32_t sign, uint64_t size, int power) {
  if (size == 0) return 0;
  for (power += 189; size >> 63 == 0; size <<= 1) power--;
  if (power < 0 || power >= 254) return (sign & SIGN) | (power < 0 ? 0 : INFINITE);
  const uint32_t kept = (uint32_t)(size >> 40);
  return (sign & SIGN) | (((uint32_t)power << 23) + kept + ((size << 24 | (kept & 1)) > (uint64_t)1 << 63));
}

/* Floats are passed as their bits, since these cores have no float registers. */
uint32_t __addsf3(uint32_t first, uint32_t second) {
  if (first << 1 < second << 1) return __addsf3(second, first);
  const int gap = exponent(first) - exponent(second);
  const uint64_t large = (uint64_t)significand(first) << 38, small = (uint64_t)significand(second) << (gap < 38 ? 38 - gap : 0);
  return nearest(first, (first ^ second) & SIGN ? large - small : large + small, exponent(first) - 38);
}

uint32_t __mulsf3(uint32_t first, uint32_t second) {
  return nearest(first ^ second, __muldi3(significand(first), significand(second)), exponent(first) + exponent(second));
}

uint32_t __divsf3(uint32_t first, uint32_t second) {
  uint32_t rest = significand(first), quotient = 0;
  for (int bit = 0; bit < 30; bit++, rest <<= 1, quotient <<= 1) {
    if (rest >= significand(second)) {
      rest -= significand(second);
      quotient |= 1;
    }
  }
  return nearest(first ^ second, quotient | (rest != 0), exponent(first) - exponent(second) - 30);
}
