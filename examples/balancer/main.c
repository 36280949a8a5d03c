/* Firmware for QEMU's Cortex-M4, in which the exported policy drives the simulated robot over a UART.
 * It does without Arduino what the library's Link sketch does. */
#include "robot_link.h"

typedef struct { volatile uint32_t data, state, control, interrupts, divider; } uart_t;
#define UART ((uart_t *)0x40004000)
#define COUNTER (*(volatile uint32_t *)0x40028018)
enum { SENDING = 1, RECEIVED = 2, ENABLE_BOTH = 3, LEAST_DIVIDER = 16 };

static void send_byte(uint8_t byte) {
  while (UART->state & SENDING) {}
  UART->data = byte;
}

static uint32_t read_counter(void) { return COUNTER; }

int main(void) {
  UART->divider = LEAST_DIVIDER;
  UART->control = ENABLE_BOTH;
  robot_link_start(send_byte, read_counter, false);
  for (;;) {
    if (UART->state & RECEIVED) robot_link_receive((uint8_t)UART->data);
  }
}
