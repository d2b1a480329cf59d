//! MCTP (DSP0236): control, the risk as a PLDM sensor, and the link as a vendor message.
//!
//! A [`Responder`] answers whole messages, an [`Endpoint`] adds packets, and [`Serial`] is one binding for those.

mod control;
mod endpoint;
pub mod packet;
pub mod serial;
pub mod vendor;

use plimsoll_core::link::MAX_MESSAGE as MAX_LINK_MESSAGE;

use self::control::Control;
pub use self::endpoint::Endpoint;
pub use self::serial::Serial;
use crate::bytes::Writer;
use crate::pldm::{Identity, Sensor, Terminus};
use crate::{Backend, checksum};

/// The length of the longest message, with its type.
pub const MAX_MESSAGE: usize = vendor::HEAD + MAX_LINK_MESSAGE + checksum::LENGTH;

/// The endpoint id of one that has none yet. As a destination, it is whoever is at the other end of the wire.
pub const NULL_EID: u8 = 0x00;

const CONTROL: u8 = 0x00;
const PLDM: u8 = 0x01;

/// Answers whole MCTP messages, for a port whose own stack joins and splits packets.
#[derive(Debug)]
pub struct Responder {
    control: Control,
    terminus: Terminus,
}

impl Responder {
    /// For the link under an IANA `enterprise` number. `uuid` must differ between boards; all zeros is none.
    #[must_use]
    pub const fn new(enterprise: u32, uuid: [u8; 16]) -> Self {
        Self { control: Control { eid: NULL_EID, enterprise, uuid }, terminus: Terminus::NEW }
    }

    /// Gives the PLDM terminus and its sensor other names and numbers than [`Identity::DEFAULT`].
    pub const fn set_identity(&mut self, identity: Identity) {
        self.terminus.sensor = Sensor::new(identity);
    }

    /// The id that the bus owner has assigned, or [`NULL_EID`].
    #[must_use]
    pub const fn eid(&self) -> u8 {
        self.control.eid
    }

    /// Answers a message that starts with its type. Some get no response, such as those of other types.
    pub fn respond<'a>(
        &mut self,
        message: &[u8],
        backend: &mut dyn Backend,
        response: &'a mut [u8; MAX_MESSAGE],
    ) -> Option<&'a [u8]> {
        let (&kind, body) = message.split_first()?;
        if kind != CONTROL && kind != PLDM {
            return vendor::respond(self.control.enterprise, message, backend, response);
        }
        // Both types go on with a byte that says whether this is a request which wants a response, and numbers it.
        const REQUEST: u8 = 0x80;
        const DATAGRAM: u8 = 0x40;
        const INSTANCE: u8 = 0x1F;
        let (flags, body) = body.split_first().filter(|(flags, _)| *flags & REQUEST != 0)?;
        let (head, data) = body.split_at_checked(if kind == PLDM { 2 } else { 1 })?;
        let mut out = Writer::new(response);
        let code_at = out.put(&[kind, flags & INSTANCE]).put(head).length();
        out.put(&[0]);
        let outcome = match *head {
            [pldm_type, command] => self.terminus.respond(pldm_type, command, data, &backend.reading(), &mut out),
            [command] => self.control.respond(command, data, &mut out),
            _ => return None,
        };
        if let Err(code) = outcome {
            out.rewind(code_at).put(&[code]);
        }
        out.finish().filter(|_| flags & DATAGRAM == 0)
    }
}
