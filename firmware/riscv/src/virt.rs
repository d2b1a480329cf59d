//! The devices of QEMU's `virt` board: its UART for the link, a PCI serial card for the meter, and its timer.
//! Interrupts stay masked: a pending one still ends a sleep, so the image needs no handlers.

use core::ptr;

use plimsoll_portable::{Clock, Uart, UartRegisters};

const UART: usize = 0x1000_0000;
const UART_INTERRUPT: usize = 10;

/// The configuration of the PCI device in slot 1, and the window on PCI's I/O ports.
const CARD: usize = 0x3000_8000;
const CARD_COMMAND: usize = CARD + 0x04;
const CARD_BASE: usize = CARD + 0x10;
const PORTS: usize = 0x0300_0000;
const METER_PORT: usize = 0x1000;

/// The interrupt controller, as hart 0 sees it in machine mode.
const PRIORITIES: usize = 0x0C00_0000;
const ENABLED: usize = 0x0C00_2000;
const CLAIM: usize = 0x0C20_0004;

const ALARM: usize = 0x0200_4000;
const TIME: usize = 0x0200_BFF8;
const TICKS_PER_MICROSECOND: u64 = 10;
const LONGEST_SLEEP: u64 = 10_000 * TICKS_PER_MICROSECOND;

/// Only for the addresses above, and only once [`devices`] has been promised that they are this board's.
fn read<T>(address: usize) -> T {
    // SAFETY: it is a register of this width, of a device that cannot write to memory.
    unsafe { ptr::with_exposed_provenance::<T>(address).read_volatile() }
}

/// As [`read`].
fn write<T>(address: usize, value: T) {
    // SAFETY: as for `read`.
    unsafe { ptr::with_exposed_provenance_mut::<T>(address).write_volatile(value) }
}

/// A 16550 whose registers are one byte apart.
pub(crate) struct Registers(usize);

impl UartRegisters for Registers {
    fn get(&self, index: u8) -> u8 {
        read(self.0 + usize::from(index % 8))
    }

    fn set(&self, index: u8, value: u8) {
        write(self.0 + usize::from(index % 8), value);
    }
}

pub(crate) struct Timer(());

impl Timer {
    fn ticks(&self) -> u64 {
        loop {
            let high: u32 = read(TIME + 4);
            let low: u32 = read(TIME);
            if high == read::<u32>(TIME + 4) {
                return u64::from(high) << 32 | u64::from(low);
            }
        }
    }

    /// Call this before looking for work, so that whatever arrives afterwards ends the next sleep.
    pub(crate) fn forget_wakeups(&self) {
        write(CLAIM, read::<u32>(CLAIM));
    }

    /// Sleeps until a byte arrives on the link, or 10 ms pass.
    pub(crate) fn sleep(&self) {
        let alarm = self.ticks().wrapping_add(LONGEST_SLEEP);
        write(ALARM + 4, (alarm >> 32) as u32);
        write(ALARM, alarm as u32);
        riscv::asm::wfi();
    }
}

impl Clock for Timer {
    fn micros(&mut self) -> u32 {
        (self.ticks() / TICKS_PER_MICROSECOND) as u32
    }
}

pub(crate) struct Devices {
    pub(crate) link: Uart<Registers>,
    /// Without the card it reads all ones, which is no measurement.
    pub(crate) meter: Uart<Registers>,
    pub(crate) clock: Timer,
}

/// # Safety
/// Call it only on the virt board, and only once.
pub(crate) unsafe fn devices() -> Devices {
    const ANSWER_ON_PORTS: u16 = 1;
    write(CARD_BASE, METER_PORT as u32);
    write(CARD_COMMAND, ANSWER_ON_PORTS);
    write(PRIORITIES + 4 * UART_INTERRUPT, 1_u32);
    write(ENABLED, 1_u32 << UART_INTERRUPT);
    // SAFETY: interrupts as a whole stay masked, so no handler can run.
    unsafe {
        riscv::register::mie::set_mext();
        riscv::register::mie::set_mtimer();
    }
    Devices {
        meter: Uart::new(Registers(PORTS + METER_PORT), 1),
        link: Uart::new(Registers(UART), 2).with_receive_interrupt(),
        clock: Timer(()),
    }
}
