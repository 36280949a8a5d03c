/* The device's side of the link. A frame is COBS-encoded between two zeros, and holds a sequence number, a message in
 * postcard's format, and their CRC-32. */
#include "{{name}}_link.h"

#include <string.h>

#include "{{name}}.h"

enum { ASK_HELLO, ASK_RESET, ASK_ACT, ASK_BENCH, ASK_OBSERVE = 9, ASK_OBSERVE_BYTES, ASK_ALLOW, ASK_DECIDE, ASK_FETCH,
       ASK_SAMPLE, ASK_SATURATIONS };
enum { SAY_FAILED, SAY_HELLO, SAY_DONE, SAY_ACTION, SAY_COST, SAY_COUNT };
/* A failure is either the policy's, with one of the causes below, or a request for an update. */
enum { FAILED_POLICY = 0, FAILED_COMPILED_IN = 12 };
enum { CAUSE_SHAPE = 8, CAUSE_NOT_FINITE = 10, CAUSE_MASK, CAUSE_NOTHING_ALLOWED, CAUSE_SELF_TEST };

/* A message has at most this many values, and this many bytes beside them. */
#define MAX_VALUES 256
#define MAX_FRAMING 40
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
/* COBS needs no zero after a run of this length. */
#define MAX_RUN 254

/* These are the observation's runs of values that have one fixed-point scale. */
static const struct {
  size_t count;
  uint8_t fraction_bits;
} scales[] = {
{% for count, bits in scales %}
  { {{count}}, {{bits}} },
{% endfor %}
};

static {{name}}_state_t state;
static {{name}}_sampler_t sampler;
static bool has_passed, is_sampling, allowed[{{NAME}}_MASK_LENGTH + 1];
static uint32_t latest_clamped;
/* Only a benchmark uses the fixed-point form. */
static union {
  float real[{{NAME}}_INPUTS];
  int32_t fixed[{{NAME}}_INPUTS];
} observation;
static union {
  float real[{{NAME}}_OUTPUTS];
  int32_t fixed[{{NAME}}_OUTPUTS];
} action;

static void (*send_byte)(uint8_t);
static uint32_t (*read_counter)(void);
static bool counter_is_cycles, has_answered, owes_zero;
static uint32_t answered_sequence;
static uint8_t request[4 * SMALLER({{NAME}}_INPUTS + {{NAME}}_MASK_LENGTH / 32, MAX_VALUES) + MAX_FRAMING];
static uint8_t reply[4 * SMALLER({{NAME}}_OUTPUTS, MAX_VALUES) + MAX_FRAMING];
static size_t request_length, taken, reply_length;
static uint8_t run_left;

static uint32_t crc_of(const uint8_t *bytes, size_t count) {
  uint32_t crc = 0xffffffffu;
  while (count--) {
    crc ^= *bytes++;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xedb88320u : crc >> 1;
  }
  return ~crc;
}

/* A request that is too short reads as zeros. */
static uint8_t take_byte(void) { return taken < request_length ? request[taken++] : 0; }

static uint32_t take_word(void) {
  uint32_t value = 0;
  for (uint8_t shift = 0; shift < 32; shift += 8) value |= (uint32_t)take_byte() << shift;
  return value;
}

/* postcard writes a number in groups of seven bits, from the lowest. */
static uint64_t take_number(void) {
  uint64_t number = 0;
  for (uint8_t shift = 0, group = 0x80; group & 0x80 && shift < 64; shift += 7) {
    group = take_byte();
    number |= (uint64_t)(group & 0x7f) << shift;
  }
  return number;
}

static void put_word(uint32_t value) {
  for (uint8_t shift = 0; shift < 32; shift += 8) reply[reply_length++] = (uint8_t)(value >> shift);
}

static void put_number(uint32_t number) {
  for (; number > 0x7f; number >>= 7) reply[reply_length++] = (uint8_t)(number | 0x80);
  reply[reply_length++] = (uint8_t)number;
}

static void put_failure(uint8_t cause) {
  put_number(SAY_FAILED);
  put_number(FAILED_POLICY);
  put_number(cause);
}

static void put_action(uint32_t start) {
  const uint32_t count = start < {{NAME}}_OUTPUTS ? SMALLER({{NAME}}_OUTPUTS - start, MAX_VALUES) : 0;
  put_number(SAY_ACTION);
  put_number(count);
  for (uint32_t index = start; index < start + count; index++) {
    uint32_t bits;
    memcpy(&bits, &action.real[index], sizeof bits);
    put_word(bits);
  }
}

static void greet(void) {
  const char *const kernel = {{name}}_kernel();
  put_number(SAY_HELLO);
  put_number({{NAME}}_CRC);
  /* A policy that is compiled in is never on trial. */
  put_number(false);
  put_number((uint32_t)strlen(kernel));
  for (const char *letter = kernel; *letter; letter++) put_number((uint8_t)*letter);
  put_number(counter_is_cycles);
}

/* Stores a part of the observation, or replies that it does not fit. */
static bool observe(uint32_t start, bool are_bytes, bool must_be_whole) {
  const uint32_t count = (uint32_t)take_number();
  if (start > {{NAME}}_INPUTS || count > {{NAME}}_INPUTS - start || (must_be_whole && count != {{NAME}}_INPUTS)) {
    put_failure(CAUSE_SHAPE);
    put_number({{NAME}}_INPUTS);
    put_number({{NAME}}_OUTPUTS);
    return false;
  }
  for (uint32_t index = start; index < start + count; index++) {
    if (are_bytes) {
      observation.real[index] = take_byte();
    } else {
      const uint32_t bits = take_word();
      memcpy(&observation.real[index], &bits, sizeof bits);
    }
  }
  return true;
}

