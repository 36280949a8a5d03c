/* What a user would write in place of the runtime: three nested float loops, with ReLU between the layers.
 *
 * Define WIDTHS as the widths from the inputs to the outputs, and PARAMETERS as the number of weights and
 * biases. The instructions of `act` are what is counted. */
#include "board.h"

#define WIDEST 1024

static const int widths[] = {WIDTHS};
enum { LAYERS = sizeof widths / sizeof *widths - 1 };

/* These are visible to other files, so the compiler cannot know their values. */
float parameters[PARAMETERS];
float values[2][WIDEST];

/* Inlined, so that the compiler knows each layer's size and makes the fastest loop that it can. */
__attribute__((always_inline)) static inline void dense(const float *restrict weights,
    const float *restrict input, float *restrict output, int inputs, int outputs, int relu) {
  const float *biases = weights + inputs * outputs;
  for (int row = 0; row < outputs; row++) {
    float sum = biases[row];
    for (int column = 0; column < inputs; column++) sum += weights[row * inputs + column] * input[column];
    output[row] = relu && sum < 0 ? 0 : sum;
  }
}

__attribute__((noinline)) void act(void) {
  const float *weights = parameters;
#pragma GCC unroll 16
  for (int layer = 0; layer < LAYERS; layer++) {
    int inputs = widths[layer], outputs = widths[layer + 1];
    dense(weights, values[layer % 2], values[1 - layer % 2], inputs, outputs, layer + 1 < LAYERS);
    weights += (inputs + 1) * outputs;
  }
}

int main(void) {
  /* Software floats take a short cut for zeros, so the numbers are like a real network's. */
  uint32_t random = 1;
  for (int index = 0; index < PARAMETERS + widths[0]; index++) {
    random = random * 1664525 + 1013904223;
    *(index < PARAMETERS ? parameters + index : values[0] + index - PARAMETERS) = (float)(int32_t)random * 1e-10f;
  }
  act();
  return values[LAYERS % 2][0] > 1e9f;
}
