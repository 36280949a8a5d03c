/* Starts any Cortex-M, and prints and exits through semihosting. */
#include "board.h"

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88)
#define FPU_ON (0xfu << 20)
enum { WRITE_CHARACTER = 3, EXIT = 0x18, HAS_FAILED = 0x20023, HAS_FINISHED = 0x20026 };

extern char stack_top[];

static void ask_host(uint32_t operation, uintptr_t argument) {
  register uint32_t r0 __asm__("r0") = operation;
  register uintptr_t r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_put(char letter) { ask_host(WRITE_CHARACTER, (uintptr_t)&letter); }

void start(void) {
#ifdef __ARM_FP
  COPROCESSOR_ACCESS |= FPU_ON;
  __asm__ volatile("dsb; isb");
#endif
  ask_host(EXIT, main() == 0 ? HAS_FINISHED : HAS_FAILED);
}

static void fault(void) { ask_host(EXIT, HAS_FAILED); }

__attribute__((section(".start"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
