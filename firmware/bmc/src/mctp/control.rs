//! The control commands by which a bus owner finds a simple endpoint (DSP0236, section 12).

use super::{CONTROL, PLDM, vendor};
use crate::bytes::Writer;

const SET_EID: u8 = 0x01;
const GET_EID: u8 = 0x02;
const GET_UUID: u8 = 0x03;
const GET_VERSIONS: u8 = 0x04;
const GET_TYPES: u8 = 0x05;
const GET_VENDORS: u8 = 0x06;

const INVALID_DATA: u8 = 0x02;
const INVALID_LENGTH: u8 = 0x03;
const UNSUPPORTED_COMMAND: u8 = 0x05;
const UNSUPPORTED_TYPE: u8 = 0x80;

/// Asks for the version of the base specification.
const BASE: u8 = 0xFF;

#[derive(Debug)]
pub(super) struct Control {
    pub(super) eid: u8,
    pub(super) enterprise: u32,
    pub(super) uuid: [u8; 16],
}

impl Control {
    pub(super) fn respond(&mut self, command: u8, data: &[u8], out: &mut Writer<'_>) -> Result<(), u8> {
        match (command, data) {
            // Only to set and to force: there is no static id to go back to, and no discovered flag.
            (SET_EID, &[operation, eid @ 8..=254]) if operation & 0x03 <= 1 => {
                self.eid = eid;
                out.put(&[0, eid, 0])
            }
            (GET_EID, []) => out.put(&[self.eid, 0, 0]),
            (GET_UUID, _) if self.uuid == [0; 16] => return Err(UNSUPPORTED_COMMAND),
            (GET_UUID, []) => out.put(&self.uuid),
            // One version: 1.3.1, or 1.0.0 of what the other types put in a message.
            (GET_VERSIONS, [BASE | CONTROL]) => out.put(&[1, 0xF1, 0xF3, 0xF1, 0x00]),
            (GET_VERSIONS, [PLDM | vendor::TYPE]) => out.put(&[1, 0xF1, 0xF0, 0xF0, 0x00]),
            (GET_VERSIONS, [_]) => return Err(UNSUPPORTED_TYPE),
            (GET_TYPES, []) => out.put(&[3, CONTROL, PLDM, vendor::TYPE]),
            // The last set, named by an IANA number, with command set 1.
            (GET_VENDORS, [0]) => out.put(&[0xFF, 0x01]).put(&self.enterprise.to_be_bytes()).put(&[0, 1]),
            (SET_EID, [_, _]) | (GET_VENDORS, [_]) => return Err(INVALID_DATA),
            (SET_EID..=GET_VENDORS, _) => return Err(INVALID_LENGTH),
            _ => return Err(UNSUPPORTED_COMMAND),
        };
        Ok(())
    }
}
