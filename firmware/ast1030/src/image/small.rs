//! The smallest AST1030 image. It has no log and no table of VMs, so its risk always rests on the board's
//! own measurement.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "takes the peripherals")]

mod endpoint;
mod run;
mod sleep;

use defmt as _;
use plimsoll_ast1030::Chip;
use plimsoll_core::sampler::{MAX_STEPS, Overflow};
use static_cell::ConstStaticCell;

static SAMPLER: ConstStaticCell<Overflow<MAX_STEPS>> = ConstStaticCell::new(Overflow::with_rows());

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: this is an AST1030, and this runs once, as it never returns.
    let Chip { board, meter, .. } = unsafe { plimsoll_ast1030::chip() };
    run::run(board, meter, endpoint::main_loop(), [], SAMPLER.take(), drop)
}

/// Waits for the watchdog, whose reset also lowers the pins.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        cortex_m::asm::wfi();
    }
}
