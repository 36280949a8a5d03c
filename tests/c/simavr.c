/* Runs firmware in simavr at 16 MHz, with its first UART on standard input and output.
 *
 * Usage: simavr CHIP FIRMWARE.elf [SECONDS | pty]. It stops after SECONDS of simulated time. With `pty` the UART is on
 * a new pseudo-terminal instead, whose path is printed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HERTZ 16000000
/* This is about the time of one byte at 115200 baud. */
#define CYCLES_PER_POLL 1400

static bool has_room;
static int input = STDIN_FILENO, output;

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
  const uint8_t byte = (uint8_t)value;
  if (write(output, &byte, 1) != 1) exit(EXIT_FAILURE);
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *is_on) { has_room = is_on; }

static void open_terminal(void) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  /* The other end stays open, so that the line outlasts each program that uses it. */
  if (terminal < 0 || unlockpt(terminal) != 0 || open(ptsname(terminal), O_RDWR | O_NOCTTY) < 0) exit(EXIT_FAILURE);
  dprintf(output, "%s\n", ptsname(terminal));
  input = output = terminal;
}

int main(int count, char **arguments) {
  static elf_firmware_t firmware;
  /* simavr's own messages must stay off the line. */
  output = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  avr_t *avr = count < 3 ? NULL : avr_make_mcu_by_name(arguments[1]);
  if (!avr || elf_read_firmware(arguments[2], &firmware) != 0) return EXIT_FAILURE;
  firmware.frequency = HERTZ;
  avr_init(avr);
  avr_load_firmware(avr, &firmware);

  uint32_t no_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, on_byte, NULL);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XON, on_flow, &has_room);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XOFF, on_flow, NULL);

  avr_cycle_count_t end = UINT64_MAX;
  if (count > 3 && strcmp(arguments[3], "pty") == 0) open_terminal();
  else if (count > 3) end = (avr_cycle_count_t)(atof(arguments[3]) * HERTZ);
  for (avr_cycle_count_t next_poll = 0; avr->cycle < end;) {
    const int state = avr_run(avr);
    if (state == cpu_Done || state == cpu_Crashed) return state == cpu_Crashed;
    if (avr->cycle >= next_poll) {
      struct pollfd waiting = {input, POLLIN, 0};
      uint8_t byte;
      next_poll = avr->cycle + CYCLES_PER_POLL;
      if (has_room && poll(&waiting, 1, 0) == 1 && read(input, &byte, 1) == 1) {
        avr_raise_irq(uart + UART_IRQ_INPUT, byte);
      }
    }
  }
  return EXIT_SUCCESS;
}
