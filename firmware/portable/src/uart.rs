//! A 16550 UART at 115,200 baud, 8N1, wherever a chip keeps its registers.

use core::convert::Infallible;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};

const DATA: u8 = 0;
const INTERRUPT_ENABLE: u8 = 1;
const FIFO_CONTROL: u8 = 2;
const LINE_CONTROL: u8 = 3;
const LINE_STATUS: u8 = 5;
// While the divisor latch is open, the first two registers hold the divisor.
const DIVISOR_LOW: u8 = 0;
const DIVISOR_HIGH: u8 = 1;

const DIVISOR_LATCH: u8 = 0x80;
const EIGHT_N_ONE: u8 = 0x03;
const FIFOS_ON_AND_CLEARED: u8 = 0x07;
const INTERRUPT_AT_EIGHT_BYTES: u8 = 0x80;
const ON_RECEIVED_DATA: u8 = 0x01;

const DATA_READY: u8 = 0x01;
const FIFO_EMPTY: u8 = 0x20;
const TRANSMITTER_IDLE: u8 = 0x40;
const FIFO_BYTES: usize = 16;

/// The eight registers of a 16550.
pub trait UartRegisters {
    /// Reads register `index`, from 0.
    fn get(&self, index: u8) -> u8;
    /// Writes it.
    fn set(&self, index: u8, value: u8);
}

/// A UART. Line errors are not reported: the frame's checksum catches them.
pub struct Uart<R>(R);

impl<R: UartRegisters> Uart<R> {
    /// Sets up a UART whose clock is 16 × 115,200 × `divisor` Hz.
    pub fn new(registers: R, divisor: u8) -> Self {
        registers.set(LINE_CONTROL, DIVISOR_LATCH);
        registers.set(DIVISOR_LOW, divisor);
        registers.set(DIVISOR_HIGH, 0);
        registers.set(LINE_CONTROL, EIGHT_N_ONE);
        registers.set(FIFO_CONTROL, FIFOS_ON_AND_CLEARED | INTERRUPT_AT_EIGHT_BYTES);
        Self(registers)
    }

    /// Has it raise its interrupt when bytes have arrived.
    #[must_use]
    pub fn with_receive_interrupt(self) -> Self {
        self.0.set(INTERRUPT_ENABLE, ON_RECEIVED_DATA);
        self
    }

    fn is(&self, status: u8) -> bool {
        self.0.get(LINE_STATUS) & status != 0
    }
}

impl<R> ErrorType for Uart<R> {
    type Error = Infallible;
}

impl<R: UartRegisters> ReadReady for Uart<R> {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.is(DATA_READY))
    }
}

impl<R: UartRegisters> Read for Uart<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let Some(first) = buffer.first_mut() else { return Ok(0) };
        while !self.is(DATA_READY) {}
        *first = self.0.get(DATA);
        Ok(1)
    }
}

impl<R: UartRegisters> WriteReady for Uart<R> {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.is(FIFO_EMPTY))
    }
}

impl<R: UartRegisters> Write for Uart<R> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        while !self.is(FIFO_EMPTY) {}
        for &byte in bytes.iter().take(FIFO_BYTES) {
            self.0.set(DATA, byte);
        }
        Ok(bytes.len().min(FIFO_BYTES))
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        while !self.is(TRANSMITTER_IDLE) {}
        Ok(())
    }
}
