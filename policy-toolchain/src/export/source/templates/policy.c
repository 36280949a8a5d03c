/* A policy as C99, written by `policy export --source`. {{name}}.h says how to call it.
 *
 * First come the kernels that it uses, then its constants, and then `run`, which calls one kernel for each layer. */
#include "{{name}}.h"
{% if not fits_avr %}

#if defined(__AVR__)
#error "this policy has more constants than an AVR can address: `trainer distill` makes a smaller one"
#endif
{% endif %}
{{kernels}}
{{constants}}

/* Runs the layers in order, each on its own part of the scratch. */
OUT_OF_LINE int run({{name}}_state_t *state, const call_t *call) {
  int16_t *const scratch = state->scratch;
  uint32_t clamped = 0;
{% for statement in statements %}
  {{statement}}
{% endfor %}
  state->saturations = state->saturations + clamped < clamped ? UINT32_MAX : state->saturations + clamped;
  return 0;
}

INLINE int choose({{name}}_state_t *state, const void *observation, void *action, const options_t *options,
    format_t format) {
  const call_t call = {observation, action, options, format};
  return run(state, &call);
}

static int choose_with({{name}}_state_t *state, const void *observation, void *action, const bool *allowed,
    {{name}}_sampler_t *sampler, format_t format) {
  const options_t options = {allowed, sampler ? &sampler->state : NULL, {{"draw_choice" if has_argmax else "NULL"}}, {{"add_noise" if has_noise else "NULL"}}};
  return choose(state, observation, action, &options, format);
}

void {{name}}_reset({{name}}_state_t *state) {
  state->saturations = 0;
  clear(state->scratch, {{scratch}});
}

{% if vectors %}
/* A vector is an observation, its action, and the checksum of the scratch afterwards. They make one episode. */
#define VECTOR_LENGTH ({{NAME}}_INPUTS + {{NAME}}_OUTPUTS + 1)

INLINE const int32_t *test_vector(size_t index) { return test_vectors + index * VECTOR_LENGTH; }

OUT_OF_LINE bool agrees(const {{name}}_state_t *state, const call_t *call) {
  const int32_t *const expected = (const int32_t *)call->observation + {{NAME}}_INPUTS;
  for (size_t index = 0; index < {{NAME}}_OUTPUTS; index++) {
    if (((const int32_t *)call->action)[index] != READ(expected[index])) return false;
  }
  return checksum(state->scratch, {{scratch}}) == (uint32_t)READ(expected[{{NAME}}_OUTPUTS]);
}

int {{name}}_self_test({{name}}_state_t *state) {
  int32_t action[{{NAME}}_OUTPUTS];
  call_t call = {test_vectors, action, NULL, STORED};
  {{name}}_reset(state);
  while (call.observation != test_vector({{NAME}}_TEST_VECTORS) && run(state, &call) == 0 && agrees(state, &call)) {
    call.observation = (const int32_t *)call.observation + VECTOR_LENGTH;
  }
  {{name}}_reset(state);
  return call.observation == test_vector({{NAME}}_TEST_VECTORS) ? 0 : {{NAME}}_ERROR_SELF_TEST;
}

int {{name}}_test_observation(size_t index, int32_t *observation) {
  if (index >= {{NAME}}_TEST_VECTORS) return {{NAME}}_ERROR_SELF_TEST;
  for (size_t at = 0; at < {{NAME}}_INPUTS; at++) observation[at] = READ(test_vector(index)[at]);
  return 0;
}
{% else %}
/* The policy's file has no self-test vectors. */
int {{name}}_self_test({{name}}_state_t *state) {
  {{name}}_reset(state);
  return 0;
}

int {{name}}_test_observation(size_t index, int32_t *observation) {
  (void)index;
  (void)observation;
  return {{NAME}}_ERROR_SELF_TEST;
}
{% endif %}

int {{name}}_act({{name}}_state_t *state, const float *observation, float *action) {
  if (!are_finite(observation, {{NAME}}_INPUTS)) return {{NAME}}_ERROR_NOT_FINITE;
  return choose(state, observation, action, NULL, FLOATS);
}

int {{name}}_act_fixed({{name}}_state_t *state, const int32_t *observation, int32_t *action) {
  return choose(state, observation, action, NULL, FIXED);
}

int {{name}}_act_bytes({{name}}_state_t *state, const uint8_t *observation, int32_t *action) {
  return choose(state, observation, action, NULL, BYTES);
}

int {{name}}_act_with({{name}}_state_t *state, const float *observation, float *action,
    const bool *allowed, {{name}}_sampler_t *sampler) {
  if (!are_finite(observation, {{NAME}}_INPUTS)) return {{NAME}}_ERROR_NOT_FINITE;
  return choose_with(state, observation, action, allowed, sampler, FLOATS);
}

int {{name}}_act_fixed_with({{name}}_state_t *state, const int32_t *observation, int32_t *action,
    const bool *allowed, {{name}}_sampler_t *sampler) {
  return choose_with(state, observation, action, allowed, sampler, FIXED);
}

int {{name}}_act_bytes_with({{name}}_state_t *state, const uint8_t *observation, int32_t *action,
    const bool *allowed, {{name}}_sampler_t *sampler) {
  return choose_with(state, observation, action, allowed, sampler, BYTES);
}

void {{name}}_sampler_seed({{name}}_sampler_t *sampler, uint64_t seed) { sampler->state = seed; }

uint32_t {{name}}_saturations(const {{name}}_state_t *state) { return state->saturations; }

const char *{{name}}_kernel(void) { return KERNEL_NAME; }