static void allow(void) {
  const uint32_t length = {{NAME}}_MASK_LENGTH, start = (uint32_t)take_number(), bytes = (uint32_t)take_number();
  if (start > length || bytes > (length - start + 7) / 8) {
    put_failure(CAUSE_MASK);
    put_number(length);
    return;
  }
  for (uint32_t index = start; index < start + 8 * bytes;) {
    const uint8_t eight = take_byte();
    for (uint8_t bit = 0; bit < 8; bit++, index++) {
      if (index < length) allowed[index] = eight >> bit & 1;
    }
  }
  put_number(SAY_DONE);
}

static void decide(bool is_masked) {
  const uint32_t before = {{name}}_saturations(&state);
  const int error =
      {{name}}_act_with(&state, observation.real, action.real, is_masked ? allowed : NULL, is_sampling ? &sampler : NULL);
  if (error == 0) {
    latest_clamped = {{name}}_saturations(&state) - before;
    put_action(0);
  } else if (error == {{NAME}}_ERROR_NOTHING_ALLOWED) {
    put_failure(CAUSE_NOTHING_ALLOWED);
  } else {
    uint32_t index = 0, bits;
    do memcpy(&bits, &observation.real[index], sizeof bits);
    while (bits << 1 >> 24 != 255 && ++index < {{NAME}}_INPUTS);
    put_failure(CAUSE_NOT_FINITE);
    put_number(index);
  }
}

/* Times the fixed-point entry and then the float one, on one of the self-test's observations. */
static void bench(uint32_t vector) {
  uint32_t start, overhead;
  size_t index = 0;
  if (vector != (size_t)vector || {{name}}_test_observation((size_t)vector, observation.fixed) != 0) {
    put_failure(CAUSE_SELF_TEST);
    put_number(vector);
    return;
  }
  put_number(SAY_COST);
  start = read_counter();
  overhead = read_counter() - start;
  for (uint8_t is_float = 0; is_float < 2; is_float++) {
    uint32_t ticks;
    for (size_t run = 0; is_float && run < sizeof scales / sizeof *scales; run++) {
      for (size_t left = scales[run].count; left > 0; left--, index++) {
        observation.real[index] = (float)observation.fixed[index] / (float)((uint32_t)1 << scales[run].fraction_bits);
      }
    }
    start = read_counter();
    (void)(is_float ? {{name}}_act(&state, observation.real, action.real)
                    : {{name}}_act_fixed(&state, observation.fixed, action.fixed));
    ticks = read_counter() - start;
    put_number(ticks - SMALLER(ticks, overhead));
  }
}

static void answer(uint32_t kind) {
  if (!has_passed) {
    put_failure(CAUSE_SELF_TEST);
    put_number(0);
    return;
  }
  switch (kind) {
    case ASK_HELLO: greet(); break;
    case ASK_RESET:
      {{name}}_reset(&state);
      is_sampling = false;
      put_number(SAY_DONE);
      break;
    case ASK_ACT:
      if (observe(0, false, true)) decide(false);
      break;
    case ASK_BENCH: bench((uint32_t)take_number()); break;
    case ASK_OBSERVE:
    case ASK_OBSERVE_BYTES:
      if (observe((uint32_t)take_number(), kind == ASK_OBSERVE_BYTES, false)) put_number(SAY_DONE);
      break;
    case ASK_ALLOW: allow(); break;
    case ASK_DECIDE: decide(take_byte() != 0); break;
    case ASK_FETCH: put_action((uint32_t)take_number()); break;
    case ASK_SAMPLE:
      {{name}}_sampler_seed(&sampler, take_number());
      is_sampling = true;
      put_number(SAY_DONE);
      break;
    case ASK_SATURATIONS:
      put_number(SAY_COUNT);
      put_number(latest_clamped);
      break;
    default:
      put_number(SAY_FAILED);
      put_number(FAILED_COMPILED_IN);
  }
}

static void send_reply(void) {
  send_byte(0);
  for (size_t start = 0; start <= reply_length;) {
    size_t end = start;
    while (end < reply_length && reply[end] != 0 && end - start < MAX_RUN) end++;
    send_byte((uint8_t)(end - start + 1));
    for (size_t index = start; index < end; index++) send_byte(reply[index]);
    start = end - start == MAX_RUN ? end : end + 1;
  }
  send_byte(0);
}

static void handle_frame(void) {
  uint32_t sequence, kind;
  if (request_length <= 4) return;
  taken = request_length - 4;
  if (take_word() != crc_of(request, request_length - 4)) return;
  request_length -= 4;
  taken = 0;
  sequence = (uint32_t)take_number();
  kind = (uint32_t)take_number();
  /* A repeated request means that the reply was lost, and must not be carried out twice. */
  if (!has_answered || sequence != answered_sequence || kind == ASK_HELLO) {
    has_answered = true;
    answered_sequence = sequence;
    reply_length = 0;
    put_number(sequence);
    answer(kind);
    put_word(crc_of(reply, reply_length));
  }
  send_reply();
}

/* A frame that overflows fails its CRC. */
static void store(uint8_t value) {
  if (request_length < sizeof request) request[request_length++] = value;
}

void {{name}}_link_start(void (*send)(uint8_t), uint32_t (*counter)(void), bool counts_cycles) {
  send_byte = send;
  read_counter = counter;
  counter_is_cycles = counts_cycles;
  has_passed = {{name}}_self_test(&state) == 0;
}

void {{name}}_link_receive(uint8_t value) {
  if (value == 0) {
    handle_frame();
    request_length = run_left = 0;
    owes_zero = false;
  } else if (run_left > 0) {
    store(value);
    run_left--;
  } else {
    if (owes_zero) store(0);
    run_left = (uint8_t)(value - 1);
    owes_zero = run_left < MAX_RUN;
  }
}
