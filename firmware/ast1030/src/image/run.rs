//! What every image does: the portable loop around a controller, with its large state in statics.

use core::borrow::BorrowMut;

use plimsoll_ast1030::{Board, Uart};
use plimsoll_core::link::{Controller, Entry, Pins, Watch};
use plimsoll_core::sampler::Overflow;
use plimsoll_portable::{MainLoop, Transport, read_meter};
use static_cell::StaticCell;

use crate::sleep;

static WATCH: StaticCell<Watch> = StaticCell::new();

// Apart, so that a copy of the watch is never on the stack under the loop.
#[inline(never)]
fn watch() -> &'static mut Watch {
    WATCH.init_with(Watch::new)
}

/// `changed` is told of each change of the pins.
pub(crate) fn run<const ROWS: usize>(
    mut board: Board,
    mut meter: Uart,
    main_loop: &mut MainLoop<impl Transport<Uart>>,
    table: impl BorrowMut<[Entry]>,
    sampler: &mut Overflow<ROWS>,
    changed: impl Fn(Pins),
) -> ! {
    sleep::prepare();
    let mut controller = Controller::watching(table, sampler, watch());
    let mut pins = Pins::default();
    loop {
        sleep::forget_wakeups();
        if let Some(watch) = controller.watch_mut() {
            read_meter(&mut meter, watch);
        }
        let pass = main_loop.pass(&mut controller, &mut board);
        if pass.pins != pins {
            pins = pass.pins;
            changed(pins);
        }
        if pass.idle {
            cortex_m::asm::wfi();
        }
    }
}
