/* The core starts in its secure state, so these are the secure aliases.
   The board module keeps its update slots in the 2M from 0x38100000. */
MEMORY
{
  FLASH   : ORIGIN = 0x10000000, LENGTH = 1M
  POLICY  : ORIGIN = 0x10100000, LENGTH = 3M
  RAM     : ORIGIN = 0x38000000, LENGTH = 128K
  SCRATCH : ORIGIN = 0x38020000, LENGTH = 770K
}
