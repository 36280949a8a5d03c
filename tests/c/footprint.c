/* Prints the bytes of stack that the library `net` takes to test itself and to act. With EMPTY it leaves the library out. */
#include "board.h"
#include "net.h"

#define PAINT 0xa5a5a5a5u
#define PAINTED_WORDS 1024

int main(void) {
  float observation[NET_INPUTS], action[NET_OUTPUTS];
  volatile uint32_t *top;
  size_t depth = PAINTED_WORDS;
  int status = 0;
  for (size_t index = 0; index < NET_INPUTS; index++) ((volatile float *)observation)[index] = 0.25f;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (size_t index = 1; index <= PAINTED_WORDS; index++) *(top - index) = PAINT;
#ifndef EMPTY
  static net_state_t state;
  status = net_self_test(&state) || net_act(&state, observation, action);
#endif
  (void)action;
  while (depth > 0 && *(top - depth) == PAINT) depth--;
  board_print_hex((uint32_t)(4 * depth));
  return status;
}
