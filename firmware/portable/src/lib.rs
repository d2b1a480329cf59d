//! The main loop of a controller, for any board with embedded-hal and embedded-io drivers.
//! One pass never blocks, and does at most one request or one slice of sampling.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

use core::ops::Range;

use embedded_hal::digital::{InputPin, OutputPin};
use embedded_io::{Read, ReadReady, Write, WriteReady};
use plimsoll_core::link::{Controller, Deframer, Entry, MAX_FRAME, MAX_MESSAGE, Pins, Power, frame};
use plimsoll_core::sampler::Overflow;

/// A controller whose memory is in statics, or otherwise borrowed.
pub type Borrowed<'a> = Controller<&'a mut [Entry], &'a mut Overflow>;

/// A free-running clock. embedded-hal has no trait for one.
pub trait Clock {
    /// Microseconds since any point in time, wrapping at 2³².
    fn micros(&mut self) -> u32;
}

/// A watchdog that is already running. embedded-hal has no trait for one.
pub trait Watchdog {
    /// Puts off the reset.
    fn feed(&mut self);
}

/// The drivers that the loop needs.
pub struct Board<L, O, I, C, W> {
    /// The byte stream to the host.
    pub link: L,
    /// High while risk is above the limit.
    pub alert: O,
    /// High while the answer is valid.
    pub valid: O,
    /// High while the host's power button is pressed.
    pub power_button: O,
    /// High while the host is on.
    pub power_good: I,
    /// Times the host's silence, the wake delay and the work.
    pub clock: C,
    /// Fed on every pass.
    pub watchdog: W,
}

/// What one pass left behind.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// Nothing is left to do: the board may sleep until a byte arrives, for up to some tens of milliseconds.
    pub idle: bool,
    /// The levels that the output pins now have.
    pub pins: Pins,
}

/// The state of the loop around a [`Controller`]. It is too large for a small stack, so keep it in a static.
pub struct MainLoop {
    deframer: Deframer,
    reply: [u8; MAX_MESSAGE],
    outbox: [u8; MAX_FRAME],
    unsent: Range<usize>,
    ticked_at: Option<u32>,
}

impl Default for MainLoop {
    fn default() -> Self {
        Self::new()
    }
}

impl MainLoop {
    /// A loop that has not run yet.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            deframer: Deframer::new(),
            reply: [0; MAX_MESSAGE],
            outbox: [0; MAX_FRAME],
            unsent: 0..0,
            ticked_at: None,
        }
    }

    /// Feeds the watchdog, serves the link or else samples for one slice, and sets the pins.
    pub fn pass<L, O, I, C, W>(&mut self, controller: &mut Borrowed<'_>, board: &mut Board<L, O, I, C, W>) -> Pass
    where
        L: Read + ReadReady + Write + WriteReady,
        O: OutputPin,
        I: InputPin,
        C: Clock,
        W: Watchdog,
    {
        board.watchdog.feed();
        // A reply leaves one pass after it was made, so the pins never lag behind what the host has been told.
        self.send(&mut board.link);
        let answered = self.unsent.is_empty() && self.receive(controller, &mut board.link, &mut board.clock);
        if !answered && controller.has_work() {
            let start = board.clock.micros();
            controller.work();
            controller.time_slice(board.clock.micros().wrapping_sub(start));
        }

        let power = if matches!(board.power_good.is_low(), Ok(true)) { Power::Off } else { Power::On };
        let pins = controller.tick(self.elapsed_ms(board.clock.micros()), power);
        // A pin that cannot be set is tried again on the next pass.
        let _ = board.alert.set_state(pins.alert().into());
        let _ = board.valid.set_state(pins.valid().into());
        let _ = board.power_button.set_state(pins.power_button().into());
        Pass { idle: !answered && self.unsent.is_empty() && !controller.has_work(), pins }
    }

    fn send(&mut self, link: &mut (impl Write + WriteReady)) {
        while let Some(bytes @ [_, ..]) = self.outbox.get(self.unsent.clone()) {
            match link.write_ready().and_then(|ready| if ready { link.write(bytes) } else { Ok(0) }) {
                Ok(0) => return,
                Ok(written) => self.unsent.start += written,
                // The host asks again, and gets the reply again.
                Err(_) => self.unsent = 0..0,
            }
        }
    }

    /// Reads what has arrived, up to the end of one request. Says whether it answered one.
    fn receive(
        &mut self,
        controller: &mut Borrowed<'_>,
        link: &mut (impl Read + ReadReady),
        clock: &mut impl Clock,
    ) -> bool {
        // The bound keeps a babbling host from starving the rest of the pass.
        for _ in 0..MAX_FRAME {
            let mut byte = [0];
            if !matches!(link.read_ready(), Ok(true)) || !matches!(link.read(&mut byte), Ok(1)) {
                break;
            }
            match self.deframer.push(byte[0]) {
                None => {}
                Some(Err(_)) => controller.count_bad_frame(),
                Some(Ok(request)) => {
                    let start = clock.micros();
                    let reply = controller.handle(request, &mut self.reply);
                    controller.time_request(clock.micros().wrapping_sub(start));
                    self.unsent = 0..reply.and_then(|reply| frame(reply, &mut self.outbox).ok()).map_or(0, <[u8]>::len);
                    return true;
                }
            }
        }
        false
    }

    /// Whole milliseconds since the last tick. The remainder is carried over, so that a long delay does not drift.
    fn elapsed_ms(&mut self, now: u32) -> u32 {
        let ticked_at = self.ticked_at.get_or_insert(now);
        let elapsed = now.wrapping_sub(*ticked_at) / 1000;
        *ticked_at = ticked_at.wrapping_add(elapsed * 1000);
        elapsed
    }
}

#[cfg(test)]
mod tests {
    use super::MainLoop;

    #[test]
    fn time_neither_drifts_nor_jumps_when_the_clock_wraps() {
        let mut main_loop = MainLoop::new();
        let passes = (0..=10_000).map(|pass: u32| (u32::MAX - 1_000_000).wrapping_add(pass * 700));
        assert_eq!(passes.map(|now| main_loop.elapsed_ms(now)).sum::<u32>(), 7000);
    }
}
