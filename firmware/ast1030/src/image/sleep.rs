//! Lets `wfi` sleep until a byte arrives or 10 ms pass.
//! Interrupts stay masked: a pending one still ends the sleep, so the image needs no handlers and shares no state.

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::syst::SystClkSource;
use cortex_m::peripheral::{NVIC, Peripherals, SCB};
use plimsoll_ast1030::{CORE_HZ, LINK_INTERRUPT};

#[derive(Clone, Copy)]
struct Link;

// SAFETY: the number is constant, and is an interrupt of this chip.
unsafe impl InterruptNumber for Link {
    fn number(self) -> u16 {
        LINK_INTERRUPT
    }
}

pub(crate) fn prepare() {
    cortex_m::interrupt::disable();
    // SAFETY: interrupts are masked for good, so no handler can run.
    unsafe { NVIC::unmask(Link) };
    if let Some(Peripherals { SYST: mut tick, .. }) = Peripherals::take() {
        tick.set_clock_source(SystClkSource::Core);
        tick.set_reload(CORE_HZ / 100 - 1);
        tick.clear_current();
        tick.enable_interrupt();
        tick.enable_counter();
    }
}

/// Call this before looking for work, so that whatever arrives afterwards ends the next sleep.
pub(crate) fn forget_wakeups() {
    NVIC::unpend(Link);
    SCB::clear_pendst();
}
