/* What a test program needs of the machine that it runs on. No board has a C library, apart from the host and the AVR. */
#include <stdint.h>

void board_put(char letter);
int main(void);

static inline void board_print(const char *text) {
  while (*text) board_put(*text++);
}

static inline void board_print_hex(uint32_t number) {
  for (int shift = 28; shift >= 0; shift -= 4) board_put("0123456789abcdef"[number >> shift & 15]);
}
