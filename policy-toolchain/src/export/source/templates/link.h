/* Answers `policy eval`, `policy run` and `policy bench` over any stream of bytes. It is plain C, for any framework. */
#ifndef {{NAME}}_LINK_H
#define {{NAME}}_LINK_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the self-test. `send` writes one byte to the host, and `counter` reads a clock that wraps at 32 bits. */
void {{name}}_link_start(void (*send)(uint8_t), uint32_t (*counter)(void), bool counts_cycles);

/* Takes the next byte from the host. The last one of a request makes it act and reply. */
void {{name}}_link_receive(uint8_t value);

#ifdef __cplusplus
}
#endif

#endif
