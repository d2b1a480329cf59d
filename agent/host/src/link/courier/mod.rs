//! Takes whole messages to a controller and back over a wire: in frames, in MCTP's packets or in IPMI's chunks.

mod ipmi;
mod mctp;

use std::collections::VecDeque;

use plimsoll_core::link::{Deframer, MAX_FRAME, frame};

use self::ipmi::Ipmi;
use self::mctp::Mctp;
use crate::link::LinkError;
use crate::link::address::Carrier;
use crate::link::stream::Wire;

/// What came while a reply was awaited.
pub(crate) enum Arrival {
    Message(Vec<u8>),
    Damaged,
    /// The wait is over.
    Nothing,
}

pub(crate) struct Courier {
    way: Way,
    unread: Unread,
}

enum Way {
    Frames(Box<Deframer>),
    Ipmi(Box<Ipmi>),
    Mctp(Box<Mctp>),
}

impl Courier {
    pub(crate) fn new(carrier: Carrier) -> Self {
        let way = match carrier {
            Carrier::Frames => Way::Frames(Box::default()),
            Carrier::Ipmi { enterprise, chunk, commands, is_terminal } => {
                Way::Ipmi(Ipmi::new(enterprise, chunk, commands, is_terminal).into())
            }
            Carrier::Mctp { enterprise, eid } => Way::Mctp(Mctp::new(enterprise, eid).into()),
        };
        Self { way, unread: Unread::default() }
    }

    /// Sends a message once, and starts the wait for its reply.
    pub(crate) async fn send(&mut self, wire: &mut impl Wire, message: &[u8]) -> Result<(), LinkError> {
        let bytes = match &mut self.way {
            Way::Frames(_) => frame(message, &mut [0; MAX_FRAME]).expect("a message fits a frame").to_vec(),
            Way::Mctp(mctp) => mctp.frames_of(message),
            Way::Ipmi(ipmi) => return ipmi.exchange(wire, &mut self.unread, message).await,
        };
        wire.send(&bytes).await.map_err(LinkError::Lost)
    }

    pub(crate) async fn receive(&mut self, wire: &mut impl Wire) -> Result<Arrival, LinkError> {
        let found = match &mut self.way {
            Way::Frames(deframer) => self.unread.scan(wire, |byte| Some(arrival(deframer.push(byte)?.ok()))).await?,
            Way::Mctp(mctp) => self.unread.scan(wire, |byte| mctp.push(byte)).await?,
            Way::Ipmi(ipmi) => ipmi.outcome.take(),
        };
        Ok(found.unwrap_or(Arrival::Nothing))
    }

    /// Why the last attempt got no reply.
    pub(crate) fn silence(&self) -> LinkError {
        match &self.way {
            Way::Ipmi(ipmi) => ipmi.completion_code.map_or(LinkError::Silent, LinkError::Ipmi),
            _ => LinkError::Silent,
        }
    }
}

fn arrival(message: Option<&[u8]>) -> Arrival {
    message.map_or(Arrival::Damaged, |message| Arrival::Message(message.into()))
}

/// Bytes that have been received, but not yet looked at.
#[derive(Default)]
struct Unread(VecDeque<u8>);

impl Unread {
    /// Gives `push` one byte after another, until it finds something or the wait is over.
    async fn scan<T>(
        &mut self,
        wire: &mut impl Wire,
        mut push: impl FnMut(u8) -> Option<T>,
    ) -> Result<Option<T>, LinkError> {
        loop {
            if let Some(found) = std::iter::from_fn(|| self.0.pop_front()).find_map(&mut push) {
                return Ok(Some(found));
            }
            let mut buffer = [0; 256];
            match wire.receive(&mut buffer).await.map_err(LinkError::Lost)? {
                0 => return Ok(None),
                length => self.0.extend(&buffer[..length]),
            }
        }
    }
}
