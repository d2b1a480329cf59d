//! What both images do: the portable loop around a controller for 256 VMs, with its large state in statics.

use core::mem::MaybeUninit;

use plimsoll_ast1030::Uart;
use plimsoll_core::link::{Controller, Entry, Pins};
use plimsoll_core::sampler::Overflow;
use plimsoll_portable::{MainLoop, Transport};
use static_cell::ConstStaticCell;

use crate::{log, sleep};

const VMS: usize = 256;

// Filled at run time: as initialised data, the table would take its size again in flash.
static TABLE: ConstStaticCell<[MaybeUninit<Entry>; VMS]> = ConstStaticCell::new([const { MaybeUninit::uninit() }; VMS]);
static SAMPLER: ConstStaticCell<Overflow> = ConstStaticCell::new(Overflow::new());

pub(crate) fn run(main_loop: &mut MainLoop<impl Transport<Uart>>) -> ! {
    // SAFETY: this is an AST1030, and this runs once, as it never returns.
    let (mut board, log_uart) = unsafe { (plimsoll_ast1030::board(), plimsoll_ast1030::log_uart()) };
    log::start(log_uart);
    sleep::prepare();

    let table = TABLE.take();
    // Hidden from the optimiser, which would spend flash on unrolling it.
    table.iter_mut().for_each(|entry| *core::hint::black_box(entry) = MaybeUninit::new(Entry::VACANT));
    // SAFETY: every entry has just been written.
    let mut controller = Controller::new(unsafe { table.assume_init_mut() }, SAMPLER.take());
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
