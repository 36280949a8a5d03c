/* Answers `policy eval` over the UART of QEMU's MPS2 boards. docs/link.md gives the protocol. */
#include "rig.h"

#include <stdbool.h>
#include <string.h>

typedef struct { volatile uint32_t data, state, control, interrupts, divider; } uart_t;
#define UART ((uart_t *)0x40004000)
enum { SENDING = 1, RECEIVED = 2, ENABLE_BOTH = 3, LEAST_DIVIDER = 16 };

enum { REQUEST_HELLO, REQUEST_RESET, REQUEST_ACT };
enum { REPLY_HELLO = 1, REPLY_DONE, REPLY_ACTION };
#define LONGEST_RUN 254

typedef struct { uint8_t bytes[1056]; size_t length; } body_t;
static body_t request, reply;
static uint32_t running_crc, answered_sequence;

static uint32_t crc32(const uint8_t *bytes, size_t count) {
  uint32_t crc = ~0u;
  for (size_t bit = 0; bit < 8 * count; bit++) {
    crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

static void put(body_t *body, const void *bytes, size_t count) {
  if (count <= sizeof body->bytes - body->length) {
    memcpy(body->bytes + body->length, bytes, count);
    body->length += count;
  }
}

/* postcard writes a number in groups of seven bits. */
static void put_number(uint32_t number) {
  do {
    put(&reply, &(uint8_t){(number & 0x7f) | (number > 0x7f) << 7}, 1);
  } while (number >>= 7);
}

static uint32_t take_number(const uint8_t **cursor) {
  uint32_t number = 0;
  for (int shift = 0; shift < 32; shift += 7) {
    number |= (uint32_t)(**cursor & 0x7f) << shift;
    if (*(*cursor)++ < 0x80) break;
  }
  return number;
}

static uint8_t receive_byte(void) {
  while (!(UART->state & RECEIVED)) {}
  return UART->data;
}

static void send_byte(uint8_t byte) {
  while (UART->state & SENDING) {}
  UART->data = byte;
}

/* Reads one COBS frame, and says whether its CRC holds. */
static bool receive_request(void) {
  request.length = 0;
  bool owes_zero = false;
  for (uint8_t byte, left = 0; (byte = receive_byte()) != 0; left--) {
    if (left > 0) {
      put(&request, &byte, 1);
    } else {
      put(&request, "", owes_zero);
      left = byte;
      owes_zero = byte <= LONGEST_RUN;
    }
  }
  if (request.length <= 4) return false;
  request.length -= 4;
  return memcmp(request.bytes + request.length, &(uint32_t){crc32(request.bytes, request.length)}, 4) == 0;
}

static void send_reply(void) {
  send_byte(0);
  for (size_t start = 0, run; start <= reply.length; start += run + (run < LONGEST_RUN)) {
    for (run = 0; run < LONGEST_RUN && start + run < reply.length && reply.bytes[start + run];) run++;
    send_byte(run + 1);
    for (size_t index = 0; index < run; index++) send_byte(reply.bytes[start + index]);
  }
  send_byte(0);
}

static void finish_reply(void) {
  put(&reply, &(uint32_t){crc32(reply.bytes, reply.length)}, 4);
  send_reply();
}

void rig_start(uint32_t policy_crc) {
  running_crc = policy_crc;
  UART->divider = LEAST_DIVIDER;
  UART->control = ENABLE_BOTH;
}

rig_event_t rig_read_sensors(float *sensors, size_t count) {
  for (rig_event_t event = RIG_SAME_EPISODE;;) {
    if (!receive_request()) continue;
    const uint8_t *cursor = request.bytes;
    const uint32_t sequence = take_number(&cursor), kind = take_number(&cursor);
    if (sequence == answered_sequence && kind != REQUEST_HELLO) {
      send_reply();
      continue;
    }
    reply.length = 0;
    put_number(answered_sequence = sequence);
    if (kind == REQUEST_ACT && take_number(&cursor) == count) {
      memcpy(sensors, cursor, count * sizeof *sensors);
      return event;
    } else if (kind == REQUEST_RESET) {
      event = RIG_NEW_EPISODE;
      put_number(REPLY_DONE);
      finish_reply();
    } else if (kind == REQUEST_HELLO) {
      put_number(REPLY_HELLO);
      put_number(running_crc);
      /* Not on trial, no kernel's name, and no cycle counter. */
      put(&reply, (uint8_t[3]){0}, 3);
      finish_reply();
    }
  }
}

void rig_drive_motors(const float *motors, size_t count) {
  put_number(REPLY_ACTION);
  put_number(count);
  put(&reply, motors, count * sizeof *motors);
  finish_reply();
}
