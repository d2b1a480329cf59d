//! Checks and borrows the buffers that C hands over.

use core::ffi::{CStr, c_char};
use core::slice;

use plimsoll_bmc::Name;

use crate::{PLIMSOLL_INVALID, PLIMSOLL_NULL, PLIMSOLL_TOO_SMALL, PlimsollStatus};

/// Borrows `input`, and the first `room` of the `size` bytes of `output`, which it clears.
///
/// # Safety
/// Each pointer must be null, or to as many bytes as is stated.
#[inline(never)]
pub(crate) unsafe fn borrow<'a>(
    (input, length): (*const u8, usize),
    (output, size): (*mut u8, usize),
    room: usize,
) -> Result<(&'a [u8], &'a mut [u8]), PlimsollStatus> {
    if input.is_null() || output.is_null() {
        return Err(PLIMSOLL_NULL);
    } else if size < room {
        return Err(PLIMSOLL_TOO_SMALL);
    } else if input.addr() < output.addr().saturating_add(room) && output.addr() < input.addr().saturating_add(length) {
        return Err(PLIMSOLL_INVALID);
    }
    // SAFETY: the caller vouches for the pointers, the buffers do not overlap, and the output is filled before it is
    // borrowed.
    unsafe {
        output.write_bytes(0, room);
        Ok((slice::from_raw_parts(input, length), slice::from_raw_parts_mut(output, room)))
    }
}

/// Stores the length of what was written, and says whether that was anything.
///
/// # Safety
/// `length` must be writable.
pub(crate) unsafe fn store_length(written: Option<&[u8]>, length: *mut usize) -> bool {
    // SAFETY: the caller vouches for the pointer.
    unsafe { length.write(written.map_or(0, <[u8]>::len)) };
    written.is_some()
}

/// The name in a string, or `default` for null.
///
/// # Safety
/// `text` must be null, or end in a zero.
#[inline(never)]
pub(crate) unsafe fn name(text: *const c_char, default: Name) -> Result<Name, PlimsollStatus> {
    if text.is_null() {
        return Ok(default);
    }
    // SAFETY: the caller vouches for the string.
    Name::new(unsafe { CStr::from_ptr(text) }.to_bytes()).ok_or(PLIMSOLL_INVALID)
}
