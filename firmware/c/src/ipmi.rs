//! IPMI requests, from whichever interface the BMC has.

use core::ffi::c_char;

use plimsoll_bmc::ipmi::chunk::Commands;
use plimsoll_bmc::ipmi::{DEFAULT_NAME, MAX_DATA, MAX_ENTERPRISE, MIN_RESPONSE, Responder};

use crate::{PLIMSOLL_INVALID, PLIMSOLL_NULL, PLIMSOLL_OK, Plimsoll, PlimsollStatus, buffers};

/// The least room for an IPMI response.
pub const PLIMSOLL_IPMI_MIN_RESPONSE: usize = 16;

/// The state of one IPMI interface. Only the library looks inside.
#[repr(C)]
pub struct PlimsollIpmi {
    opaque: [u64; 264],
}

const _: () = assert!(crate::fits::<Responder, PlimsollIpmi>() && PLIMSOLL_IPMI_MIN_RESPONSE == MIN_RESPONSE);

/// Sets up the link under an IANA `enterprise` number of up to 24 bits, and the risk as sensor number `sensor`.
///
/// # Safety
/// `ipmi` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_ipmi_init(ipmi: *mut PlimsollIpmi, enterprise: u32, sensor: u8) -> PlimsollStatus {
    if enterprise > MAX_ENTERPRISE {
        return PLIMSOLL_INVALID;
    }
    // SAFETY: the caller vouches for the pointer, and the value fits.
    unsafe { crate::place(ipmi.cast(), Responder::new(enterprise, sensor)) }
}

/// Gives the sensor a `name` of 1 to 16 ASCII characters, or null for "Overflow Risk", and carries the link in the commands
/// `write` and `read` in place of 1 and 2. For a stream, pass what `plimsoll_stream_ipmi` returns.
///
/// # Safety
/// `ipmi` must have been set up, and `name` must be null or a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_ipmi_identify(
    ipmi: *mut PlimsollIpmi,
    name: *const c_char,
    write: u8,
    read: u8,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers.
    let (responder, name) = unsafe { (ipmi.cast::<Responder>().as_mut(), buffers::name(name, DEFAULT_NAME)) };
    let Some(responder) = responder else { return PLIMSOLL_NULL };
    let (Ok(name), Some(commands)) = (name, Commands::new(write, read)) else { return PLIMSOLL_INVALID };
    responder.set_name(name);
    responder.set_commands(commands);
    PLIMSOLL_OK
}

/// Answers one request with a completion code and data, and stores their length in `*response_length`. The link's
/// replies are cut into chunks that fit `response_size`, which must be at least `PLIMSOLL_IPMI_MIN_RESPONSE`.
///
/// # Safety
/// `ipmi` must have been set up, `controller` must come from `plimsoll_init`, and each buffer must be as long as is
/// stated. `data` may be null if it is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_ipmi_handle(
    ipmi: *mut PlimsollIpmi,
    controller: *mut Plimsoll,
    netfn: u8,
    command: u8,
    data: *const u8,
    data_length: usize,
    response: *mut u8,
    response_size: usize,
    response_length: *mut usize,
) -> PlimsollStatus {
    if ipmi.is_null() || controller.is_null() || response_length.is_null() {
        return PLIMSOLL_NULL;
    }
    let data = if data_length == 0 { core::ptr::dangling() } else { data };
    let room = response_size.clamp(MIN_RESPONSE, MAX_DATA);
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let (data, response) = match buffers::borrow((data, data_length), (response, response_size), room) {
            Ok(buffers) => buffers,
            Err(status) => return status,
        };
        let response = (*ipmi.cast::<Responder>()).respond(netfn, command, data, &mut (*controller).0, response);
        response_length.write(response.len());
        (*controller).status()
    }
}
