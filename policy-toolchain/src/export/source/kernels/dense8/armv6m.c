/* A signed load takes its offset from a register, so r4 to r7 hold the four rows' offsets in a tile. */
#define ADD_COLUMN8                                         \
  "ldrsb r3, [r1, r4]\n\tmuls r3, r0, r3\n\tadd r8, r3\n\t"  \
  "ldrsb r3, [r1, r5]\n\tmuls r3, r0, r3\n\tadd r9, r3\n\t"  \
  "ldrsb r3, [r1, r6]\n\tmuls r3, r0, r3\n\tadd r10, r3\n\t" \
  "ldrsb r3, [r1, r7]\n\tmuls r3, r0, r3\n\tadd r11, r3\n\t"

BARE void add_block8(UNUSED int32_t *sums, UNUSED const int8_t *tiles, UNUSED const int16_t *x, UNUSED const int16_t *end) {
  __asm__(ENTER_BLOCK "movs r4, #0\n\tmovs r5, #4\n\tmovs r6, #8\n\tmovs r7, #12\n"
          "1:\n\tldrsh r0, [r2, r4]\n\t" ADD_COLUMN8
          "adds r1, #1\n\tldrsh r0, [r2, r5]\n\tadds r2, #2\n\t" ADD_COLUMN8
          "adds r1, #1\n\tldrsh r0, [r2, r4]\n\t" ADD_COLUMN8
          "adds r1, #1\n\tldrsh r0, [r2, r5]\n\tadds r2, #6\n\t" ADD_COLUMN8
          "adds r1, #13\n\tcmp r2, r12\n\tbne 1b\n\t"
          "mov r4, r8\n\tmov r5, r9\n\tmov r6, r10\n\tmov r7, r11\n\t" LEAVE_BLOCK);
}

INLINE const int8_t *add_tiles8(int32_t sums[4], const int8_t *tiles, const int16_t *x, size_t inputs) {
  add_block8(sums, tiles, x, x + inputs);
  return tiles + 4 * inputs;
}
