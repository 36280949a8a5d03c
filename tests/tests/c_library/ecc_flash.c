/* Boots from slots in which each unit of 64 bytes is torn in turn, and prints the policy that runs.
 * The MPU makes a load from the torn unit fault, as flash with ECC does. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "lander.h"
#include "newer.h"
#include "policy.h"

#define MPU_CTRL (*(volatile uint32_t *)0xe000ed94)
#define MPU_RBAR (*(volatile uint32_t *)0xe000ed9c)
#define MPU_RASR (*(volatile uint32_t *)0xe000eda0)
#define ON_OVER_THE_DEFAULT_MAP 5u
#define NO_ACCESS_TO_64_BYTES (5u << 1 | 1u)
#define SLOT_BYTES 4096u
#define NONE UINT32_MAX

static policy_t policy;
static policy_updater_t updater;
static uint32_t memory[NEWER_MEMORY_BYTES / 4 + LANDER_MEMORY_BYTES / 4], spare_memory[sizeof memory / 4];
static _Alignas(64) uint8_t slots[2 * SLOT_BYTES];
static uint32_t torn = NONE, written_slot;

static bool erase_sector(void *base, uint32_t offset) {
  written_slot = offset;
  return memset((char *)base + offset, 0xff, SLOT_BYTES);
}

static bool write_flash(void *base, uint32_t offset, const void *bytes, size_t count) {
  return memcpy((char *)base + offset, bytes, count);
}

static bool read_flash(void *base, uint32_t offset, void *bytes, size_t count) {
  assert(offset % 64 == 0 && count == 64 && (uintptr_t)bytes % 4 == 0);
  return offset != torn && memcpy(bytes, (char *)base + offset, count);
}

static void boot(void) {
  const policy_flash_t flash = {(uintptr_t)slots, {0, SLOT_BYTES}, SLOT_BYTES, SLOT_BYTES, erase_sector, write_flash, slots};
  assert(policy_load(&policy, lander_file, sizeof lander_file, memory, sizeof memory) == POLICY_OK);
  assert(policy_update_boot_with_read(&updater, &flash, READ, &policy) == POLICY_OK);
}

static void tear(uint32_t offset) {
  torn = offset;
  MPU_RBAR = (uintptr_t)&slots[offset];
  MPU_RASR = NO_ACCESS_TO_64_BYTES;
  MPU_CTRL = ON_OVER_THE_DEFAULT_MAP;
  __asm__ volatile("dsb; isb" ::: "memory");
}

int main(void) {
  bool is_ready;
  boot();
  assert(policy_update_erase_next(&updater, &is_ready) == POLICY_OK && is_ready);
  assert(policy_update_write(&updater, newer_file, sizeof newer_file) == POLICY_OK);
  assert(policy_update_finish(&updater, spare_memory, sizeof spare_memory, NULL, NULL) == POLICY_OK);
  boot();
  assert(policy_update_confirm(&updater) == POLICY_OK);

  /* The three marks, the file's first and last units, and the unit after the file. */
  const uint32_t last = 192 + (sizeof newer_file - 1) / 64 * 64, units[] = {0, 64, 128, 192, last, last + 64};
  for (size_t index = 0; index < sizeof units / sizeof *units; index++) {
    tear(written_slot + units[index]);
    boot();
    printf("%s ", policy_crc(&policy) == NEWER_CRC ? "new" : "old");
  }
  puts("done");
  return 0;
}
