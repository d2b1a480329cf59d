//! The controller for 256 VMs on a bare RISC-V core, as a SmartNIC has: MCTP serial, with the risk as a PLDM sensor.
//! It has run only on QEMU's `virt` board, which has no pins and no watchdog.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "takes the peripherals, and fills the table in place")]

mod virt;

use core::mem::MaybeUninit;

use plimsoll_bmc::EXAMPLE_ENTERPRISE;
use plimsoll_bmc::mctp::{Responder, Serial};
use plimsoll_core::link::{Controller, Entry, Watch};
use plimsoll_core::sampler::Overflow;
use plimsoll_portable::{Board, MainLoop, Unwired, read_meter};
use static_cell::{ConstStaticCell, StaticCell};

const VMS: usize = 256;

static TABLE: ConstStaticCell<[MaybeUninit<Entry>; VMS]> = ConstStaticCell::new([const { MaybeUninit::uninit() }; VMS]);
static SAMPLER: ConstStaticCell<Overflow<24>> = ConstStaticCell::new(Overflow::with_rows());
static WATCH: StaticCell<Watch> = StaticCell::new();
// All zeros until it runs, so that it takes no room in flash.
static MAIN_LOOP: ConstStaticCell<MainLoop<Serial>> =
    ConstStaticCell::new(MainLoop::over(Serial::new(Responder::new(0, [0; 16]))));

// Apart, so that no copy of these is on the stack under the loop.
#[inline(never)]
fn memory() -> (&'static mut [Entry], &'static mut Watch) {
    let table = TABLE.take();
    table.fill(MaybeUninit::new(Entry::VACANT));
    // SAFETY: every entry has just been written.
    (unsafe { table.assume_init_mut() }, WATCH.init_with(Watch::new))
}

#[riscv_rt::entry]
fn main() -> ! {
    // SAFETY: this is the virt board, and this runs once, as it never returns.
    let virt::Devices { link, mut meter, clock } = unsafe { virt::devices() };
    let mut board = Board {
        link,
        alert: Unwired,
        valid: Unwired,
        power_button: Unwired,
        power_good: Unwired,
        clock,
        watchdog: Unwired,
    };
    let main_loop = MAIN_LOOP.take();
    *main_loop.transport().responder() = Responder::new(EXAMPLE_ENTERPRISE, [0; 16]);
    let (table, watch) = memory();
    let mut controller = Controller::watching(table, SAMPLER.take(), watch);
    loop {
        board.clock.forget_wakeups();
        if let Some(watch) = controller.watch_mut() {
            read_meter(&mut meter, watch);
        }
        if main_loop.pass(&mut controller, &mut board).idle {
            board.clock.sleep();
        }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        riscv::asm::wfi();
    }
}
