//! The pins of GPIO port A.

use core::convert::Infallible;

use embedded_hal::digital::{ErrorType, InputPin, OutputPin};

use crate::register::Block;

const LEVELS: u8 = 0x00;
const DIRECTIONS: u8 = 0x04;
/// What was last written to [`LEVELS`]. Reading that register instead would copy a shorted pin into its own latch.
const LATCHES: u8 = 0xC0;

/// An output pin, low at first.
pub struct Output {
    block: Block,
    mask: u32,
}

impl Output {
    pub(crate) fn new(block: Block, pin: u8) -> Self {
        let mut output = Self { block, mask: 1 << pin };
        // Low before it is driven, so that starting up never presses the power button.
        let Ok(()) = output.set_low();
        block.write(DIRECTIONS, block.read(DIRECTIONS) | output.mask);
        output
    }
}

impl ErrorType for Output {
    type Error = Infallible;
}

impl OutputPin for Output {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.block.write(LEVELS, self.block.read(LATCHES) & !self.mask);
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.block.write(LEVELS, self.block.read(LATCHES) | self.mask);
        Ok(())
    }
}

/// An input pin.
pub struct Input {
    block: Block,
    mask: u32,
}

impl Input {
    pub(crate) fn new(block: Block, pin: u8) -> Self {
        let mask = 1 << pin;
        block.write(DIRECTIONS, block.read(DIRECTIONS) & !mask);
        Self { block, mask }
    }
}

impl ErrorType for Input {
    type Error = Infallible;
}

impl InputPin for Input {
    fn is_high(&mut self) -> Result<bool, Infallible> {
        Ok(self.block.read(LEVELS) & self.mask != 0)
    }

    fn is_low(&mut self) -> Result<bool, Infallible> {
        self.is_high().map(|high| !high)
    }
}
