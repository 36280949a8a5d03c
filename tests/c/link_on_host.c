/* Gives the link of the library `net` the bytes of standard input, and prints its replies. */
#include <stdio.h>

#include "net_link.h"

static void send(uint8_t value) { putchar(value); }

static uint32_t count(void) {
  static uint32_t calls;
  calls++;
  return calls * calls;
}

int main(void) {
  net_link_start(send, count, false);
  for (int value; (value = getchar()) != EOF;) net_link_receive((uint8_t)value);
  return 0;
}
