//! Any protocol on a byte stream. Each has its own function to set it up, so that the linker drops the others.

use core::ptr;

use plimsoll_bmc::{Backend, Frames, Protocol, ipmi, mctp};

use crate::ipmi::PlimsollIpmi;
use crate::mctp::PlimsollMctp;
use crate::{PLIMSOLL_INVALID, PLIMSOLL_NULL, PLIMSOLL_OK, Plimsoll, PlimsollStatus};

/// The state of one byte stream. Only the library looks inside.
#[repr(C)]
pub struct PlimsollStream {
    opaque: [u64; 416],
}

/// What is inside: a protocol, after the function that knows its type. In a zeroed static, that is none.
#[repr(C)]
struct Stream<P> {
    protocol_of: Option<fn(*mut PlimsollStream) -> *mut dyn Protocol>,
    protocol: P,
}

/// # Safety
/// `stream` must be null, or have been set up with a `P`.
unsafe fn inside<'a, P>(stream: *mut PlimsollStream) -> Option<&'a mut P> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { stream.cast::<Stream<P>>().as_mut() }.map(|stream| &mut stream.protocol)
}

#[inline(always)]
unsafe fn init<P: Protocol + 'static>(stream: *mut PlimsollStream, protocol: P) -> PlimsollStatus {
    const { assert!(crate::fits::<Stream<P>, PlimsollStream>()) };
    let protocol_of = |stream: *mut PlimsollStream| -> *mut dyn Protocol {
        stream.wrapping_byte_add(core::mem::offset_of!(Stream<P>, protocol)).cast::<P>()
    };
    // SAFETY: the caller vouches for the pointer, and the value fits.
    unsafe { crate::place(stream.cast(), Stream { protocol_of: Some(protocol_of), protocol }) }
}

unsafe fn protocol<'a>(stream: *mut PlimsollStream) -> Result<&'a mut dyn Protocol, PlimsollStatus> {
    // SAFETY: the caller vouches that the stream is zeroed, or holds the protocol that its function expects.
    unsafe {
        let protocol_of = stream.cast::<Stream<()>>().as_ref().ok_or(PLIMSOLL_NULL)?.protocol_of;
        Ok(&mut *protocol_of.ok_or(PLIMSOLL_INVALID)?(stream))
    }
}

/// Sets a stream up for the link in its own frames.
///
/// # Safety
/// `stream` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_init_frames(stream: *mut PlimsollStream) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    unsafe { init(stream, const { Frames::new() }) }
}

/// Sets a stream up for IPMI's terminal mode. See `plimsoll_ipmi_init` and `plimsoll_ipmi_handle` for the numbers.
///
/// # Safety
/// `stream` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_init_ipmi(
    stream: *mut PlimsollStream,
    enterprise: u32,
    sensor: u8,
    response_size: usize,
) -> PlimsollStatus {
    if enterprise > ipmi::MAX_ENTERPRISE || response_size < ipmi::MIN_RESPONSE {
        return PLIMSOLL_INVALID;
    }
    // SAFETY: the caller vouches for the pointer.
    unsafe { init(stream, ipmi::Terminal::new(ipmi::Responder::new(enterprise, sensor), response_size)) }
}

/// Sets a stream up for MCTP serial. See `plimsoll_mctp_init` for the arguments.
///
/// # Safety
/// `stream` must be writable, and `uuid` null or 16 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_init_mctp(
    stream: *mut PlimsollStream,
    enterprise: u32,
    uuid: *const u8,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers.
    unsafe { init(stream, mctp::Serial::new(crate::mctp::responder(enterprise, uuid))) }
}

/// The IPMI interface inside a stream, for `plimsoll_ipmi_identify`.
///
/// # Safety
/// `stream` must have been set up by `plimsoll_stream_init_ipmi`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_ipmi(stream: *mut PlimsollStream) -> *mut PlimsollIpmi {
    // SAFETY: the caller vouches for the pointer.
    unsafe { inside::<ipmi::Terminal>(stream) }.map_or(ptr::null_mut(), |it| ptr::from_mut(it.responder()).cast())
}

/// The MCTP endpoint inside a stream, for `plimsoll_mctp_identify`.
///
/// # Safety
/// `stream` must have been set up by `plimsoll_stream_init_mctp`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_mctp(stream: *mut PlimsollStream) -> *mut PlimsollMctp {
    // SAFETY: the caller vouches for the pointer.
    unsafe { inside::<mctp::Serial>(stream) }.map_or(ptr::null_mut(), |it| ptr::from_mut(it.endpoint()).cast())
}

/// Takes one byte from the host. At the end of a request, the reply replaces any that has not been pulled.
///
/// # Safety
/// `stream` must have been set up, and `controller` must come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_push(
    stream: *mut PlimsollStream,
    controller: *mut Plimsoll,
    byte: u8,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers.
    unsafe { push(stream, controller, |protocol, backend| protocol.push(byte, backend)) }
}

/// # Safety
/// As for `plimsoll_stream_push`.
pub(crate) unsafe fn push(
    stream: *mut PlimsollStream,
    controller: *mut Plimsoll,
    push: impl FnOnce(&mut dyn Protocol, &mut dyn Backend) -> bool,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers.
    match unsafe { (protocol(stream), controller.as_mut()) } {
        (Ok(protocol), Some(controller)) => {
            push(protocol, &mut controller.0);
            controller.status()
        }
        (Err(status), _) => status,
        (_, None) => PLIMSOLL_NULL,
    }
}

/// Takes up to `size` bytes to send to the host, and stores how many in `*length`. That is 0 once all have been taken.
///
/// # Safety
/// `stream` must have been set up, `bytes` must be `size` writable bytes, and `length` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_stream_pull(
    stream: *mut PlimsollStream,
    bytes: *mut u8,
    size: usize,
    length: *mut usize,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let protocol = match protocol(stream) {
            Ok(_) if bytes.is_null() || length.is_null() => return PLIMSOLL_NULL,
            Ok(protocol) => protocol,
            Err(status) => return status,
        };
        let unsent = protocol.unsent();
        let taken = unsent.len().min(size);
        bytes.copy_from(unsent.as_ptr(), taken);
        length.write(taken);
        protocol.sent(taken);
    }
    PLIMSOLL_OK
}
