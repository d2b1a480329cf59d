//! A 16550 UART with its registers four bytes apart, at 115,200 baud, 8N1.

use core::convert::Infallible;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};

use crate::register::Block;

const DATA: u8 = 0x00;
const INTERRUPT_ENABLE: u8 = 0x04;
const FIFO_CONTROL: u8 = 0x08;
const LINE_CONTROL: u8 = 0x0C;
const LINE_STATUS: u8 = 0x14;
// While the divisor latch is open, the first two registers hold the divisor.
const DIVISOR_LOW: u8 = 0x00;
const DIVISOR_HIGH: u8 = 0x04;

const DIVISOR_LATCH: u32 = 0x80;
const EIGHT_N_ONE: u32 = 0x03;
const FIFOS_ON_AND_CLEARED: u32 = 0x07;
const INTERRUPT_AT_EIGHT_BYTES: u32 = 0x80;
const ON_RECEIVED_DATA: u32 = 0x01;

const DATA_READY: u32 = 0x01;
const FIFO_EMPTY: u32 = 0x20;
const TRANSMITTER_IDLE: u32 = 0x40;
const FIFO_BYTES: usize = 16;

/// A UART. Line errors are not reported: the frame's checksum catches them.
pub struct Uart(Block);

impl Uart {
    pub(crate) fn new(block: Block) -> Self {
        block.write(LINE_CONTROL, DIVISOR_LATCH);
        // The UART's clock is 24 MHz / 13, which is 16 × 115,384 baud.
        block.write(DIVISOR_LOW, 1);
        block.write(DIVISOR_HIGH, 0);
        block.write(LINE_CONTROL, EIGHT_N_ONE);
        block.write(FIFO_CONTROL, FIFOS_ON_AND_CLEARED | INTERRUPT_AT_EIGHT_BYTES);
        Self(block)
    }

    pub(crate) fn with_receive_interrupt(self) -> Self {
        self.0.write(INTERRUPT_ENABLE, ON_RECEIVED_DATA);
        self
    }

    fn is(&self, status: u32) -> bool {
        self.0.read(LINE_STATUS) & status != 0
    }
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.is(DATA_READY))
    }
}

impl Read for Uart {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let Some(first) = buffer.first_mut() else { return Ok(0) };
        while !self.is(DATA_READY) {}
        *first = self.0.read(DATA) as u8;
        Ok(1)
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.is(FIFO_EMPTY))
    }
}

impl Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        while !self.is(FIFO_EMPTY) {}
        for &byte in bytes.iter().take(FIFO_BYTES) {
            self.0.write(DATA, byte.into());
        }
        Ok(bytes.len().min(FIFO_BYTES))
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        while !self.is(TRANSMITTER_IDLE) {}
        Ok(())
    }
}
