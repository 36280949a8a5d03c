/* Runs a .policy file on memory that the caller owns. Nothing here allocates.
 *
 * Every pointer must be valid unless it is said that it may be NULL, and buffers must not overlap.
 * One policy or updater must not be used from two contexts at once.
 *
 * From the Cortex-M3 up, the file, the memory and the update slots must be in Normal memory, as the
 * kernels make unaligned accesses. An STM32F7's or H7's SDRAM is not, until the MPU says so. */
#ifndef POLICY_H
#define POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t policy_status_t;
enum {
  POLICY_OK = 0,
  POLICY_NOT_LOADED = 1,
  POLICY_NOT_A_POLICY = 2,
  POLICY_UNKNOWN_VERSION = 3,
  POLICY_WRONG_LENGTH = 4,
  POLICY_DAMAGED = 5,
  POLICY_MISALIGNED = 6,
  POLICY_INVALID = 7,
  POLICY_UNKNOWN_LAYER = 8,
  POLICY_WRONG_SHAPE = 9,
  POLICY_NEEDS_MEMORY = 10,
  POLICY_NOT_FINITE = 11,
  POLICY_WRONG_MASK = 12,
  POLICY_NOTHING_ALLOWED = 13,
  POLICY_SELF_TEST_FAILED = 14,
  POLICY_BAD_SIGNATURE = 15,
  POLICY_OTHER_FIELD = 16,
  POLICY_OTHER_UNIT = 17,
  POLICY_OTHER_SPACE = 18,
  POLICY_OTHER_PERIOD = 19,
  POLICY_TOO_LARGE = 20,
  POLICY_ON_TRIAL = 21,
  POLICY_NOT_ERASED = 22,
  POLICY_FLASH_FAILED = 23,
  POLICY_WRONG_LAYOUT = 24,
  POLICY_WAITING = 25
};

/* A sentence that says what the status means. */
const char *policy_status_text(policy_status_t status);

/* One that is all zeros, or whose load failed, answers POLICY_NOT_LOADED. It takes 128 bytes on a 32-bit chip. */
typedef struct { void *opaque[32]; } policy_t;

/* Checks the whole file. `file` and `memory` must start on a multiple of 4, and outlive the policy.
 * `policy export --c` says how much memory is needed; give more to leave room for larger updates. */
policy_status_t policy_load(policy_t *policy, const void *file, size_t file_bytes, void *memory, size_t memory_bytes);

/* The least `memory_bytes` with which policy_load does not answer POLICY_NEEDS_MEMORY. It is the exported
 * header's NAME_MEMORY_BYTES, or 0 for a file that cannot be loaded at all. */
size_t policy_memory_needed(const void *file, size_t file_bytes);

/* Checks that this chip computes the file's test vectors bit for bit, then resets. */
policy_status_t policy_self_test(policy_t *policy);

/* The best action, in the environment's units. A discrete action is its index.
 * After an error or a skipped period, a policy's history or memory is out of step with the machine:
 * drive a safe output, and call policy_reset before you act again. */
policy_status_t policy_act(policy_t *policy, const float *observation, size_t inputs, float *action, size_t outputs);

/* The same with no float arithmetic, in Q16.16 unless the policy's header says otherwise. */
policy_status_t policy_act_fixed(policy_t *policy, const int32_t *observation, size_t inputs, int32_t *action, size_t outputs);

/* policy_act_fixed for an observation of whole numbers from 0 to 255, such as a camera's frame. */
policy_status_t policy_act_bytes(policy_t *policy, const uint8_t *observation, size_t inputs, int32_t *action, size_t outputs);

typedef struct { uint64_t opaque; } policy_sampler_t;

/* The same seed gives the same actions on every target. */
void policy_sampler_seed(policy_sampler_t *sampler, uint64_t seed);

/* `allowed` lists the `choices` of each discrete action in turn. With a `sampler` the action is drawn
 * as in training, which uses float arithmetic. Either may be NULL. */
policy_status_t policy_act_with(policy_t *policy, const float *observation, size_t inputs, float *action, size_t outputs,
                                const bool *allowed, size_t choices, policy_sampler_t *sampler);
