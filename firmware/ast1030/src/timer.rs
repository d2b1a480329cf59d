//! Timer 1, as a free-running clock of microseconds.

use plimsoll_portable::Clock;

use crate::register::Block;

const COUNT: u8 = 0x00;
const RELOAD: u8 = 0x04;
const CONTROL: u8 = 0x30;

const ENABLED_AT_1_MHZ: u32 = 0x03;

/// The timer. It counts down from 2³² − 1, and starts again.
pub struct Timer(Block);

impl Timer {
    pub(crate) fn new(block: Block) -> Self {
        block.write(RELOAD, u32::MAX);
        block.write(CONTROL, ENABLED_AT_1_MHZ);
        Self(block)
    }
}

impl Clock for Timer {
    fn micros(&mut self) -> u32 {
        u32::MAX - self.0.read(COUNT)
    }
}
