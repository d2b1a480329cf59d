//! MCTP with PLDM, as packets or as whole messages.

use core::slice;

use plimsoll_bmc::mctp::packet::MAX_PACKET;
use plimsoll_bmc::mctp::{Endpoint, MAX_MESSAGE, Responder};

use crate::pldm::{self, PlimsollIdentity};
use crate::{PLIMSOLL_NULL, PLIMSOLL_OK, PLIMSOLL_TOO_SMALL, Plimsoll, PlimsollStatus, buffers};

/// The length of the longest MCTP packet that is sent.
pub const PLIMSOLL_MCTP_MAX_PACKET: usize = 68;
/// The length of the longest MCTP message, with its type.
pub const PLIMSOLL_MCTP_MAX_MESSAGE: usize = 1033;

/// The state of one MCTP endpoint. Only the library looks inside.
#[repr(C)]
pub struct PlimsollMctp {
    opaque: [u64; 280],
}

const _: () = {
    assert!(crate::fits::<Endpoint, PlimsollMctp>());
    assert!(PLIMSOLL_MCTP_MAX_PACKET == MAX_PACKET && PLIMSOLL_MCTP_MAX_MESSAGE == MAX_MESSAGE);
};

/// # Safety
/// `uuid` must be null or 16 bytes.
#[inline(never)]
pub(crate) unsafe fn responder(enterprise: u32, uuid: *const u8) -> Responder {
    // SAFETY: the caller vouches for the pointer.
    Responder::new(enterprise, unsafe { uuid.cast::<[u8; 16]>().as_ref() }.copied().unwrap_or_default())
}

/// Sets up the link under an IANA `enterprise` number, and the risk as a PLDM sensor. `uuid` must differ between
/// boards, or be null for none.
///
/// # Safety
/// `mctp` must be writable, and `uuid` null or 16 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_mctp_init(
    mctp: *mut PlimsollMctp,
    enterprise: u32,
    uuid: *const u8,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers, and the value fits.
    unsafe { crate::place(mctp.cast(), Endpoint::new(responder(enterprise, uuid))) }
}

/// Gives the PLDM terminus and its sensor your names and numbers. For a stream, pass what `plimsoll_stream_mctp` returns.
///
/// # Safety
/// `mctp` must have been set up, and each name in `identity` must be null or a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_mctp_identify(
    mctp: *mut PlimsollMctp,
    identity: *const PlimsollIdentity,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers.
    match unsafe { (mctp.cast::<Endpoint>().as_mut(), pldm::identity(identity)) } {
        (Some(endpoint), Ok(identity)) => {
            endpoint.responder().set_identity(identity);
            PLIMSOLL_OK
        }
        (None, _) => PLIMSOLL_NULL,
        (_, Err(status)) => status,
    }
}

/// Takes one packet, from its MCTP header on. At the end of a request, the response replaces any that is still unsent.
///
/// # Safety
/// `mctp` must have been set up, `controller` must come from `plimsoll_init`, and `packet` must be `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_mctp_receive(
    mctp: *mut PlimsollMctp,
    controller: *mut Plimsoll,
    packet: *const u8,
    length: usize,
) -> PlimsollStatus {
    if mctp.is_null() || controller.is_null() || packet.is_null() {
        return PLIMSOLL_NULL;
    }
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        (*mctp.cast::<Endpoint>()).receive(slice::from_raw_parts(packet, length), &mut (*controller).0);
        (*controller).status()
    }
}

/// Takes the response's next packet, and stores its length in `*length`. That is 0 once all have been taken. `size`
/// must be at least `PLIMSOLL_MCTP_MAX_PACKET`.
///
/// # Safety
/// `mctp` must have been set up, `packet` must be `size` writable bytes, and `length` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_mctp_next_packet(
    mctp: *mut PlimsollMctp,
    packet: *mut u8,
    size: usize,
    length: *mut usize,
) -> PlimsollStatus {
    if mctp.is_null() || packet.is_null() || length.is_null() {
        return PLIMSOLL_NULL;
    } else if size < MAX_PACKET {
        return PLIMSOLL_TOO_SMALL;
    }
    // SAFETY: the caller vouches for the pointers, and the packet is filled before it is borrowed.
    unsafe {
        packet.write_bytes(0, MAX_PACKET);
        buffers::store_length((*mctp.cast::<Endpoint>()).next_packet(&mut *packet.cast()), length);
    }
    PLIMSOLL_OK
}

/// For a port whose own stack joins and splits packets: answers one whole control, PLDM or vendor message, from its type
/// on, and stores the response's length in `*response_length`. That is 0 if there is none to send. `response_size` must
/// be at least `PLIMSOLL_MCTP_MAX_MESSAGE`.
///
/// # Safety
/// `mctp` must have been set up, `controller` must come from `plimsoll_init`, and each buffer must be as long as is
/// stated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_mctp_handle(
    mctp: *mut PlimsollMctp,
    controller: *mut Plimsoll,
    message: *const u8,
    message_length: usize,
    response: *mut u8,
    response_size: usize,
    response_length: *mut usize,
) -> PlimsollStatus {
    if mctp.is_null() || controller.is_null() || response_length.is_null() {
        return PLIMSOLL_NULL;
    }
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let (message, response) =
            match buffers::borrow((message, message_length), (response, response_size), MAX_MESSAGE) {
                Ok(buffers) => buffers,
                Err(status) => return status,
            };
        let responder = (*mctp.cast::<Endpoint>()).responder();
        let response =
            response.first_chunk_mut().and_then(|room| responder.respond(message, &mut (*controller).0, room));
        buffers::store_length(response, response_length);
        (*controller).status()
    }
}
