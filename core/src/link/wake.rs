//! Wakes a sleeping host: counts down a delay, then presses the power button once.
//! On a running host that press would start a shutdown, so every doubt leaves the button alone.

use serde::{Deserialize, Serialize};

/// The longest wake delay: 31 days.
pub const MAX_WAKE_SECONDS: u32 = 31 * 86_400;

/// Far below the four seconds after which a held button forces a host off.
const PRESS_MS: u32 = 200;
/// Power-good may dip while a host restarts.
const SETTLE_MS: u32 = 1000;

/// What the power-good pin says of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Power {
    /// The board has no such pin, so it cannot wake the host.
    Unwired,
    /// The host is off.
    Off,
    /// The host is on, or the pin could not be read.
    On,
}

/// A wake delay as a port stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakeDelay {
    /// What is left of it. More than [`MAX_WAKE_SECONDS`] counts as that.
    pub seconds: u32,
    /// Whether the host has gone off since. If it is then found on, it has come back, and the delay is dropped.
    pub host_slept: bool,
}

#[derive(Debug)]
pub(super) struct Wake {
    power: Power,
    off_ms: u32,
    remaining_ms: Option<u32>,
    /// Whether the host has been off for [`SETTLE_MS`] while this delay ran.
    slept: bool,
    pressed_ms: Option<u32>,
    pub(super) presses: u32,
    /// Delays that ran out or lost their purpose while the host was on.
    pub(super) dropped: u32,
}

impl Wake {
    pub(super) const fn new() -> Self {
        Self {
            power: Power::Unwired,
            off_ms: 0,
            remaining_ms: None,
            slept: false,
            pressed_ms: None,
            presses: 0,
            dropped: 0,
        }
    }

    pub(super) fn set(&mut self, seconds: Option<u32>) {
        self.remaining_ms = seconds.map(|seconds| seconds.saturating_mul(1000));
        self.slept = self.off_ms >= SETTLE_MS;
    }

    pub(super) fn saved(&self) -> Option<WakeDelay> {
        self.remaining_seconds().map(|seconds| WakeDelay { seconds, host_slept: self.slept })
    }

    pub(super) fn restore(&mut self, delay: WakeDelay) {
        self.set(Some(delay.seconds.min(MAX_WAKE_SECONDS)));
        self.slept |= delay.host_slept;
    }

    pub(super) fn remaining_seconds(&self) -> Option<u32> {
        self.remaining_ms.map(|ms| ms.div_ceil(1000))
    }

    pub(super) fn power(&self) -> Power {
        self.power
    }

    /// Lets time pass, and says whether the button is held.
    pub(super) fn tick(&mut self, elapsed_ms: u32, power: Power) -> bool {
        let stayed_off = power == Power::Off && self.power == Power::Off;
        self.power = power;
        self.off_ms = if stayed_off { self.off_ms.saturating_add(elapsed_ms) } else { 0 };
        self.slept |= self.off_ms >= SETTLE_MS;
        self.remaining_ms = self.remaining_ms.map(|ms| ms.saturating_sub(elapsed_ms));
        self.pressed_ms =
            self.pressed_ms.map(|ms| ms.saturating_add(elapsed_ms)).filter(|&ms| stayed_off && ms < PRESS_MS);

        let due = self.remaining_ms == Some(0);
        if power != Power::Off && self.remaining_ms.is_some() && (due || self.slept) {
            // Left running, the delay would undo a later shutdown that somebody meant.
            self.remaining_ms = None;
            self.dropped = self.dropped.wrapping_add(1);
        } else if due && self.off_ms >= SETTLE_MS {
            self.remaining_ms = None;
            self.pressed_ms = Some(0);
            self.presses = self.presses.wrapping_add(1);
            // Starting this count again keeps presses apart, so that no run of messages can hold the button down.
            self.off_ms = 0;
        }
        self.pressed_ms.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many of `ms` milliseconds the button is held.
    fn held(wake: &mut Wake, ms: u32, power: Power) -> usize {
        (0..ms).filter(|_| wake.tick(1, power)).count()
    }

    fn set_on_a_running_host(seconds: u32) -> Wake {
        let mut wake = Wake::new();
        wake.tick(0, Power::On);
        wake.set(Some(seconds));
        wake
    }

    #[test]
    fn a_sleeping_host_gets_one_press_on_time() {
        let mut wake = set_on_a_running_host(10);
        assert_eq!(held(&mut wake, 2000, Power::On) + held(&mut wake, 7999, Power::Off), 0);
        assert_eq!(wake.remaining_seconds(), Some(1));
        assert!(wake.tick(1, Power::Off));
        assert_eq!(held(&mut wake, 60_000, Power::Off), 199);
        assert_eq!((wake.presses, wake.dropped, wake.remaining_seconds()), (1, 0, None));
    }

    #[test]
    fn a_running_host_is_never_pressed_then_or_later() {
        let mut wake = set_on_a_running_host(1);
        assert_eq!(held(&mut wake, 2000, Power::On) + held(&mut wake, 5000, Power::Off), 0);
        assert_eq!((wake.presses, wake.dropped), (0, 1));
    }

    #[test]
    fn a_dip_in_power_good_is_not_sleep() {
        let mut wake = set_on_a_running_host(1);
        held(&mut wake, 900, Power::On);
        assert_eq!(held(&mut wake, 500, Power::Off) + held(&mut wake, 500, Power::On), 0);
    }

    #[test]
    fn waking_by_other_means_cancels_the_delay() {
        let mut wake = set_on_a_running_host(10);
        held(&mut wake, 3000, Power::Off);
        held(&mut wake, 1000, Power::On);
        assert_eq!(held(&mut wake, 20_000, Power::Off), 0);
    }

    #[test]
    fn a_restored_delay_wakes_a_host_that_still_sleeps_and_no_other() {
        let after_reset = |off_ms| {
            let (mut before, mut after) = (set_on_a_running_host(10), Wake::new());
            held(&mut before, off_ms, Power::Off);
            after.restore(before.saved().unwrap());
            after
        };
        let mut sleeping = after_reset(3000);
        assert_eq!((held(&mut sleeping, 6999, Power::Off), held(&mut sleeping, 1000, Power::Off)), (0, 200));
        let mut back = after_reset(3000);
        assert_eq!((held(&mut back, 1, Power::On) + held(&mut back, 20_000, Power::Off), back.dropped), (0, 1));
        let mut shutting_down = after_reset(0);
        assert_eq!(held(&mut shutting_down, 2000, Power::On) + held(&mut shutting_down, 20_000, Power::Off), 200);
    }

    #[test]
    fn the_button_is_released_as_power_comes_up() {
        let mut wake = set_on_a_running_host(2);
        assert_eq!(held(&mut wake, 2010, Power::Off), 11);
        assert!(!wake.tick(1, Power::On));
    }

    #[test]
    fn a_flood_of_delays_cannot_hold_the_button() {
        let mut wake = Wake::new();
        let mut run = 0;
        for _ in 0..10_000 {
            wake.set(Some(0));
            run = if wake.tick(1, Power::Off) { run + 1 } else { 0 };
            assert!(run <= PRESS_MS);
        }
        assert_eq!(wake.presses, 9);
    }
}
