/* The board module keeps its update slots in the last 48K of flash. */
MEMORY
{
  FLASH  : ORIGIN = 0x00000000, LENGTH = 48K
  POLICY : ORIGIN = 0x0000c000, LENGTH = 160K
  RAM    : ORIGIN = 0x20000000, LENGTH = 16K
}

_policy_slot = ORIGIN(POLICY);
_policy_slot_end = ORIGIN(POLICY) + LENGTH(POLICY);
