/* Runs a self-test with unaligned accesses trapped. QEMU allows them in Device memory, so the trap stands in for that. */
#include <stdio.h>

#include "model.h"
#include "policy.h"

#define SCB_CCR (*(volatile uint32_t *)0xe000ed14)
#define UNALIGN_TRP (1u << 3)

static policy_t policy;
static uint32_t memory[MODEL_MEMORY_BYTES / 4];

int main(void) {
  SCB_CCR |= UNALIGN_TRP;
  __asm__ volatile("dsb; isb" ::: "memory");
  policy_status_t status = policy_load(&policy, model_file, sizeof model_file, memory, sizeof memory);
  if (status == POLICY_OK) status = policy_self_test(&policy);
  SCB_CCR &= ~UNALIGN_TRP;
  puts(policy_status_text(status));
  return 0;
}
