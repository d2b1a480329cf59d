//! Drivers for the parts of the ASPEED AST1030 that a controller needs.
//! They have run only on QEMU's `ast1030-evb`: silicon also needs its pin mux, clocks and cache set up.

#![no_std]
#![warn(missing_docs)]

mod gpio;
mod register;
mod timer;
mod watchdog;

pub use gpio::{Input, Output};
pub use register::Block;
pub use timer::Timer;
pub use watchdog::Watchdog;

/// One of the chip's UARTs.
pub type Uart = plimsoll_portable::Uart<Block>;

/// The chip's drivers, wired as `docs/porting.md` says.
pub type Board = plimsoll_portable::Board<Uart, Output, Input, Timer, Watchdog>;

/// The interrupt that the link's UART raises when bytes have arrived.
pub const LINK_INTERRUPT: u16 = 8;

/// The frequency of the processor's clock.
pub const CORE_HZ: u32 = 200_000_000;

/// The UARTs' clock is 24 MHz / 13, which is 16 × 115,384 baud.
const UART_DIVISOR: u8 = 1;

/// All that an image drives.
pub struct Chip {
    /// What the loop needs.
    pub board: Board,
    /// UART1, which carries the log.
    pub log: Uart,
    /// UART2, on which the host's load arrives.
    pub meter: Uart,
}

/// Sets up the UARTs, the pins and the timer, and starts the watchdog.
///
/// # Safety
/// Call it only on an AST1030, and only once.
#[expect(unsafe_code, reason = "names the chip's registers")]
#[must_use]
pub unsafe fn chip() -> Chip {
    // SAFETY: the caller vouches for the chip, whose UART5, UART1, UART2, GPIO, timer and watchdog blocks these are.
    let [link, log, meter, gpio, timer, watchdog] =
        [0x7E78_4000, 0x7E78_3000, 0x7E78_D000, 0x7E78_0000, 0x7E78_2000, 0x7E78_5000]
            .map(|base| unsafe { Block::at(base) });
    let log = Uart::new(log, UART_DIVISOR);
    let meter = Uart::new(meter, UART_DIVISOR);
    let board = Board {
        link: Uart::new(link, UART_DIVISOR).with_receive_interrupt(),
        alert: Output::new(gpio, 0),
        valid: Output::new(gpio, 1),
        power_button: Output::new(gpio, 2),
        power_good: Input::new(gpio, 3),
        clock: Timer::new(timer),
        watchdog: Watchdog::start(watchdog, 4_000_000),
    };
    Chip { board, log, meter }
}

/// A UUID (version 8) that holds the chip's unique id.
///
/// # Safety
/// Call it only on an AST1030.
#[expect(unsafe_code, reason = "names the chip's registers")]
#[must_use]
pub unsafe fn uuid() -> [u8; 16] {
    // SAFETY: the caller vouches for the chip, in whose system control unit these registers are.
    let straps = unsafe { Block::at(0x7E6E_2500) };
    let [[a, b, c, d], [e, f, g, h]] = [0xB0, 0xB4].map(|offset| straps.read(offset).to_be_bytes());
    [a, b, c, d, b'P', b'L', 0x80, 0x00, 0x80, 0x00, 0x10, 0x30, e, f, g, h]
}
