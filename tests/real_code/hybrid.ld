/* The layout of a Sunway link: slave code first, and the LDM image before the data. */
ENTRY(_start)
SECTIONS {
  . = 0x4ff0410000;
  .text1 : { *(.text1 .text1.*) }
  .text : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata.*) }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .ldm 0x5000004040 : { *(.ldm .ldm.*) *(.ldm_runtime) }
  .tdata : { *(.tdata .tdata.*) }
  .data : { *(.data .data.*) }
  .got : { *(.got) }
  .sdata : { *(.sdata .sdata.*) }
  .bss : { *(.sbss .scommon .bss .bss.* COMMON) }
}
