/* The board module keeps its update slots in the last two sectors, of 128K each. */
MEMORY
{
  FLASH   : ORIGIN = 0x08000000, LENGTH = 256K
  RAM     : ORIGIN = 0x20000000, LENGTH = 94K
  SCRATCH : ORIGIN = 0x20017800, LENGTH = 34K
}
