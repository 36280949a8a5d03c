// Lets the simulator on your computer prove this board. Upload it, close the serial monitor, and run:
//
//     policy eval FILE.policy --on serial:PORT     plays episodes in which this board chooses every action
//     policy bench FILE.policy --on serial:PORT    times one action
//
// The first must print the same trajectory hash as it does without --on. No actuator is driven.
#include <{{name}}.h>

#include "{{name}}_link.h"

static void sendByte(uint8_t value) { Serial.write(value); }

#ifdef F_CPU
// The count is as fine as micros() is, which is 4 microseconds on an Uno.
static const bool countsCycles = true;
static uint32_t readCounter() { return uint32_t(micros()) * uint32_t(F_CPU / 1000000); }
#else
static const bool countsCycles = false;
static uint32_t readCounter() { return micros(); }
#endif

void setup() {
  Serial.begin(115200);
  {{name}}_link_start(sendByte, readCounter, countsCycles);
}

void loop() {
  while (Serial.available() > 0) {{name}}_link_receive(uint8_t(Serial.read()));
}
