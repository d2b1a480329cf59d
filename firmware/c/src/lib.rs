//! The controller as a C library. The caller owns memory, time and I/O; there is no heap and no global.
//! `include/plimsoll.h` is generated from this crate, so its comments speak C.

// Only the test build, which unwinds, has std.
#![cfg_attr(panic = "abort", no_std)]
#![expect(unsafe_code, reason = "C hands over raw pointers")]
#![warn(missing_docs)]

mod buffers;
pub mod gate;
pub mod ipmi;
pub mod mctp;
pub mod pldm;
pub mod reading;
mod room;
pub mod stream;
pub mod watch;

use core::ffi::{c_char, c_void};

use plimsoll_core::link::{Controller, Entry, MAX_MESSAGE, Power, VERSION, Watch};
use plimsoll_core::sampler::Overflow;

use self::room::{MOST_VMS, ROWS, Table};

/// The version of the link that the library speaks.
pub const PLIMSOLL_LINK_VERSION: u8 = 1;
/// The length of the longest message, and the size of a reply buffer.
pub const PLIMSOLL_MAX_MESSAGE: usize = 1024;
/// The most VMs that a controller can have room for.
pub const PLIMSOLL_MAX_VMS: usize = 65535;
/// The alignment that a controller's memory needs.
pub const PLIMSOLL_ALIGNMENT: usize = 8;
/// For a static buffer: `plimsoll_size(n)` is at most `PLIMSOLL_BASE_BYTES + n * PLIMSOLL_BYTES_PER_VM`.
pub const PLIMSOLL_BASE_BYTES: usize = 20480;
/// See `PLIMSOLL_BASE_BYTES`.
pub const PLIMSOLL_BYTES_PER_VM: usize = 1536;
/// With the small library, which has room for no VM, `plimsoll_size(0)` is at most this.
pub const PLIMSOLL_SMALL_BYTES: usize = 10752;

/// What a function returns. Below zero is an error, after which nothing has changed.
pub type PlimsollStatus = i32;
/// Done.
pub const PLIMSOLL_OK: PlimsollStatus = 0;
/// Done, and sampling is under way: call `plimsoll_work`.
pub const PLIMSOLL_MORE_WORK: PlimsollStatus = 1;
/// A pointer is null.
pub const PLIMSOLL_NULL: PlimsollStatus = -1;
/// The memory is not aligned to `PLIMSOLL_ALIGNMENT`.
pub const PLIMSOLL_MISALIGNED: PlimsollStatus = -2;
/// The memory or the reply buffer is too small.
pub const PLIMSOLL_TOO_SMALL: PlimsollStatus = -3;
/// An argument is out of range, or the request and the reply overlap.
pub const PLIMSOLL_INVALID: PlimsollStatus = -4;
/// The message is not a request. It was counted, and there is no reply to send.
pub const PLIMSOLL_NOT_A_REQUEST: PlimsollStatus = -5;
/// The saved model is too old.
pub const PLIMSOLL_EXPIRED: PlimsollStatus = -6;
/// The model was saved later than now. Try again once the clock is set.
pub const PLIMSOLL_EARLY: PlimsollStatus = -7;

/// What the host's power-good pin says.
pub type PlimsollPower = u8;
/// The board has no power pins, so the controller refuses a wake delay.
pub const PLIMSOLL_POWER_UNWIRED: PlimsollPower = 0;
/// The host is off.
pub const PLIMSOLL_POWER_OFF: PlimsollPower = 1;
/// The host is on, or the pin could not be read.
pub const PLIMSOLL_POWER_ON: PlimsollPower = 2;

/// The levels that the output pins should have.
#[repr(C)]
pub struct PlimsollPins {
    /// The risk is above the limit.
    pub alert: bool,
    /// The risk is known. While this is false, `alert` means nothing.
    pub valid: bool,
    /// Press the host's power button.
    pub power_button: bool,
}

/// A controller. One thread at a time may use it, and its memory must not move.
pub struct Plimsoll(Controller<Table, &'static mut Overflow<ROWS>, &'static mut Watch, ROWS>);

// The caller's memory holds the controller, then the sampler, the watch and the table.
const SAMPLER_AT: usize = size_of::<Plimsoll>().next_multiple_of(PLIMSOLL_ALIGNMENT);
const WATCH_AT: usize = (SAMPLER_AT + size_of::<Overflow<ROWS>>()).next_multiple_of(PLIMSOLL_ALIGNMENT);
const TABLE_AT: usize = (WATCH_AT + size_of::<Watch>()).next_multiple_of(PLIMSOLL_ALIGNMENT);

const _: () = {
    assert!(PLIMSOLL_MAX_MESSAGE == MAX_MESSAGE && PLIMSOLL_LINK_VERSION == VERSION);
    assert!(TABLE_AT <= PLIMSOLL_BASE_BYTES && size_of::<Entry>() <= PLIMSOLL_BYTES_PER_VM);
    assert!(cfg!(not(feature = "small")) || TABLE_AT <= PLIMSOLL_SMALL_BYTES);
    assert!(align_of::<(Plimsoll, Overflow, Watch, Entry)>() <= PLIMSOLL_ALIGNMENT);
};

impl Plimsoll {
    fn status(&self) -> PlimsollStatus {
        if self.0.has_work() { PLIMSOLL_MORE_WORK } else { PLIMSOLL_OK }
    }
}

/// Whether a `T` may be kept in the memory of an `Opaque`.
const fn fits<T, Opaque>() -> bool {
    size_of::<T>() <= size_of::<Opaque>() && align_of::<T>() <= align_of::<Opaque>()
}

