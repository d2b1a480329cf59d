//! The power-good pin, and what stands in for pins that a board does not have.

use core::convert::Infallible;

use embedded_hal::digital::{ErrorType, InputPin, OutputPin};
use plimsoll_core::link::Power;

use crate::Watchdog;

/// Says whether the host is on. Every input pin does, by being high.
pub trait PowerGood {
    /// The host's power now.
    fn power(&mut self) -> Power;
}

impl<I: InputPin> PowerGood for I {
    fn power(&mut self) -> Power {
        if matches!(self.is_low(), Ok(true)) { Power::Off } else { Power::On }
    }
}

/// No pin, or no watchdog. As the power-good pin, it makes the controller refuse a wake delay.
#[derive(Clone, Copy, Debug)]
pub struct Unwired;

impl PowerGood for Unwired {
    fn power(&mut self) -> Power {
        Power::Unwired
    }
}

impl Watchdog for Unwired {
    fn feed(&mut self) {}
}

impl ErrorType for Unwired {
    type Error = Infallible;
}

impl OutputPin for Unwired {
    fn set_low(&mut self) -> Result<(), Infallible> {
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
