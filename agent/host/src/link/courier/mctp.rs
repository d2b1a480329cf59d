//! The link as MCTP vendor messages on a serial line.

use plimsoll_bmc::mctp::packet::{self, Assembler, Packet, Route};
use plimsoll_bmc::mctp::{serial, vendor};

use super::{Arrival, arrival};

/// The lowest id that an endpoint may have. No bus owner assigns one on a line with two ends.
const OWN_EID: u8 = 8;

pub(super) struct Mctp {
    enterprise: u32,
    route: Route,
    deframer: serial::Deframer,
    assembler: Assembler,
}

impl Mctp {
    pub(super) fn new(enterprise: u32, eid: u8) -> Self {
        let route = Route { destination: eid, source: OWN_EID, is_request: true, tag: 0 };
        Self { enterprise, route, deframer: Default::default(), assembler: Default::default() }
    }

    pub(super) fn frames_of(&mut self, message: &[u8]) -> Vec<u8> {
        // A new tag for each attempt keeps its packets apart from the late ones of the last.
        self.route.tag = (self.route.tag + 1) % 8;
        let mut buffer = [0; _];
        let message = vendor::wrap(self.enterprise, message, &mut buffer).expect("a message fits a vendor message");
        let frame =
            |index| Some(serial::frame(packet::write(self.route, message, index, &mut [0; _])?, &mut [0; _])?.to_vec());
        (0..).map_while(frame).flatten().collect()
    }

    pub(super) fn push(&mut self, byte: u8) -> Option<Arrival> {
        let Some(packet) = self.deframer.push(byte)?.ok().and_then(Packet::read) else { return Some(Arrival::Damaged) };
        if packet.route.is_request || packet.route.destination != OWN_EID {
            return None;
        }
        Some(arrival(self.assembler.push(packet)?.ok().and_then(|message| vendor::unwrap(self.enterprise, message))))
    }
}
