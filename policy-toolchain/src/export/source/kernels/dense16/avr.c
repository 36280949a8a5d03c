/* A weight's lower byte is a fraction, so its products start one byte below the sum. */
#define ADD_PRODUCT16                                                                                          \
  "lpm %[weight], Z+\n\t" LOAD_VALUE "mul %[weight], %A[value]\n\tclr %[sign]\n\tadd %[fraction], r0\n\t"      \
  "adc %A[sum], r1\n\tadc %B[sum], %[sign]\n\tadc %C[sum], %[sign]\n\tadc %D[sum], %[sign]\n\t"                \
  "mulsu %B[value], %[weight]\n\tsbc %[sign], %[sign]\n\t"                                                     \
  "add %A[sum], r0\n\tadc %B[sum], r1\n\tadc %C[sum], %[sign]\n\tadc %D[sum], %[sign]\n\t"                     \
  "lpm %[weight], Z+\n\t" ADD_PRODUCT("%[weight]")

/* The weights come from flash through Z, and the values through X. */
OUT_OF_LINE int32_t add_row16(int32_t sum, const int16_t *w, const int16_t *x, const int16_t *end) {
  uint8_t fraction = 0;
  do {
    uint8_t weight, sign;
    int16_t value;
    __asm__(ADD_PRODUCT16 ADD_PRODUCT16 ADD_PRODUCT16 ADD_PRODUCT16 "adiw r30, 24\n\tclr __zero_reg__"
            : [sum] "+r"(sum), [fraction] "+r"(fraction), "+z"(w), "+x"(x), [weight] "=a"(weight), [value] "=a"(value),
              [sign] "=r"(sign)
            :
            : "memory");
  } while (x != end);
  return sum;
}

INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  for (uint8_t row = 0; row < 4; row++) sums[row] = add_row16(sums[row], tiles + 4 * row, x, x + inputs);
  return tiles + 4 * inputs;
}
