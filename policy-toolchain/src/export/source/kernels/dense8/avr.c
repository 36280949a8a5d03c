/* The weights come from flash through Z, and the values through X. */
OUT_OF_LINE int32_t add_row8(int32_t sum, const int8_t *w, const int16_t *x, const int16_t *end) {
  do {
    uint8_t weight, third, sign;
    int16_t value;
    __asm__("lpm %[weight], Z+\n\tlpm %[third], Z+\n\t" LOAD_VALUE ADD_PRODUCT("%[weight]")
            "lpm %[weight], Z+\n\t" LOAD_VALUE ADD_PRODUCT("%[weight]")
            "lpm %[weight], Z\n\t" LOAD_VALUE ADD_PRODUCT("%[third]")
            LOAD_VALUE ADD_PRODUCT("%[weight]")
            "adiw r30, 13\n\tclr __zero_reg__"
            : [sum] "+r"(sum), "+z"(w), "+x"(x), [weight] "=a"(weight), [third] "=a"(third), [value] "=a"(value),
              [sign] "=r"(sign)
            :
            : "memory");
  } while (x != end);
  return sum;
}

INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  for (uint8_t row = 0; row < 4; row++) sums[row] = add_row8(sums[row], tiles + 4 * row, x, x + inputs);
  return tiles + 4 * inputs;
}
