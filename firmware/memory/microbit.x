/* The board module keeps its update slots in the 48K after FLASH.

   POLICY and SCRATCH start within a micro:bit's 256K of flash and 16K of RAM, and go on into memory
   that `policy` has QEMU add. A policy touches only what it needs, so the image runs without that too. */
MEMORY
{
  FLASH   : ORIGIN = 0x00000000, LENGTH = 96K
  POLICY  : ORIGIN = 0x00024000, LENGTH = 3M
  RAM     : ORIGIN = 0x20000000, LENGTH = 12K
  SCRATCH : ORIGIN = 0x20003000, LENGTH = 770K
}
