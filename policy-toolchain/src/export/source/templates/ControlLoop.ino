// Runs the policy at its control rate, and falls back to a safe output whenever its action cannot be trusted.
//
// Fill in the next four functions. Once a second, the serial monitor shows what has happened at 115200 baud.
// If one of them can hang, as a read of I2C can, turn on your board's watchdog, since the last action stays in force.
#include <{{name}}.h>

#ifdef {{NAME}}_PERIOD_MICROSECONDS
const uint32_t periodMicros = {{NAME}}_PERIOD_MICROSECONDS;
#else
// The policy does not record its control period, so put the one that it was trained at here.
const uint32_t periodMicros = 20000;
#endif

static {{name}}_state_t state;
static float observation[{{NAME}}_INPUTS], action[{{NAME}}_OUTPUTS];
static bool hasPassedSelfTest;
static uint32_t periodStart, lastReport, actions, fallbacks, overruns, saturations;

// Sets the pins' modes, and starts the sensors.
static void startHardware() {}

// Returns false if a reading is missing.
static bool readSensors() {
{% for field in observations %}
{% if field.is_array %}
  for (size_t i = 0; i < {{NAME}}_COUNT_{{field.name}}; i++) observation[{{NAME}}_{{field.name}} + i] = 0; /* {{field.description}} */
{% else %}
  observation[{{NAME}}_{{field.name}}] = 0; /* {{field.description}} */
{% endif %}
{% endfor %}
  return true;
}

// Sends the action to the actuators.
static void drive() {
{% for field in actions %}
  (void)action[{{NAME}}_{{field.name}}]; /* {{field.description}} */
{% endfor %}
}

// Puts the machine in a state that does no harm, such as with its motors off.
static void driveSafely() {}

// Returns whether there is an action, and it is in time.
static bool decide() {
  if (!hasPassedSelfTest || !readSensors()) return false;
  const uint32_t clampedBefore = {{name}}_saturations(&state);
  if ({{name}}_act(&state, observation, action) != 0) return false;
  saturations += {{name}}_saturations(&state) - clampedBefore;
  const bool isLate = uint32_t(micros() - periodStart) >= periodMicros;
  overruns += isLate;
  return !isLate;
}

// The line is short enough for a serial port's buffer, so that printing it does not hold up the loop.
static void report() {
  if (!hasPassedSelfTest) {
    Serial.println(F("the self-test failed"));
    return;
  }
  Serial.print(actions);
  Serial.print(F(" acts, "));
  Serial.print(fallbacks);
  Serial.print(F(" fallbacks, "));
  Serial.print(overruns);
  Serial.print(F(" late, "));
  Serial.print(saturations);
  Serial.println(F(" clamped"));
  actions = fallbacks = overruns = saturations = 0;
}

void setup() {
  startHardware();
  driveSafely();
  Serial.begin(115200);
  hasPassedSelfTest = {{name}}_self_test(&state) == 0;
  periodStart = lastReport = micros();
}

void loop() {
  const uint32_t elapsed = micros() - periodStart;
  if (elapsed < periodMicros) return;
  periodStart += elapsed - elapsed % periodMicros;
  // Periods that were missed are not made up for in a burst, so a history or a memory starts afresh.
  const uint32_t missed = elapsed / periodMicros - 1;
  if (missed > 0) {
    overruns += missed;
    {{name}}_reset(&state);
  }

  if (decide()) {
    drive();
    actions++;
  } else {
    driveSafely();
    // A history or a memory has now missed a step.
    {{name}}_reset(&state);
    fallbacks++;
  }
  if (periodStart - lastReport >= 1000000) {
    lastReport = periodStart;
    report();
  }
}
