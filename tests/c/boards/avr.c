/* Prints to the first UART. simavr.c ends the run when the core sleeps with interrupts off. */
#include <avr/io.h>
#include <avr/sleep.h>

#include "board.h"

void board_put(char letter) {
  UCSR0B = 1 << TXEN0;
  while (!(UCSR0A & 1 << UDRE0)) {}
  UDR0 = (uint8_t)letter;
}

__attribute__((destructor)) static void finish(void) {
  sleep_enable();
  sleep_cpu();
}
