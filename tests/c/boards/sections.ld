/* This follows a memory map. QEMU loads each section where it belongs, so there is no data to copy. */
ENTRY(start)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text : { KEEP(*(.start)) *(.literal*) *(.text*) } > FLASH
  .rodata : { *(.rodata* .srodata*) } > POLICY
  .data : { *(.data* .sdata*) } > SCRATCH
  .bss : { *(.bss* .sbss* COMMON) } > SCRATCH
  /DISCARD/ : { *(.ARM.exidx* .eh_frame*) }
}
