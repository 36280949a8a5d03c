/* Makes the calls that script.h lists on the library `net`, and prints all that each one changed.
 *
 * A call is a word of flags, a word for each observed value, and with a mask a word for each choice. */
#include "board.h"
#include "net.h"

#ifdef __AVR__
#include <avr/pgmspace.h>
#else
#define PROGMEM
#define pgm_read_dword(address) (*(address))
#endif

enum { FIXED = 1, BYTES = 2, MASKED = 4, SAMPLED = 8, RESETS = 16 };

static const uint32_t script[] PROGMEM = {
#include "script.h"
};

static net_state_t state;
static net_sampler_t sampler;
static bool allowed[NET_MASK_LENGTH + 1];
static union {
  float real[NET_INPUTS];
  int32_t fixed[NET_INPUTS];
  uint8_t bytes[NET_INPUTS];
} observation;
static union {
  float real[NET_OUTPUTS];
  int32_t fixed[NET_OUTPUTS];
} action;

static int act(uint32_t flags) {
  const bool *mask = flags & MASKED ? allowed : NULL;
  net_sampler_t *draws = flags & SAMPLED ? &sampler : NULL;
  if (mask || draws) {
    return flags & FIXED   ? net_act_fixed_with(&state, observation.fixed, action.fixed, mask, draws)
           : flags & BYTES ? net_act_bytes_with(&state, observation.bytes, action.fixed, mask, draws)
                           : net_act_with(&state, observation.real, action.real, mask, draws);
  }
  return flags & FIXED   ? net_act_fixed(&state, observation.fixed, action.fixed)
         : flags & BYTES ? net_act_bytes(&state, observation.bytes, action.fixed)
                         : net_act(&state, observation.real, action.real);
}

/* The hash is FNV-1a. */
static void print_hash(const void *bytes, size_t count) {
  uint32_t hash = 0x811c9dc5;
  for (size_t index = 0; index < count; index++) hash = (hash ^ ((const uint8_t *)bytes)[index]) * 0x01000193;
  board_put(' ');
  board_print_hex(hash);
}

int main(void) {
  board_print(net_kernel());
  /* The self-test must not rely on a state that starts as zeros. */
  for (size_t index = 0; index < sizeof state; index++) ((volatile uint8_t *)&state)[index] = 0xa5;
  board_print(net_self_test(&state) == 0 ? " passed\n" : " failed\n");
  net_sampler_seed(&sampler, 0x0123456789abcdefu);
  for (const uint32_t *next = script; next != script + sizeof script / sizeof *script;) {
    const uint32_t flags = pgm_read_dword(next++);
    int status;
    for (size_t index = 0; index < NET_INPUTS; index++) {
      const uint32_t word = pgm_read_dword(next++);
      if (flags & BYTES) observation.bytes[index] = (uint8_t)word;
      else observation.fixed[index] = (int32_t)word;
    }
    for (size_t index = 0; flags & MASKED && index != NET_MASK_LENGTH; index++) allowed[index] = pgm_read_dword(next++);
    if (flags & RESETS) net_reset(&state);
    status = act(flags);
    board_put((char)('0' + status));
    board_put(' ');
    board_print_hex(net_saturations(&state));
    print_hash(state.scratch, sizeof state.scratch);
    if (status == 0) print_hash(&action, sizeof action);
    board_put('\n');
  }
  return 0;
}
