/* Starts QEMU's `virt` machine, prints to its UART, and exits through its test device. */
#include "board.h"

#define UART (*(volatile uint8_t *)0x10000000)
#define FINISHER (*(volatile uint32_t *)0x100000)
enum { HAS_FINISHED = 0x5555, HAS_FAILED = 0x13333 };

void board_put(char letter) { UART = (uint8_t)letter; }

void run_main(void) { FINISHER = main() == 0 ? HAS_FINISHED : HAS_FAILED; }

__asm__(".pushsection .start, \"ax\"\n.globl start\nstart: la sp, stack_top\nj run_main\n.popsection");
