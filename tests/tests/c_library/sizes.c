/* Checks each size that the library or the exported header states, and prints the RAM that the lander takes. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "lander.h"
#include "policy.h"
#include "wider.h"

#define SLOT_BYTES 16384u

static policy_t policy;
static policy_updater_t updater;
static uint32_t memory[LANDER_MEMORY_BYTES / 4], spare_memory[LANDER_MEMORY_BYTES / 4], slots[2 * SLOT_BYTES / 4];

static bool erase_sector(void *base, uint32_t offset) { return memset((char *)base + offset, 0xff, SLOT_BYTES); }

static bool write_flash(void *base, uint32_t offset, const void *bytes, size_t count) {
  return memcpy((char *)base + offset, bytes, count);
}

int main(void) {
  assert(sizeof policy + sizeof memory == LANDER_RAM_BYTES);
  assert(policy_memory_needed(lander_file, sizeof lander_file) == LANDER_MEMORY_BYTES);
  assert(policy_memory_needed(lander_file, sizeof lander_file - 4) == 0);
  assert(policy_load(&policy, lander_file, sizeof lander_file, memory, sizeof memory - 1) == POLICY_NEEDS_MEMORY);
  assert(policy_load(&policy, lander_file, sizeof lander_file, memory, sizeof memory) == POLICY_OK);

  bool is_ready;
  const policy_flash_t flash = {(uintptr_t)slots, {0, SLOT_BYTES}, SLOT_BYTES, SLOT_BYTES, erase_sector, write_flash, slots};
  assert(policy_update_boot(&updater, &flash, &policy) == POLICY_OK);
  assert(policy_update_erase_next(&updater, &is_ready) == POLICY_OK && is_ready);
  assert(policy_update_write(&updater, wider_file, sizeof wider_file) == POLICY_OK);
  assert(policy_update_finish(&updater, spare_memory, sizeof spare_memory - 1, NULL, NULL) == POLICY_NEEDS_MEMORY);
  assert(policy_update_memory_needed(&updater) == LANDER_MEMORY_BYTES);
  assert(policy_update_finish(&updater, spare_memory, sizeof spare_memory, NULL, NULL) == POLICY_NEEDS_MEMORY);
  assert(policy_update_memory_needed(&updater) == WIDER_MEMORY_BYTES);
  printf("%u\n", (unsigned)(sizeof policy + sizeof memory));
  return 0;
}
