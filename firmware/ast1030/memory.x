/* The AST1030 has 768 KiB of SRAM at address 0, and runs its image from there. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 128K
  RAM   : ORIGIN = 0x00020000, LENGTH = 320K
}
