//! A responder behind packets, apart from whichever binding carries them.

use super::packet::{self, Assembler, MAX_PACKET, Packet, Route};
use super::{MAX_MESSAGE, NULL_EID, Responder};
use crate::Backend;

const BROADCAST_EID: u8 = 0xFF;

/// An MCTP endpoint. The port hands it each packet from SMBus, I3C or any other binding, and then sends the packets
/// of the response to where the request came from.
#[derive(Debug)]
pub struct Endpoint {
    responder: Responder,
    assembler: Assembler,
    response: [u8; MAX_MESSAGE],
    length: usize,
    route: Route,
    packets_sent: usize,
}

impl Endpoint {
    /// An endpoint with nothing under way.
    #[must_use]
    pub const fn new(responder: Responder) -> Self {
        Self {
            responder,
            assembler: Assembler::new(),
            response: [0; MAX_MESSAGE],
            length: 0,
            route: Route::NONE,
            packets_sent: 0,
        }
    }

    /// The responder, for a message that is already whole.
    pub const fn responder(&mut self) -> &mut Responder {
        &mut self.responder
    }

    /// Takes one packet, and says whether it ended a request. Its response then replaces any that is still unsent.
    pub fn receive(&mut self, packet: &[u8], backend: &mut dyn Backend) -> bool {
        let Some(packet) = Packet::read(packet) else {
            backend.count_bad_frame();
            return false;
        };
        let Route { destination, source, is_request, tag } = packet.route;
        if !is_request || ![NULL_EID, BROADCAST_EID, self.responder.eid()].contains(&destination) {
            return false;
        }
        match self.assembler.push(packet) {
            None => {}
            Some(Err(_)) => backend.count_bad_frame(),
            Some(Ok(request)) => {
                self.length = self.responder.respond(request, backend, &mut self.response).map_or(0, <[u8]>::len);
                self.route = Route { destination: source, source: self.responder.eid(), is_request: false, tag };
                self.packets_sent = 0;
                return true;
            }
        }
        false
    }

    /// Writes the response's next packet, and returns it. None once all have been taken.
    pub fn next_packet<'a>(&mut self, buffer: &'a mut [u8; MAX_PACKET]) -> Option<&'a [u8]> {
        let packet = packet::write(self.route, self.response.get(..self.length)?, self.packets_sent, buffer)?;
        self.packets_sent += 1;
        Some(packet)
    }
}
