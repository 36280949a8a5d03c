/* Prints what a policy does with three pictures of bytes, under a mask that forbids every third choice. */
#include <inttypes.h>
#include <stdio.h>

#include "camera.h"
#include "policy.h"

static policy_t policy;
static uint32_t memory[CAMERA_MEMORY_BYTES / 4];

int main(void) {
  uint8_t picture[CAMERA_PLANES * CAMERA_HEIGHT * CAMERA_WIDTH * CAMERA_CHANNELS];
  bool allowed[CAMERA_CHOICES_OUT_ORDER_0];
  int32_t best, masked;
  for (size_t choice = 0; choice < sizeof allowed; choice++) allowed[choice] = choice % 3 != 0;

  policy_status_t status = policy_load(&policy, camera_file, sizeof camera_file, memory, sizeof memory);
  if (status == POLICY_OK) status = policy_self_test(&policy);
  for (size_t step = 1; step <= 3 && status == POLICY_OK; step++) {
    for (size_t index = 0; index < sizeof picture; index++) picture[index] = (uint8_t)(index * index * step);
    status = policy_act_bytes(&policy, picture, sizeof picture, &best, 1);
    if (status == POLICY_OK) status = policy_act_bytes_with(&policy, picture, sizeof picture, &masked, 1, allowed, sizeof allowed, NULL);
    printf("%" PRId32 " %" PRId32 "\n", best, masked);
  }
  if (status != POLICY_OK) puts(policy_status_text(status));
  return 0;
}
