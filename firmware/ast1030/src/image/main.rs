//! The AST1030 image that speaks the link in its own frames.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "takes the peripherals, and fills the table in place")]

mod full;
mod log;
mod run;
mod sleep;

use plimsoll_portable::MainLoop;
use static_cell::ConstStaticCell;

static MAIN_LOOP: ConstStaticCell<MainLoop> = ConstStaticCell::new(MainLoop::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    full::run(MAIN_LOOP.take())
}
