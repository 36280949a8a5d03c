#include "block.c"

/* Each version of add_tiles16 adds one block's products to its four sums, and returns the next block's tiles. */
#if defined(USES_HELIUM)
#include "dense16/helium.c"
#elif defined(USES_DSP)
#include "dense16/dsp.c"
#elif defined(USES_ARMV6M)
#include "dense16/armv6m.c"
#elif defined(USES_MAC16)
#include "dense16/mac16.c"
#elif defined(USES_AVR)
#include "dense16/avr.c"
#elif defined(USES_TILES)
#include "dense16/tiles.c"
#else
#include "dense16/portable.c"
#endif

/* A matrix of 16-bit weights, whose lower 8 bits are a fraction. Returns whether an output was clamped. */
OUT_OF_LINE bool dense16(int16_t *scratch, const dense_t *layer) {
  const size_t inputs = READ(layer->inputs);
  const int16_t *tiles = (const int16_t *)READ_POINTER(layer->weights);
  const row_t *rows = READ_POINTER(layer->rows);
  const int16_t *const x = scratch + READ(layer->source);
  int16_t *y = scratch + READ(layer->target), *const end = y + READ(layer->outputs);
  bool is_clamped = false;
  for (; y != end; y += 4, rows += 4) {
    int32_t sums[4];
    start_block(sums, rows);
    tiles = add_tiles16(sums, tiles, x, inputs);
    finish_block(y, sums, rows, READ(layer->relu), &is_clamped);
  }
  return is_clamped;
}
