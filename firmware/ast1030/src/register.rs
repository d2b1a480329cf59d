//! Reads and writes memory-mapped registers: the drivers' only unsafe code.

#![expect(unsafe_code, reason = "registers are raw addresses")]

use core::ptr;

use plimsoll_portable::UartRegisters;

/// The registers of one peripheral: 256 bytes of 32-bit words.
#[derive(Clone, Copy)]
pub struct Block(usize);

impl Block {
    /// # Safety
    /// `base` must be the address of a peripheral that cannot write to memory.
    pub(crate) const unsafe fn at(base: usize) -> Self {
        Self(base)
    }

    pub(crate) fn read(self, offset: u8) -> u32 {
        // SAFETY: the word is aligned and inside the block, which `at` was promised is a peripheral.
        unsafe { self.word(offset).read_volatile() }
    }

    pub(crate) fn write(self, offset: u8, value: u32) {
        // SAFETY: as for `read`.
        unsafe { self.word(offset).write_volatile(value) }
    }

    fn word(self, offset: u8) -> *mut u32 {
        ptr::with_exposed_provenance_mut(self.0 + usize::from(offset & !3))
    }
}

/// The chip's UARTs have their registers four bytes apart.
impl UartRegisters for Block {
    fn get(&self, index: u8) -> u8 {
        self.read(index << 2) as u8
    }

    fn set(&self, index: u8, value: u8) {
        self.write(index << 2, value.into());
    }
}
