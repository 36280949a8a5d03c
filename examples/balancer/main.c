/* The robot's firmware: read the sensors, ask the policy, drive the motor. */
#include <stdio.h>
#include <stdlib.h>

#include "policy.h"
#include "rig.h"
#include "robot.h"

static policy_t policy;
static uint32_t memory[ROBOT_MEMORY_BYTES / 4];

static void check(policy_status_t status) {
  if (status != POLICY_OK) {
    puts(policy_status_text(status));
    exit(EXIT_FAILURE);
  }
}

int main(void) {
  check(policy_load(&policy, robot_file, sizeof robot_file, memory, sizeof memory));
  check(policy_self_test(&policy));
  rig_start(policy_crc(&policy));
  for (;;) {
    float sensors[ROBOT_INPUTS], motors[ROBOT_OUTPUTS];
    if (rig_read_sensors(sensors, ROBOT_INPUTS) == RIG_NEW_EPISODE) {
      policy_reset(&policy);
    }
    check(policy_act(&policy, sensors, ROBOT_INPUTS, motors, ROBOT_OUTPUTS));
    rig_drive_motors(motors, ROBOT_OUTPUTS);
  }
}
