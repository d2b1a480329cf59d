//! The loop of an image that speaks MCTP serial: the link as a vendor message, and the risk as a PLDM sensor.

use plimsoll_bmc::EXAMPLE_ENTERPRISE;
use plimsoll_bmc::mctp::{Responder, Serial};
use plimsoll_portable::MainLoop;
use static_cell::ConstStaticCell;

// All zeros until it runs, so that it takes no room in flash.
static MAIN_LOOP: ConstStaticCell<MainLoop<Serial>> =
    ConstStaticCell::new(MainLoop::over(Serial::new(Responder::new(0, [0; 16]))));

pub(crate) fn main_loop() -> &'static mut MainLoop<Serial> {
    let main_loop = MAIN_LOOP.take();
    // SAFETY: this is an AST1030.
    *main_loop.transport().responder() = Responder::new(EXAMPLE_ENTERPRISE, unsafe { plimsoll_ast1030::uuid() });
    main_loop
}
