//! The link as a vendor message: the type, the enterprise number with its high byte first, and one message of the link.
//! With the integrity-check bit in the type, a [checksum] of all that follows.

use super::MAX_MESSAGE;
use crate::bytes::Writer;
use crate::{Backend, checksum};

/// The type of a vendor message that names its vendor by an IANA number.
pub(super) const TYPE: u8 = 0x7F;
const CHECKED_TYPE: u8 = 0x80 | TYPE;

pub(super) const HEAD: usize = 5;

/// Writes the vendor message, with a checksum, of a message of the link. Returns it if it fits.
pub fn wrap<'a>(enterprise: u32, message: &[u8], buffer: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
    let length = Writer::new(buffer).put(&[CHECKED_TYPE]).put(&enterprise.to_be_bytes()).put(message).length();
    checksum::append(buffer, length)
}

/// The message of the link in a vendor message. None if that is of another type or vendor, or fails its checksum.
#[must_use]
pub fn unwrap(enterprise: u32, message: &[u8]) -> Option<&[u8]> {
    let message = match *message.first()? {
        TYPE => message,
        CHECKED_TYPE => checksum::verified(message)?,
        _ => return None,
    };
    message.get(1..)?.strip_prefix(&enterprise.to_be_bytes())
}

/// The response has a checksum if the request has.
pub(super) fn respond<'a>(
    enterprise: u32,
    message: &[u8],
    backend: &mut dyn Backend,
    response: &'a mut [u8; MAX_MESSAGE],
) -> Option<&'a [u8]> {
    let Some(request) = unwrap(enterprise, message) else {
        backend.count_bad_frame();
        return None;
    };
    let (head, rest) = response.split_first_chunk_mut::<HEAD>()?;
    *head = *message.first_chunk()?;
    let length = HEAD + backend.handle(request, rest.first_chunk_mut()?)?.len();
    if matches!(head, [CHECKED_TYPE, ..]) { checksum::append(response, length) } else { response.get(..length) }
}
