//! The standards that a BMC speaks, as thin views of one controller. Nothing here does I/O, allocates or panics.
//!
//! | | Whole requests | Packets | A byte stream: a [`Protocol`] |
//! |---|---|---|---|
//! | The link alone | [`Backend::handle`] | | [`Frames`] |
//! | IPMI | [`ipmi::Responder`] | | [`ipmi::Terminal`] |
//! | MCTP, with PLDM | [`mctp::Responder`] | [`mctp::Endpoint`] | [`mctp::Serial`] |
//!
//! A port takes the leftmost column that its own stack allows, or only the [`pldm::Sensor`] if it has its own PLDM.
//! Where others can reach the link, it puts a [`seal::Gate`] before the controller. `docs/link.md` gives the bytes.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(test)]
extern crate std;

mod bytes;
mod frames;
pub mod ipmi;
pub mod mctp;
mod name;
pub mod pldm;
pub mod seal;

use core::borrow::BorrowMut;

pub use plimsoll_core::link::checksum;
use plimsoll_core::link::{Controller, Entry, MAX_MESSAGE, Reading, Watch};
use plimsoll_core::sampler::Overflow;

pub use self::frames::Frames;
pub use self::name::Name;

/// The enterprise number that IANA keeps for examples (RFC 5612). A product uses its maker's own.
pub const EXAMPLE_ENTERPRISE: u32 = 32_473;

/// A controller as the responders see it. A port may put its own in between, to time requests or cross threads.
pub trait Backend {
    /// See [`Controller::handle`].
    fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]>;
    /// See [`Controller::reading`].
    fn reading(&mut self) -> Reading;
    /// See [`Controller::count_bad_frame`].
    fn count_bad_frame(&mut self);
}

impl<T, S, W, const ROWS: usize> Backend for Controller<T, S, W, ROWS>
where
    T: BorrowMut<[Entry]>,
    S: BorrowMut<Overflow<ROWS>>,
    W: BorrowMut<Watch>,
{
    fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        Self::handle(self, message, reply)
    }

    fn reading(&mut self) -> Reading {
        Self::reading(self)
    }

    fn count_bad_frame(&mut self) {
        Self::count_bad_frame(self);
    }
}

/// What a controller speaks on a byte stream.
pub trait Protocol {
    /// Takes one byte, and says whether it ended a request. Send the reply before pushing more: the next replaces it.
    fn push(&mut self, byte: u8, backend: &mut dyn Backend) -> bool;
    /// The next bytes to send, which are none only once the whole reply has gone.
    fn unsent(&mut self) -> &[u8];
    /// Notes that so many of those bytes have gone.
    fn sent(&mut self, bytes: usize);
}
