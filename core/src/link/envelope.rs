//! A message's bytes: a fixed header, then a postcard body. The header is the same in every version, so that peers
//! of different ages can tell each other so.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::message::{KINDS, UNUSED_KIND};
use super::{Refusal, Reply, Request};

/// The version of the link that this crate speaks.
pub const VERSION: u8 = 1;

/// The length of the longest message, with its header.
pub const MAX_MESSAGE: usize = 1024;

/// Set in a reply's first byte, so that neither end takes an echo of its own message for the other's.
const FROM_CONTROLLER: u8 = 0x80;

/// What precedes every body. A reply carries its request's epoch and sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The sender's version of the link, below 128.
    pub version: u8,
    /// The session, chosen by the host. Zero is outside any session, and allows only queries.
    pub epoch: u32,
    /// One more than that of the session's last request, or the same for a retry.
    pub sequence: u32,
}

impl Header {
    /// Splits a request into its header and its body. Anything else gives `None`.
    #[must_use]
    pub fn of_request(message: &[u8]) -> Option<(Self, &[u8])> {
        Self::split(message, 0)
    }

    /// Splits a reply into its header and its body. Anything else gives `None`.
    #[must_use]
    pub fn of_reply(message: &[u8]) -> Option<(Self, &[u8])> {
        Self::split(message, FROM_CONTROLLER)
    }

    fn split(message: &[u8], direction: u8) -> Option<(Self, &[u8])> {
        let (first, rest) = message.split_first()?;
        let (epoch, rest) = rest.split_first_chunk()?;
        let (sequence, body) = rest.split_first_chunk()?;
        let (epoch, sequence) = (u32::from_le_bytes(*epoch), u32::from_le_bytes(*sequence));
        let header = Self { version: first & !FROM_CONTROLLER, epoch, sequence };
        (first & FROM_CONTROLLER == direction).then_some((header, body))
    }

    fn join<'a>(self, direction: u8, body: &impl Serialize, buffer: &'a mut [u8; MAX_MESSAGE]) -> &'a [u8] {
        let header = (self.version | direction, self.epoch.to_le_bytes(), self.sequence.to_le_bytes());
        // A test shows that the longest of each kind of message fits.
        postcard::to_slice(&(header, body), buffer).map_or(&[], |message| message)
    }
}

/// Reads a value from the start of `bytes`, and returns the rest too.
pub(super) fn take<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), Refusal> {
    postcard::take_from_bytes(bytes).map_err(|error| match error {
        // The units and the model refuse a bad number as they are deserialised.
        postcard::Error::SerdeDeCustom => Refusal::OutOfRange,
        _ => Refusal::Malformed,
    })
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    match take(body)? {
        (value, []) => Ok(value),
        _ => Err(Refusal::Malformed),
    }
}

fn known(body: &[u8]) -> Result<&[u8], Refusal> {
    if body.first().is_some_and(|&kind| kind >= KINDS || kind == UNUSED_KIND) {
        Err(Refusal::UnknownRequest)
    } else {
        Ok(body)
    }
}

/// Reads a request but for the VM of an `Install` or `Extend`, whose bytes it returns. Decoded in one go, a VM would be on the
/// stack once for each level of its structure.
#[inline(never)]
pub(super) fn outline(body: &[u8]) -> Result<(Request<()>, &[u8]), Refusal> {
    let outline = take(known(body)?);
    match outline {
        Ok((Request::Install { .. } | Request::Extend { .. }, _) | (_, [])) | Err(_) => outline,
        Ok(_) => Err(Refusal::Malformed),
    }
}

impl Request {
    /// Writes the whole message, and returns it.
    pub fn encode<'a>(&self, header: Header, buffer: &'a mut [u8; MAX_MESSAGE]) -> &'a [u8] {
        header.join(0, self, buffer)
    }

    /// Reads a body, and checks every number in it.
    ///
    /// # Errors
    /// With what a controller would answer.
    pub fn decode(body: &[u8]) -> Result<Self, Refusal> {
        decode(known(body)?)
    }
}

impl Reply {
    /// Writes the whole message, and returns it.
    pub fn encode<'a>(&self, header: Header, buffer: &'a mut [u8; MAX_MESSAGE]) -> &'a [u8] {
        header.join(FROM_CONTROLLER, self, buffer)
    }

    /// Reads a body, and checks every number in it.
    #[must_use]
    pub fn decode(body: &[u8]) -> Option<Self> {
        decode(body).ok()
    }
}
