//! Sends defmt frames to the second UART.

use core::cell::RefCell;

use cortex_m::interrupt::{self, Mutex};
use defmt::Encoder;
use embedded_io::Write;
use plimsoll_ast1030::Uart;

static LOG: Mutex<RefCell<Option<(Encoder, Uart)>>> = Mutex::new(RefCell::new(None));

pub(crate) fn start(uart: Uart) {
    interrupt::free(|token| LOG.borrow(token).replace(Some((Encoder::new(), uart))));
}

fn with_log(action: impl FnOnce(&mut Encoder, &mut dyn FnMut(&[u8]))) {
    interrupt::free(|token| {
        if let Ok(Some((encoder, uart))) = LOG.borrow(token).try_borrow_mut().as_deref_mut() {
            action(encoder, &mut |bytes| send(uart, bytes));
        }
    });
}

// Inlined, it would be in flash once for each byte that the encoder can emit.
#[inline(never)]
fn send(uart: &mut Uart, mut bytes: &[u8]) {
    while let (Ok(written), [_, ..]) = (uart.write(bytes), bytes) {
        bytes = bytes.get(written..).unwrap_or_default();
    }
}

#[defmt::global_logger]
struct Logger;

// SAFETY: the image has one thread and no interrupt handlers, so frames cannot interleave.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        with_log(|encoder, write| encoder.start_frame(write));
    }

    unsafe fn flush() {}

    unsafe fn release() {
        with_log(|encoder, write| encoder.end_frame(write));
    }

    unsafe fn write(bytes: &[u8]) {
        with_log(|encoder, write| encoder.write(bytes, write));
    }
}
