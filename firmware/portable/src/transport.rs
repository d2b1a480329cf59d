//! How the loop talks to its host: any [`Protocol`] on a byte stream, or whatever else a port has.

use embedded_io::{Read, ReadReady, Write, WriteReady};
use plimsoll_bmc::{Backend, Protocol};
use plimsoll_core::link::MAX_FRAME;

/// Serves the driver `L` without blocking. Every [`Protocol`] is one, for a byte stream. For packets, as on SMBus or
/// KCS, implement it around an [`Endpoint`](plimsoll_bmc::mctp::Endpoint) or a
/// [`Responder`](plimsoll_bmc::ipmi::Responder).
pub trait Transport<L> {
    /// Sends what it can of the last reply, and says whether all of that has gone.
    fn send(&mut self, link: &mut L) -> bool;
    /// Reads what has arrived, up to the end of one request. Says whether it answered one.
    fn receive(&mut self, link: &mut L, backend: &mut dyn Backend) -> bool;
}

impl<P: Protocol, L: Read + ReadReady + Write + WriteReady> Transport<L> for P {
    fn send(&mut self, link: &mut L) -> bool {
        while let bytes @ [_, ..] = self.unsent() {
            let gone = match link.write_ready().and_then(|ready| if ready { link.write(bytes) } else { Ok(0) }) {
                Ok(0) => return false,
                Ok(written) => written,
                // The host asks again, and gets the reply again.
                Err(_) => bytes.len(),
            };
            self.sent(gone);
        }
        true
    }

    fn receive(&mut self, link: &mut L, backend: &mut dyn Backend) -> bool {
        // The bound keeps a babbling host from starving the rest of the pass.
        for _ in 0..MAX_FRAME {
            let Some(byte) = next_byte(link) else { break };
            if self.push(byte, backend) {
                return true;
            }
        }
        false
    }
}

/// The next byte, if one has arrived.
pub(crate) fn next_byte(line: &mut (impl Read + ReadReady)) -> Option<u8> {
    let mut byte = [0];
    let has_read = matches!(line.read_ready(), Ok(true)) && matches!(line.read(&mut byte), Ok(1));
    has_read.then_some(byte[0])
}
