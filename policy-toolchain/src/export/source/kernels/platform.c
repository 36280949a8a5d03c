/* The compiler's own macros choose the inner loops. Define POLICY_PORTABLE to get plain C on any chip. */
#if defined(__XTENSA__) && defined(__has_include)
#if __has_include(<xtensa/config/core-isa.h>)
#include <xtensa/config/core-isa.h>
#endif
#endif

#if defined(POLICY_PORTABLE) || !defined(__GNUC__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#define KERNEL_NAME "c-portable"
#elif defined(__ARM_FEATURE_MVE)
#define USES_HELIUM
#define KERNEL_NAME "c-helium"
#elif defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__)
#define USES_DSP
#define KERNEL_NAME "c-dsp"
#elif defined(__ARM_ARCH_6M__) && !defined(__PIC__)
#define USES_ARMV6M
#define KERNEL_NAME "c-armv6m"
#elif defined(XCHAL_HAVE_MAC16) && XCHAL_HAVE_MAC16 && XCHAL_HAVE_LOOPS && !defined(__ZEPHYR__) && !defined(__NuttX__)
/* ESP-IDF saves the accumulator when it switches tasks, and those two systems cannot be relied on to. */
#define USES_MAC16
#define KERNEL_NAME "c-mac16"
#elif defined(__AVR_HAVE_MUL__)
#define USES_AVR
#define KERNEL_NAME "c-avr"
#elif defined(__riscv) || defined(__thumb2__) || defined(__XTENSA__) || defined(__x86_64__) || defined(__aarch64__)
#define USES_TILES
#define KERNEL_NAME "c-tiles"
#else
#define KERNEL_NAME "c-portable"
#endif

/* An AVR keeps constants out of RAM only if they are declared and read in a way of their own. */
#if defined(__AVR__)
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#define READ(constant)                                                        \
  ((__typeof__(constant))(sizeof(constant) == 1   ? pgm_read_byte(&(constant)) \
                          : sizeof(constant) == 2 ? pgm_read_word(&(constant)) \
                                                  : pgm_read_dword(&(constant))))
#define READ_FLOAT(constant) pgm_read_float(&(constant))
#define READ_POINTER(constant) ((__typeof__(constant))pgm_read_word(&(constant)))
#else
#define IN_FLASH
#define READ(constant) (constant)
#define READ_FLOAT(constant) (constant)
#define READ_POINTER(constant) (constant)
#endif

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline, unused))
#define OUT_OF_LINE static __attribute__((noinline))
#define WORD_ALIGNED __attribute__((aligned(4)))
#define RARELY(condition) __builtin_expect(condition, 0)
#else
#define INLINE static inline
#define OUT_OF_LINE static
#define WORD_ALIGNED
#define RARELY(condition) (condition)
#endif

/* C leaves the right shift of a negative number to the compiler, and this source needs it to round down. */
typedef char right_shifts_round_down[(-3 >> 1) == -2 ? 1 : -1];
