/* The AST1030 has 768 KiB of SRAM at address 0, and runs its image from there. The room for code is that of the largest
   program, `no-panic`, which links every responder at once. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 192K
  RAM   : ORIGIN = 0x00030000, LENGTH = 448K
}

/* The boot ROM reads eight words after the vectors, and copies as many bytes from SPI flash as the third says.
   The others are for secure boot. */
SECTIONS
{
  .boot_header 0x400 :
  {
    LONG(0) LONG(0) LONG(__sidata + (__edata - __sdata)) LONG(0)
    LONG(0) LONG(0) LONG(0) LONG(0)
  } > FLASH
} INSERT AFTER .vector_table;

_stext = 0x420;
