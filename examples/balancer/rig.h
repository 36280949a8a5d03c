/* Sensors and motors that are simulated on the host. On a real robot, drivers take their place. */
#ifndef RIG_H
#define RIG_H

#include <stddef.h>
#include <stdint.h>

typedef enum { RIG_SAME_EPISODE, RIG_NEW_EPISODE } rig_event_t;

/* The host checks the CRC, to be sure that it is testing the policy that it was given. */
void rig_start(uint32_t policy_crc);

/* Waits for the next control period. */
rig_event_t rig_read_sensors(float *sensors, size_t count);

void rig_drive_motors(const float *motors, size_t count);

#endif
