//! The main loop of a controller, for any board with embedded-hal and embedded-io drivers.
//! One pass never blocks, and does at most one request or one slice of sampling.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod meter;
mod pins;
mod transport;
mod uart;

use core::borrow::BorrowMut;

use embedded_hal::digital::OutputPin;
use plimsoll_bmc::{Backend, Frames};
use plimsoll_core::link::{Controller, Entry, MAX_MESSAGE, Pins, Reading, Watch};
use plimsoll_core::sampler::Overflow;

pub use self::meter::read_meter;
pub use self::pins::{PowerGood, Unwired};
pub use self::transport::Transport;
pub use self::uart::{Uart, UartRegisters};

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

/// The drivers that the loop needs. A board without pins or a watchdog has [`Unwired`] in their place.
pub struct Board<L, O, I, C, W> {
    /// The way to the host: a byte stream, or whatever the [`Transport`] drives.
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

/// The state of the loop around a [`Controller`], which it serves through `T`. It is too large for a small stack, so
/// keep it in a static.
pub struct MainLoop<T = Frames> {
    transport: T,
    ticked_at: Option<u32>,
}

impl Default for MainLoop {
    fn default() -> Self {
        Self::new()
    }
}

impl MainLoop {
    /// A loop that has not run yet, for the link in its own frames.
    #[must_use]
    pub const fn new() -> Self {
        Self::over(Frames::new())
    }
}

impl<T> MainLoop<T> {
    /// A loop that has not run yet, for any transport.
    #[must_use]
    pub const fn over(transport: T) -> Self {
        Self { transport, ticked_at: None }
    }

    /// The transport, for what is known of it only at run time.
    pub const fn transport(&mut self) -> &mut T {
        &mut self.transport
    }

    /// Feeds the watchdog, serves the link or else samples for one slice, and sets the pins.
    pub fn pass<L, O, I, C, W, const ROWS: usize>(
        &mut self,
        controller: &mut Controller<
            impl BorrowMut<[Entry]>,
            impl BorrowMut<Overflow<ROWS>>,
            impl BorrowMut<Watch>,
            ROWS,
        >,
        board: &mut Board<L, O, I, C, W>,
    ) -> Pass
    where
        T: Transport<L>,
        O: OutputPin,
        I: PowerGood,
        C: Clock,
        W: Watchdog,
    {
        board.watchdog.feed();
        // A reply leaves one pass after it was made, so the pins never lag behind what the host has been told.
        let is_sent = self.transport.send(&mut board.link);
        let answered =
            is_sent && self.transport.receive(&mut board.link, &mut Timed { controller, clock: &mut board.clock });
        if !answered && controller.has_work() {
            let start = board.clock.micros();
            controller.work();
            controller.time_slice(board.clock.micros().wrapping_sub(start));
        }

        let pins = controller.tick(self.elapsed_ms(board.clock.micros()), board.power_good.power());
        // A pin that cannot be set is tried again on the next pass.
        let _ = board.alert.set_state(pins.alert().into());
        let _ = board.valid.set_state(pins.valid().into());
        let _ = board.power_button.set_state(pins.power_button().into());
        Pass { idle: is_sent && !answered && !controller.has_work(), pins }
    }

    /// Whole milliseconds since the last tick. The remainder is carried over, so that a long delay does not drift.
    fn elapsed_ms(&mut self, now: u32) -> u32 {
        let ticked_at = self.ticked_at.get_or_insert(now);
        let elapsed = now.wrapping_sub(*ticked_at) / 1000;
        *ticked_at = ticked_at.wrapping_add(elapsed * 1000);
        elapsed
    }
}

/// A controller that records how long each request takes.
struct Timed<'a, K, C> {
    controller: &'a mut K,
    clock: &'a mut C,
}

impl<T, S, W, C, const ROWS: usize> Backend for Timed<'_, Controller<T, S, W, ROWS>, C>
where
    T: BorrowMut<[Entry]>,
    S: BorrowMut<Overflow<ROWS>>,
    W: BorrowMut<Watch>,
    C: Clock,
{
    fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        let start = self.clock.micros();
        let reply = self.controller.handle(message, reply);
        self.controller.time_request(self.clock.micros().wrapping_sub(start));
        reply
    }

    fn reading(&mut self) -> Reading {
        self.controller.reading()
    }

    fn count_bad_frame(&mut self) {
        self.controller.count_bad_frame();
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_bmc::ipmi::{Responder, chunk};
    use plimsoll_bmc::{EXAMPLE_ENTERPRISE, checksum};
    use plimsoll_core::link::{Header, Refusal, Reply, Request, VERSION};

    use super::*;

    struct Stopped;

    impl Clock for Stopped {
        fn micros(&mut self) -> u32 {
            0
        }
    }

    /// Like KCS, it holds one whole request or response.
    struct Registers {
        request: Option<Request>,
        reply: Option<Reply>,
        sequence: u32,
    }

    struct Kcs(Responder);

    impl Transport<Registers> for Kcs {
        fn send(&mut self, _: &mut Registers) -> bool {
            true
        }

        fn receive(&mut self, link: &mut Registers, backend: &mut dyn Backend) -> bool {
            let Some(request) = link.request.take() else { return false };
            link.sequence += 1;
            let (mut buffer, mut response) = ([0; MAX_MESSAGE], [0; 64]);
            let message = request.encode(Header { version: VERSION, epoch: 1, sequence: link.sequence }, &mut buffer);
            let data = [&[0xD9, 0x7E, 0, 0, 0x80], message, &checksum::of(message)].concat();
            let response = self.0.respond(chunk::NETFN, chunk::WRITE, &data, backend, &mut response);
            link.reply =
                checksum::verified(&response[6..]).and_then(Header::of_reply).and_then(|(_, b)| Reply::decode(b));
            true
        }
    }

    #[test]
    fn a_board_needs_neither_a_byte_stream_nor_pins() {
        let (mut table, mut sampler) = ([Entry::VACANT; 2], Overflow::new());
        let mut controller = Borrowed::new(&mut table, &mut sampler);
        let mut board = Board {
            link: Registers { request: None, reply: None, sequence: 0 },
            alert: Unwired,
            valid: Unwired,
            power_button: Unwired,
            power_good: Unwired,
            clock: Stopped,
            watchdog: Unwired,
        };
        let mut main_loop = MainLoop::over(Kcs(Responder::new(EXAMPLE_ENTERPRISE, 1)));
        let (welcome, refusal) = (Reply::Welcome { capacity: 2 }, Reply::Refused(Refusal::Unwired));
        for (request, reply) in [(Request::Hello, welcome), (Request::Wake(Some(1)), refusal)] {
            board.link.request = Some(request);
            assert!(!main_loop.pass(&mut controller, &mut board).idle);
            assert_eq!(board.link.reply, Some(reply));
        }
        assert!(main_loop.pass(&mut controller, &mut board).idle);
    }

    #[test]
    fn time_neither_drifts_nor_jumps_when_the_clock_wraps() {
        let mut main_loop = MainLoop::new();
        let passes = (0..=10_000).map(|pass: u32| (u32::MAX - 1_000_000).wrapping_add(pass * 700));
        assert_eq!(passes.map(|now| main_loop.elapsed_ms(now)).sum::<u32>(), 7000);
    }
}
