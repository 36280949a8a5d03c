/* Starts QEMU's `sim` machine with the call0 convention, and prints and exits through its simulator calls. */
#include "board.h"
#include "xtensa_rom.c"

enum { EXIT = 1, WRITE = 4, STANDARD_OUTPUT = 1 };

static void ask_host(int operation, int first, const char *second, int third) {
  register int a2 __asm__("a2") = operation, a3 __asm__("a3") = first, a5 __asm__("a5") = third;
  register const char *a4 __asm__("a4") = second;
  __asm__ volatile("simcall" : "+r"(a2), "+r"(a3) : "r"(a4), "r"(a5) : "memory");
}

void board_put(char letter) { ask_host(WRITE, STANDARD_OUTPUT, &letter, 1); }

/* The core starts in exception mode, in which a LOOP does not repeat. */
void run_main(void) {
  __asm__ volatile("wsr %0, ps\n\trsync" : : "r"(0));
  ask_host(EXIT, main(), 0, 0);
}

__asm__(".pushsection .text\n.align 4\n.globl start\nstart: movi a1, stack_top\ncall0 run_main\n.popsection");
