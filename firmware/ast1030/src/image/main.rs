//! The AST1030 image: the portable loop around a controller for 256 VMs, with its large state in statics.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "takes the peripherals, and fills the table in place")]

mod log;
mod sleep;

use core::mem::MaybeUninit;

use plimsoll_core::link::{Controller, Entry, Pins};
use plimsoll_core::sampler::Overflow;
use plimsoll_portable::MainLoop;
use static_cell::ConstStaticCell;

const VMS: usize = 256;

// Filled at run time: as initialised data, the table would take its size again in flash.
static TABLE: ConstStaticCell<[MaybeUninit<Entry>; VMS]> = ConstStaticCell::new([const { MaybeUninit::uninit() }; VMS]);
static SAMPLER: ConstStaticCell<Overflow> = ConstStaticCell::new(Overflow::new());
static MAIN_LOOP: ConstStaticCell<MainLoop> = ConstStaticCell::new(MainLoop::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: this is an AST1030, and `main` runs once.
    let (mut board, log_uart) = unsafe { (plimsoll_ast1030::board(), plimsoll_ast1030::log_uart()) };
    log::start(log_uart);
    sleep::prepare();

    let table = TABLE.take();
    table.fill(MaybeUninit::new(Entry::VACANT));
    // SAFETY: every entry has just been written.
    let mut controller = Controller::new(unsafe { table.assume_init_mut() }, SAMPLER.take());
    let main_loop = MAIN_LOOP.take();
    defmt::println!("plimsoll {=str}: room for {=usize} VMs", env!("CARGO_PKG_VERSION"), VMS);

    let mut logged = Pins::default();
    loop {
        sleep::forget_wakeups();
        let pass = main_loop.pass(&mut controller, &mut board);
        if pass.pins != logged {
            logged = pass.pins;
            let (alert, valid, button) = (logged.alert(), logged.valid(), logged.power_button());
            defmt::println!("alert {=bool}, valid {=bool}, power button {=bool}", alert, valid, button);
        }
        if pass.idle {
            cortex_m::asm::wfi();
        }
    }
}

/// Waits for the watchdog, whose reset also lowers the pins.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    if let Some(location) = info.location() {
        defmt::println!("panic at {=str}:{=u32}", location.file(), location.line());
    }
    loop {
        cortex_m::asm::wfi();
    }
}
