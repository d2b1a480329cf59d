//! The board's own watch over its host: what it measures, and the model that it keeps across a reset.

use core::slice;

use plimsoll_core::link::{MAX_SAVED, RestoreError};

use crate::{
    PLIMSOLL_EARLY, PLIMSOLL_EXPIRED, PLIMSOLL_INVALID, PLIMSOLL_NULL, PLIMSOLL_OK, PLIMSOLL_TOO_SMALL, Plimsoll,
    PlimsollStatus, buffers,
};

/// The length of the longest saved watch, and the size of a buffer for one.
pub const PLIMSOLL_MAX_SAVED: usize = 2048;

const _: () = assert!(PLIMSOLL_MAX_SAVED == MAX_SAVED);

/// Takes one measurement of how busy all of the host's CPUs are, from 0 to 100 percent: scale it so that it is 100
/// when none is idle. Measure at an even pace, and at least once in each step.
/// If a measurement fails, pass nothing: 0 would say that the host is idle.
///
/// # Safety
/// `controller` must come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_measure(controller: *mut Plimsoll, percent: f32) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let Some(watch) = (unsafe { controller.as_mut() }).and_then(|it| it.0.watch_mut()) else { return PLIMSOLL_NULL };
    let Ok(utilization) = percent.try_into() else { return PLIMSOLL_INVALID };
    watch.measure(utilization);
    PLIMSOLL_OK
}

/// The Unix time at which the model of the whole host is dropped, or 0 while there is none. It changes when the host
/// sends a new model, which is the time to save it.
///
/// # Safety
/// `controller` must be null, or come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_watch_expires(controller: *const Plimsoll) -> u32 {
    // SAFETY: the caller vouches for the pointer.
    let terms = unsafe { controller.as_ref() }.and_then(|controller| controller.0.watch()?.terms());
    terms.map_or(0, |terms| terms.expires.0.saturating_mul(terms.step_seconds))
}

/// Writes the model of the whole host, to be kept where a reset does not reach, and stores its length in `*length`. That
/// is 0 if there is no model. `size` must be at least `PLIMSOLL_MAX_SAVED`.
///
/// # Safety
/// `controller` must come from `plimsoll_init`, `saved` must be `size` writable bytes, and `length` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_save_watch(
    controller: *const Plimsoll,
    saved: *mut u8,
    size: usize,
    length: *mut usize,
) -> PlimsollStatus {
    if controller.is_null() || saved.is_null() || length.is_null() {
        return PLIMSOLL_NULL;
    } else if size < MAX_SAVED {
        return PLIMSOLL_TOO_SMALL;
    }
    // SAFETY: the caller vouches for the pointers, and the buffer is filled before it is borrowed.
    unsafe {
        saved.write_bytes(0, MAX_SAVED);
        buffers::store_length((*controller).0.watch().and_then(|watch| watch.save(&mut *saved.cast())), length);
    }
    PLIMSOLL_OK
}

/// Takes up a saved model after `plimsoll_init`, `unix_seconds` after the Unix epoch. Damaged bytes are
/// `PLIMSOLL_INVALID`.
///
/// # Safety
/// `controller` must come from `plimsoll_init`, and `saved` must be `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_restore_watch(
    controller: *mut Plimsoll,
    saved: *const u8,
    length: usize,
    unix_seconds: u32,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let watch = unsafe { controller.as_mut() }.and_then(|controller| controller.0.watch_mut());
    let (Some(watch), false) = (watch, saved.is_null()) else { return PLIMSOLL_NULL };
    // SAFETY: the caller vouches for the pointer.
    match watch.restore(unsafe { slice::from_raw_parts(saved, length) }, unix_seconds) {
        Ok(()) => PLIMSOLL_OK,
        Err(RestoreError::Expired) => PLIMSOLL_EXPIRED,
        Err(RestoreError::Early) => PLIMSOLL_EARLY,
        Err(_) => PLIMSOLL_INVALID,
    }
}
