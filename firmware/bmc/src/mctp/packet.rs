//! Splits messages into packets and joins them again (DSP0236, section 8), for either end.

use super::{MAX_MESSAGE, NULL_EID};
use crate::bytes::{Writer, part};

/// The share of a message in a packet that is sent: the baseline unit, which every binding carries.
const UNIT: usize = 64;

/// The length of the longest packet that is sent. Longer ones are received.
pub const MAX_PACKET: usize = 4 + UNIT;

const VERSION: u8 = 0x01;
const START: u8 = 0x80;
const END: u8 = 0x40;
const SEQUENCE: u8 = 0x30;
const NEXT_IN_SEQUENCE: u8 = 0x10;
const TAG_OWNER: u8 = 0x08;
const TAG: u8 = 0x07;

/// What all packets of one message have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The receiver's endpoint id.
    pub destination: u8,
    /// The sender's.
    pub source: u8,
    /// Whether the sender chose the tag, as it does for a request.
    pub is_request: bool,
    /// From 0 to 7. A response repeats its request's.
    pub tag: u8,
}

impl Route {
    pub(super) const NONE: Self = Self { destination: NULL_EID, source: NULL_EID, is_request: false, tag: 0 };
}

/// One packet, without what its binding adds.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// Whose it is.
    pub route: Route,
    flags: u8,
    payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// None if it is too short, or of another version.
    #[must_use]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (&[version, destination, source, flags], payload) = bytes.split_first_chunk()?;
        let route = Route { destination, source, is_request: flags & TAG_OWNER != 0, tag: flags & TAG };
        (version & 0x0F == VERSION && !payload.is_empty()).then_some(Self { route, flags, payload })
    }
}

/// Writes packet number `index` of a message, from 0, and returns it. None past the last.
pub fn write<'a>(route: Route, message: &[u8], index: usize, buffer: &'a mut [u8; MAX_PACKET]) -> Option<&'a [u8]> {
    let (payload, is_last) = part(message, index.checked_mul(UNIT)?, UNIT).filter(|(bytes, _)| !bytes.is_empty())?;
    let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
    let place = bit(index == 0, START) | bit(is_last, END) | ((index % 4) as u8 * NEXT_IN_SEQUENCE);
    let flags = place | bit(route.is_request, TAG_OWNER) | (route.tag & TAG);
    let mut out = Writer::new(buffer);
    out.put(&[VERSION, route.destination, route.source, flags]).put(payload);
    out.finish()
}

/// A packet was out of sequence, of the wrong size or of no message under way, or its message grew too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dropped;

#[derive(Clone, Copy, Debug)]
struct Progress {
    route: Route,
    /// The next packet's sequence bits.
    sequence: u8,
    /// The size of every payload but the last.
    unit: usize,
    /// Zero between messages.
    length: usize,
}

/// Joins the packets of one message at a time. A message of one packet passes by without disturbing that, so a BMC can
/// poll the sensor while the host installs a VM.
#[derive(Debug)]
pub struct Assembler {
    bytes: [u8; MAX_MESSAGE],
    progress: Progress,
}

impl Default for Assembler {
    fn default() -> Self {
        Self::new()
    }
}

impl Assembler {
    /// An assembler between two messages.
    #[must_use]
    pub const fn new() -> Self {
        Self { bytes: [0; MAX_MESSAGE], progress: Progress { route: Route::NONE, sequence: 0, unit: 0, length: 0 } }
    }

    /// Takes one packet. At the end of a message it returns that, and at a fault the error.
    pub fn push<'a>(&'a mut self, packet: Packet<'a>) -> Option<Result<&'a [u8], Dropped>> {
        let Packet { route, flags, payload } = packet;
        let sequence = flags & SEQUENCE;
        let is_last = flags & END != 0;
        let own = Some(self.progress).filter(|progress| progress.length > 0 && progress.route == route);
        let progress = match (flags & START != 0, own) {
            (true, _) if is_last => return Some(Ok(payload)),
            (true, _) => Progress { route, sequence, unit: payload.len(), length: 0 },
            (false, Some(progress)) => progress,
            (false, None) => return Some(Err(Dropped)),
        };
        // Whoever else had begun a message has now lost the buffer.
        self.progress.length = 0;
        let fits = if is_last { payload.len() <= progress.unit } else { payload.len() == progress.unit };
        let mut message = Writer::new(&mut self.bytes);
        message.rewind(progress.length).put(payload);
        match message.finish().filter(|_| fits && sequence == progress.sequence) {
            Some(message) if !is_last => {
                let sequence = (sequence + NEXT_IN_SEQUENCE) & SEQUENCE;
                self.progress = Progress { sequence, length: message.len(), ..progress };
                None
            }
            whole => Some(whole.ok_or(Dropped)),
        }
    }
}