policy_status_t policy_act_fixed_with(policy_t *policy, const int32_t *observation, size_t inputs, int32_t *action, size_t outputs,
                                      const bool *allowed, size_t choices, policy_sampler_t *sampler);
policy_status_t policy_act_bytes_with(policy_t *policy, const uint8_t *observation, size_t inputs, int32_t *action, size_t outputs,
                                      const bool *allowed, size_t choices, policy_sampler_t *sampler);

/* Starts a new episode. */
void policy_reset(policy_t *policy);

/* How often a value has been clamped: once for each observed value out of range, and once for each
 * layer in which a hidden value was. */
uint32_t policy_saturations(const policy_t *policy);

/* Identifies the interface, whatever the weights and hidden sizes. */
uint32_t policy_fingerprint(const policy_t *policy);

/* Identifies the file. */
uint32_t policy_crc(const policy_t *policy);

/* Two slots of memory-mapped NOR flash, which nothing but the updater may change. */
typedef struct {
  /* Where offset zero appears in memory. */
  uintptr_t address;
  uint32_t slot_offsets[2];
  /* A whole number of sectors. A slot holds 192 bytes besides its policy. */
  uint32_t slot_bytes;
  uint32_t sector_bytes;
  /* Each returns whether it succeeded. A write is 64 bytes long, at a multiple of 64.
   * Before it returns, each must wait for the flash and invalidate any cache of the bytes that changed. */
  bool (*erase_sector)(void *context, uint32_t offset);
  bool (*write)(void *context, uint32_t offset, const void *bytes, size_t count);
  void *context;
} policy_flash_t;

typedef struct { void *opaque[64]; } policy_updater_t;

/* Call it once after each reset, with the built-in policy loaded. If the slots hold a newer one that
 * is sound and has not been reverted, `policy` becomes that.
 * This reads the slots with plain loads, so on flash with ECC call policy_update_boot_with_read instead. */
policy_status_t policy_update_boot(policy_updater_t *updater, const policy_flash_t *flash, policy_t *policy);

/* policy_update_boot for flash with ECC, where a load of a word that a power cut has torn faults. Whatever
 * may be torn is read through `read`, which must return false for such a word, and not fault.
 * A read is 64 bytes long, at a multiple of 64, into an aligned buffer. `context` is the flash's. */
policy_status_t policy_update_boot_with_read(policy_updater_t *updater, const policy_flash_t *flash,
                                             bool (*read)(void *context, uint32_t offset, void *bytes, size_t count),
                                             policy_t *policy);

/* Whether the next boot will revert the running policy. */
bool policy_update_is_on_trial(const policy_updater_t *updater);

/* Keeps the running policy for good. */
policy_status_t policy_update_confirm(policy_updater_t *updater);

/* Erases one sector of the spare slot, and says whether the slot is now ready. The only slow call.
 * It is refused while a policy is on trial or waiting for one. A reset forgets that the slot was erased. */
policy_status_t policy_update_erase_next(policy_updater_t *updater, bool *is_ready);

/* Appends the next part of the new file. Parts may have any length. */
policy_status_t policy_update_write(policy_updater_t *updater, const void *part, size_t count);

/* Checks the new file and, if it passes, makes the next boot try it. The self-test runs in
 * `spare_memory`, which is as large as the policy's, so that the old policy can go on acting.
 * `is_authentic` gets the whole file, to verify your signature on. It may be NULL.
 * Once a file has been refused, erase again before the next. */
policy_status_t policy_update_finish(policy_updater_t *updater, void *spare_memory, size_t memory_bytes,
                                     bool (*is_authentic)(void *context, const void *file, size_t file_bytes), void *context);

/* After POLICY_OTHER_FIELD, _UNIT or _SPACE: the name of the field that differs. */
const char *policy_update_refused_field(const policy_updater_t *updater);

/* After policy_update_finish has answered POLICY_NEEDS_MEMORY: the bytes that it needs. If that is no more
 * than the running policy was given, only `spare_memory` was too small, and the call can be repeated. */
size_t policy_update_memory_needed(const policy_updater_t *updater);

#ifdef __cplusplus
}
#endif

#endif
