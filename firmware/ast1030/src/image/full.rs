//! An image with room for 256 VMs, and a log.

use core::mem::MaybeUninit;

use plimsoll_ast1030::{Chip, Uart};
use plimsoll_core::link::{Entry, Pins};
use plimsoll_core::sampler::Overflow;
use plimsoll_portable::{MainLoop, Transport};
use static_cell::ConstStaticCell;

use crate::log;

const VMS: usize = 256;

// Filled at run time: as initialised data, the table would take its size again in flash.
static TABLE: ConstStaticCell<[MaybeUninit<Entry>; VMS]> = ConstStaticCell::new([const { MaybeUninit::uninit() }; VMS]);

/// Two passes of 24 rows make 1,024 paths of 3 steps.
static SAMPLER: ConstStaticCell<Overflow<24>> = ConstStaticCell::new(Overflow::with_rows());

pub(crate) fn run(main_loop: &mut MainLoop<impl Transport<Uart>>) -> ! {
    // SAFETY: this is an AST1030, and this runs once, as it never returns.
    let Chip { board, log, meter } = unsafe { plimsoll_ast1030::chip() };
    log::start(log);
    defmt::println!("plimsoll {=str}: room for {=usize} VMs", env!("CARGO_PKG_VERSION"), VMS);
    crate::run::run(board, meter, main_loop, table(), SAMPLER.take(), log_pins)
}

fn log_pins(pins: Pins) {
    defmt::println!(
        "alert {=bool}, valid {=bool}, power button {=bool}",
        pins.alert(),
        pins.valid(),
        pins.power_button()
    );
}

fn table() -> &'static mut [Entry] {
    let table = TABLE.take();
    // Hidden from the optimiser, which would spend flash on unrolling it.
    table.iter_mut().for_each(|entry| *core::hint::black_box(entry) = MaybeUninit::new(Entry::VACANT));
    // SAFETY: every entry has just been written.
    unsafe { table.assume_init_mut() }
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
