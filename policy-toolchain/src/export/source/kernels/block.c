#include "row.c"

/* `source` and `target` are places in the scratch. One argument for all of this keeps the stack small. */
typedef struct {
  size_t source, inputs, target, outputs;
  const void *weights;
  const row_t *rows;
  bool relu;
} dense_t;

/* A dense layer works on a block of four rows at a time. The block has a tile for each four inputs, and a tile holds
 * each row's four weights in turn. */
INLINE void start_block(int32_t sums[4], const row_t *rows) {
  sums[0] = READ(rows[0].bias);
  sums[1] = READ(rows[1].bias);
  sums[2] = READ(rows[2].bias);
  sums[3] = READ(rows[3].bias);
}

INLINE void finish_block(int16_t *y, const int32_t sums[4], const row_t *rows, bool relu, bool *is_clamped) {
#if defined(USES_HELIUM)
  /* VLD2 leaves the scales in q1. A shift is by the lowest byte, and goes right if that is negative. */
  uint32_t cut_off = 0;
  __asm__ volatile("vld20.32 {q0, q1}, [%[rows]]\n\tvld21.32 {q0, q1}, [%[rows]]\n\t"
                   "vmov q0[2], q0[0], %[a], %[c]\n\tvmov q0[3], q0[1], %[b], %[d]\n\t"
                   "vneg.s32 q2, q1\n\tvbic.i32 q1, #31\n\tvmulh.s32 q0, q0, q1\n\tvshl.s32 q0, q0, q2\n\t"
                   "vdup.32 q2, %[floor]\n\tvmax.s32 q0, q0, q2\n\t"
                   "vqmovnb.s32 q1, q0\n\tvmovlb.s16 q1, q1\n\tvstrh.32 q1, [%[y]]\n\tvabav.s32 %[cut_off], q0, q1"
                   : [cut_off] "+r"(cut_off)
                   : [a] "r"(sums[0]), [b] "r"(sums[1]), [c] "r"(sums[2]), [d] "r"(sums[3]), [rows] "r"(rows), [y] "l"(y),
                     [floor] "r"(relu ? 0 : INT32_MIN)
                   : "memory", "q0", "q1", "q2");
  if (RARELY(cut_off != 0)) *is_clamped = true;
#else
  y[0] = finish(sums[0], rows + 0, relu, is_clamped);
  y[1] = finish(sums[1], rows + 1, relu, is_clamped);
  y[2] = finish(sums[2], rows + 2, relu, is_clamped);
  y[3] = finish(sums[3], rows + 3, relu, is_clamped);
#endif
}

#if defined(USES_ARMV6M)
/* Most of a Cortex-M0's instructions reach only r0 to r7, and a compiler keeps some of those. So these loops are whole
 * functions, with the sums in r8 to r11 and the end of the input in r12. They leave their results in r4 to r7. */
#define BARE static __attribute__((naked, noinline, used))
#define UNUSED __attribute__((unused))
#define ENTER_BLOCK                                                                                  \
  ".syntax unified\n\tpush {r4-r7, lr}\n\tmov r4, r8\n\tmov r5, r9\n\tmov r6, r10\n\tmov r7, r11\n\t" \
  "push {r0, r4-r7}\n\tmov r12, r3\n\tldm r0!, {r4-r7}\n\tmov r8, r4\n\tmov r9, r5\n\tmov r10, r6\n\tmov r11, r7\n\t"
#define LEAVE_BLOCK                                    \
  "pop {r0}\n\tstm r0!, {r4-r7}\n\tpop {r4-r7}\n\t" \
  "mov r8, r4\n\tmov r9, r5\n\tmov r10, r6\n\tmov r11, r7\n\tpop {r4-r7, pc}"
#endif

#if defined(USES_MAC16)
/* GCC uses the accumulator too, and Clang has no name for it. */
#if defined(__clang__)
#define MAC16_CLOBBERS "memory"
#else
#define MAC16_CLOBBERS "memory", "acc"
#endif
#endif

#if defined(USES_AVR)
/* These instructions load the next value, and add its product with a signed byte to the sum. The compiler would call a
 * 32-bit routine for those two hardware multiplies. */
#define LOAD_VALUE "ld %A[value], X+\n\tld %B[value], X+\n\t"
#define ADD_PRODUCT(weight)                                                                     \
  "mulsu " weight ", %A[value]\n\tsbc %[sign], %[sign]\n\t"                                     \
  "add %A[sum], r0\n\tadc %B[sum], r1\n\tadc %C[sum], %[sign]\n\tadc %D[sum], %[sign]\n\t"      \
  "muls " weight ", %B[value]\n\tsbc %[sign], %[sign]\n\t"                                      \
  "add %B[sum], r0\n\tadc %C[sum], r1\n\tadc %D[sum], %[sign]\n\t"
#endif