/// # Safety
/// `memory` must be null, or writable and aligned.
#[inline(always)]
unsafe fn place<T>(memory: *mut T, value: T) -> PlimsollStatus {
    if memory.is_null() {
        return PLIMSOLL_NULL;
    }
    // SAFETY: the caller vouches for the pointer.
    unsafe { memory.write(value) };
    PLIMSOLL_OK
}

/// The library's release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn plimsoll_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The bytes that a controller with room for `vms` VMs needs, or 0 above `PLIMSOLL_MAX_VMS`. The small library has room
/// for none.
#[unsafe(no_mangle)]
pub extern "C" fn plimsoll_size(vms: usize) -> usize {
    if (0..=MOST_VMS).contains(&vms) { TABLE_AT + vms * size_of::<Entry>() } else { 0 }
}

/// Makes a controller with room for `vms` VMs in `memory`, and stores its handle in `*controller`.
/// Call it again on the same memory to reset the controller. There is nothing to free.
///
/// # Safety
/// `memory` must be `size` writable bytes that nothing else touches while the handle is in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_init(
    memory: *mut c_void,
    size: usize,
    vms: usize,
    controller: *mut *mut Plimsoll,
) -> PlimsollStatus {
    if memory.is_null() || controller.is_null() {
        return PLIMSOLL_NULL;
    } else if !memory.addr().is_multiple_of(PLIMSOLL_ALIGNMENT) {
        return PLIMSOLL_MISALIGNED;
    } else if plimsoll_size(vms) == 0 {
        return PLIMSOLL_INVALID;
    } else if size < plimsoll_size(vms) {
        return PLIMSOLL_TOO_SMALL;
    }
    // SAFETY: the four parts are aligned, apart and inside the memory, and each is written before it is borrowed.
    unsafe {
        let sampler = memory.byte_add(SAMPLER_AT).cast::<Overflow<ROWS>>();
        sampler.write(const { Overflow::with_rows() });
        let watch = memory.byte_add(WATCH_AT).cast::<Watch>();
        watch.write(Watch::new());
        let table = room::table(memory.byte_add(TABLE_AT).cast(), vms);
        memory.cast::<Plimsoll>().write(Plimsoll(Controller::watching(table, &mut *sampler, &mut *watch)));
        controller.write(memory.cast());
    }
    PLIMSOLL_OK
}

/// Answers one whole message, and stores the reply's length in `*reply_length`. `reply_size` must be at least
/// `PLIMSOLL_MAX_MESSAGE`. A request that the controller refuses is no error here: the reply says so.
///
/// # Safety
/// `controller` must come from `plimsoll_init`, and each buffer must be as long as is stated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_handle(
    controller: *mut Plimsoll,
    request: *const u8,
    request_length: usize,
    reply: *mut u8,
    reply_size: usize,
    reply_length: *mut usize,
) -> PlimsollStatus {
    if controller.is_null() || reply_length.is_null() {
        return PLIMSOLL_NULL;
    }
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let (request, reply) = match buffers::borrow((request, request_length), (reply, reply_size), MAX_MESSAGE) {
            Ok(buffers) => buffers,
            Err(status) => return status,
        };
        let reply = reply.first_chunk_mut().and_then(|room| (*controller).0.handle(request, room));
        if buffers::store_length(reply, reply_length) { (*controller).status() } else { PLIMSOLL_NOT_A_REQUEST }
    }
}

/// Counts a frame that your own transport dropped, for `plimsoll controller` to show.
///
/// # Safety
/// `controller` must come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_count_bad_frame(controller: *mut Plimsoll) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let Some(controller) = (unsafe { controller.as_mut() }) else { return PLIMSOLL_NULL };
    controller.0.count_bad_frame();
    PLIMSOLL_OK
}

/// Samples for one bounded slice, if there is work. Returns `PLIMSOLL_MORE_WORK` until the answer is ready.
///
/// # Safety
/// `controller` must come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_work(controller: *mut Plimsoll) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let Some(controller) = (unsafe { controller.as_mut() }) else { return PLIMSOLL_NULL };
    controller.0.work();
    controller.status()
}

/// Tells the controller how many milliseconds have passed since the last call, and stores the levels for its pins in
/// `*pins`. Call it before the first message, after each message or slice, and at least every 100 ms.
///
/// # Safety
/// `controller` must come from `plimsoll_init`, and `pins` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_tick(
    controller: *mut Plimsoll,
    elapsed_ms: u32,
    power: PlimsollPower,
    pins: *mut PlimsollPins,
) -> PlimsollStatus {
    if controller.is_null() || pins.is_null() {
        return PLIMSOLL_NULL;
    }
    let power = match power {
        PLIMSOLL_POWER_UNWIRED => Power::Unwired,
        PLIMSOLL_POWER_OFF => Power::Off,
        PLIMSOLL_POWER_ON => Power::On,
        _ => return PLIMSOLL_INVALID,
    };
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let levels = (*controller).0.tick(elapsed_ms, power);
        pins.write(PlimsollPins { alert: levels.alert(), valid: levels.valid(), power_button: levels.power_button() });
        (*controller).status()
    }
}

/// `cargo xtask budget` shows that nothing reaches this. If something did, the vendor's watchdog would take over.
#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    #[test]
    fn the_header_is_current() {
        let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
        let mut header = Vec::new();
        cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate().unwrap().write(&mut header);
        if env::var_os("PLIMSOLL_WRITE_HEADER").is_some() {
            fs::write("include/plimsoll.h", &header).unwrap();
        }
        assert!(fs::read("include/plimsoll.h").unwrap() == header, "run `cargo xtask header`");
    }
}
