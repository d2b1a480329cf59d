//! Watchdog 1, which resets the chip unless it is fed.

use plimsoll_portable::Watchdog as _;

use crate::register::Block;

const RELOAD: u8 = 0x04;
const RESTART: u8 = 0x08;
const CONTROL: u8 = 0x0C;

const RESTART_KEY: u32 = 0x4755;
const ENABLED_TO_RESET_AT_1_MHZ: u32 = 0x13;

/// The running watchdog.
pub struct Watchdog(Block);

impl Watchdog {
    pub(crate) fn start(block: Block, timeout_micros: u32) -> Self {
        let mut watchdog = Self(block);
        block.write(RELOAD, timeout_micros);
        watchdog.feed();
        block.write(CONTROL, ENABLED_TO_RESET_AT_1_MHZ);
        watchdog
    }
}

impl plimsoll_portable::Watchdog for Watchdog {
    fn feed(&mut self) {
        self.0.write(RESTART, RESTART_KEY);
    }
}
