/* A row's sum has 40 bits. A register adds up pairs of products without their lowest 8 bits, and a word on the stack
 * adds them modulo 2^32. The inputs in r4 to r7 are negated, as two products then always add up within 32 bits. */
#define ADD_ROW16(upper, whole)                                                                      \
  "ldm r1!, {r2, r3}\n\t"                                                                            \
  "sxth r0, r2\n\tmuls r0, r4, r0\n\tasrs r2, r2, #16\n\tmuls r2, r5, r2\n\tadds r2, r2, r0\n\t"     \
  "sxth r0, r3\n\tmuls r0, r6, r0\n\tasrs r3, r3, #16\n\tmuls r3, r7, r3\n\tadds r3, r3, r0\n\t"     \
  "ldr r0, [sp, #" whole "]\n\tadds r0, r0, r2\n\tadds r0, r0, r3\n\tstr r0, [sp, #" whole "]\n\t"   \
  "asrs r2, r2, #8\n\tadd " upper ", r2\n\tasrs r3, r3, #8\n\tadd " upper ", r3\n\t"

/* Both forms of a sum start from the negated bias. */
#define START_ROW16(upper, sum) "rsbs " sum ", " sum ", #0\n\tmov " upper ", " sum "\n\tlsls " sum ", " sum ", #8\n\t"

/* This undoes the negation. The difference between the two forms is what the register left out. */
#define END_ROW16(upper, sum)                                                                   \
  "mov r0, " upper "\n\tlsls r1, r0, #8\n\tsubs r1, r1, " sum "\n\tasrs r1, r1, #8\n\tsubs " sum ", r1, r0\n\t"

BARE void add_block16(UNUSED int32_t *sums, UNUSED const int16_t *tiles, UNUSED const int16_t *x, UNUSED const int16_t *end) {
  __asm__(ENTER_BLOCK
          START_ROW16("r8", "r4") START_ROW16("r9", "r5") START_ROW16("r10", "r6") START_ROW16("r11", "r7")
          "push {r4-r7}\n"
          "1:\n\tldm r2!, {r5, r7}\n\tmov lr, r2\n\t"
          "sxth r4, r5\n\tasrs r5, r5, #16\n\tsxth r6, r7\n\tasrs r7, r7, #16\n\t"
          "rsbs r4, r4, #0\n\trsbs r5, r5, #0\n\trsbs r6, r6, #0\n\trsbs r7, r7, #0\n\t"
          ADD_ROW16("r8", "0") ADD_ROW16("r9", "4") ADD_ROW16("r10", "8") ADD_ROW16("r11", "12")
          "mov r2, lr\n\tcmp r2, r12\n\tbne 1b\n\tpop {r4-r7}\n\t"
          END_ROW16("r8", "r4") END_ROW16("r9", "r5") END_ROW16("r10", "r6") END_ROW16("r11", "r7")
          LEAVE_BLOCK);
}

INLINE const int16_t *add_tiles16(int32_t sums[4], const int16_t *tiles, const int16_t *x, size_t inputs) {
  add_block16(sums, tiles, x, x + inputs);
  return tiles + 4 * inputs;
}
