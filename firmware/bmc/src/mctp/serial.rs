//! MCTP's serial binding (DSP0253): `7e 01 COUNT packet FCS 7e`, in which only the packet is escaped.

use crc::{CRC_16_MCRF4XX, Crc, NoTable};

use super::packet::MAX_PACKET;
use super::{Endpoint, Responder};
use crate::bytes::{Outbox, Writer};
use crate::{Backend, Protocol};

const FLAG: u8 = 0x7E;
const ESCAPE: u8 = 0x7D;
const ESCAPED: u8 = 0x20;
const REVISION: u8 = 0x01;

/// The length of the longest frame that is sent.
pub const MAX_FRAME: usize = 2 * MAX_PACKET + 6;

#[inline(never)]
fn check_sequence(packet: &[u8]) -> [u8; 2] {
    const CRC: Crc<u16, NoTable> = Crc::<u16, NoTable>::new(&CRC_16_MCRF4XX);
    let mut digest = CRC.digest();
    digest.update(&[REVISION, packet.len() as u8]);
    digest.update(packet);
    digest.finalize().to_be_bytes()
}

/// Writes the frame of a packet, and returns it if it fits.
pub fn frame<'a>(packet: &[u8], buffer: &'a mut [u8; MAX_FRAME]) -> Option<&'a [u8]> {
    let mut out = Writer::new(buffer);
    out.put(&[FLAG, REVISION, packet.len().try_into().ok()?]);
    for &byte in packet {
        if byte == FLAG || byte == ESCAPE {
            out.put(&[ESCAPE, byte ^ ESCAPED])
        } else {
            out.put(&[byte])
        };
    }
    out.put(&check_sequence(packet)).put(&[FLAG]);
    out.finish()
}

/// A frame was cut short, too long or of another revision, or failed its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadFrame;

/// What the next byte should be.
#[derive(Clone, Copy, Debug)]
// So that a new deframer is all zeros, and takes no room in flash.
#[repr(u8)]
enum Due {
    Flag,
    Revision,
    Count,
    Packet { is_escaped: bool },
    CheckHigh,
    CheckLow(u8),
    End([u8; 2]),
}

/// Finds the packets in a byte stream. A flag inside a packet starts a new frame, so noise costs at most the frame
/// that follows it.
#[derive(Debug)]
pub struct Deframer {
    due: Due,
    bytes: [u8; u8::MAX as usize],
    count: u8,
    length: u8,
}

impl Default for Deframer {
    fn default() -> Self {
        Self::new()
    }
}

impl Deframer {
    /// A deframer between two frames.
    #[must_use]
    pub const fn new() -> Self {
        Self { due: Due::Flag, bytes: [0; _], count: 0, length: 0 }
    }

    /// Takes one byte. At the end of a frame it returns the packet, and at a fault the error.
    pub fn push(&mut self, byte: u8) -> Option<Result<&[u8], BadFrame>> {
        self.due = match (self.due, byte) {
            (Due::Flag | Due::Revision, FLAG) => Due::Revision,
            (Due::Flag, _) => Due::Flag,
            (Due::Revision, REVISION) => Due::Count,
            (Due::Count, 1..) => {
                (self.count, self.length) = (byte, 0);
                Due::Packet { is_escaped: false }
            }
            (Due::Packet { is_escaped: false }, ESCAPE) => Due::Packet { is_escaped: true },
            (Due::Packet { is_escaped }, _) if byte != FLAG => {
                if let Some(place) = self.bytes.get_mut(usize::from(self.length)) {
                    *place = if is_escaped { byte ^ ESCAPED } else { byte };
                }
                self.length = self.length.saturating_add(1);
                if self.length < self.count { Due::Packet { is_escaped: false } } else { Due::CheckHigh }
            }
            (Due::CheckHigh, _) => Due::CheckLow(byte),
            (Due::CheckLow(high), _) => Due::End([high, byte]),
            (Due::End(check), FLAG) => {
                // One flag may both end a frame and start the next.
                self.due = Due::Revision;
                let packet = self.bytes.get(..self.length.into());
                return Some(packet.filter(|packet| check_sequence(packet) == check).ok_or(BadFrame));
            }
            _ => {
                self.due = if byte == FLAG { Due::Revision } else { Due::Flag };
                return Some(Err(BadFrame));
            }
        };
        None
    }
}

/// An [`Endpoint`] on a serial line.
#[derive(Debug)]
pub struct Serial {
    endpoint: Endpoint,
    deframer: Deframer,
    outbox: Outbox<MAX_FRAME>,
}

impl Serial {
    /// Between two frames, with nothing to send.
    #[must_use]
    pub const fn new(responder: Responder) -> Self {
        Self { endpoint: Endpoint::new(responder), deframer: Deframer::new(), outbox: Outbox::EMPTY }
    }

    /// The endpoint behind the line.
    pub const fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.endpoint
    }

    /// The responder. A port whose UUID is known only at run time replaces it.
    pub const fn responder(&mut self) -> &mut Responder {
        self.endpoint.responder()
    }
}

impl Protocol for Serial {
    fn push(&mut self, byte: u8, backend: &mut dyn Backend) -> bool {
        match self.deframer.push(byte) {
            None => {}
            Some(Err(_)) => backend.count_bad_frame(),
            Some(Ok(packet)) => return self.endpoint.receive(packet, backend),
        }
        false
    }

    fn unsent(&mut self) -> &[u8] {
        if self.outbox.unsent().is_empty() {
            self.outbox.fill(|buffer| frame(self.endpoint.next_packet(&mut [0; MAX_PACKET])?, buffer));
        }
        self.outbox.unsent()
    }

    fn sent(&mut self, bytes: usize) {
        self.outbox.sent(bytes);
    }
}
