/* A policy as C99, written by `policy export --source`. It needs no heap, no libm and no other file but {{name}}.c.
 *
 *     static {{name}}_state_t state;
 *     if ({{name}}_self_test(&state) != 0) ...                 once, at boot
 *     if ({{name}}_act(&state, observation, action) != 0) ...  once in each control period
 *
 * A call that can fail returns 0 on success. After an error, or a missing reading, the action is not valid: drive a
 * safe output, and call {{name}}_reset. */
#ifndef {{NAME}}_SOURCE_H
#define {{NAME}}_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These are the numbers of values in an observation, in an action and in a mask. */
#define {{NAME}}_INPUTS {{inputs}}
#define {{NAME}}_OUTPUTS {{outputs}}
#define {{NAME}}_MASK_LENGTH {{choices}}
#define {{NAME}}_TEST_VECTORS {{vectors}}
{{interface}}

#define {{NAME}}_ERROR_NOT_FINITE 1      /* An observed value is NaN or infinite. */
#define {{NAME}}_ERROR_NOTHING_ALLOWED 2 /* The mask forbids every choice of an action. */
#define {{NAME}}_ERROR_SELF_TEST 3       /* This build does not compute what the policy's file does. */

#ifdef __cplusplus
extern "C" {
#endif

/* This is all of the policy's RAM, with any history or memory that it has. Each machine needs a state of its own. */
typedef struct {
  uint32_t saturations;
  int16_t scratch[{{scratch}}];
} {{name}}_state_t;

typedef struct {
  uint64_t state;
} {{name}}_sampler_t;

/* Starts an episode. Call this or the self-test before the first action. */
void {{name}}_reset({{name}}_state_t *state);

/* Checks that this chip and this compiler give the bits that the policy was proved with, and then resets. */
int {{name}}_self_test({{name}}_state_t *state);

/* Gives the best action for an observation. Both are in their fields' units, and a discrete value is its index. */
int {{name}}_act({{name}}_state_t *state, const float *observation, float *action);

/* Does the same in fixed point: a continuous value is multiplied by 2 to the power of its FRACTION_BITS. */
int {{name}}_act_fixed({{name}}_state_t *state, const int32_t *observation, int32_t *action);

/* Takes whole numbers from 0 to 255, such as a camera's frame, and gives the action in fixed point. */
int {{name}}_act_bytes({{name}}_state_t *state, const uint8_t *observation, int32_t *action);

/* `allowed` is a mask, which lists the choices of each discrete action in turn. With a `sampler` the action is drawn,
 * as in training. Either may be NULL. */
int {{name}}_act_with({{name}}_state_t *state, const float *observation, float *action,
    const bool *allowed, {{name}}_sampler_t *sampler);
int {{name}}_act_fixed_with({{name}}_state_t *state, const int32_t *observation, int32_t *action,
    const bool *allowed, {{name}}_sampler_t *sampler);
int {{name}}_act_bytes_with({{name}}_state_t *state, const uint8_t *observation, int32_t *action,
    const bool *allowed, {{name}}_sampler_t *sampler);

/* The same seed draws the same actions on every chip. */
void {{name}}_sampler_seed({{name}}_sampler_t *sampler, uint64_t seed);

/* Counts since the last reset each observed value that was out of range, and each layer that clamped a hidden one. */
uint32_t {{name}}_saturations(const {{name}}_state_t *state);

/* Copies one of the self-test's observations, in fixed point, for timing a call. Fails if there is no such vector. */
int {{name}}_test_observation(size_t index, int32_t *observation);

/* Names the inner loops that the compiler's macros chose. */
const char *{{name}}_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
