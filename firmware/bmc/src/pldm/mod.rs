//! PLDM: discovery (DSP0240), and the reading as a numeric sensor (DSP0248).
//!
//! [`mctp::Responder`](crate::mctp::Responder) is a whole terminus with one [`Sensor`]. A chip that is a terminus already
//! adds the sensor's [records](Sensor::record) to its own repository, and passes on the [reading](Sensor::read).

mod repository;
mod sensor;

use plimsoll_core::link::Reading;

pub use self::sensor::{Entity, Identity, MAX_RECORD, Record, Sensor};
use crate::bytes::Writer;

const BASE: u8 = 0x00;
const SET_TID: u8 = 0x01;
const GET_TID: u8 = 0x02;
const GET_VERSION: u8 = 0x03;
const GET_TYPES: u8 = 0x04;
const GET_COMMANDS: u8 = 0x05;

const PLATFORM: u8 = 0x02;
const GET_SENSOR_READING: u8 = 0x11;
const GET_PDR: u8 = 0x51;

const INVALID_DATA: u8 = 0x02;
const INVALID_LENGTH: u8 = 0x03;
const UNSUPPORTED_COMMAND: u8 = 0x05;
const INVALID_TYPE: u8 = 0x20;
const INVALID_SENSOR: u8 = 0x80;
const INVALID_OPERATION: u8 = 0x81;
const INVALID_TYPE_IN_REQUEST: u8 = 0x83;

const GET_FIRST_PART: u8 = 0x01;
const START_AND_END: u8 = 0x05;

/// A bit for each of these commands.
const fn bits_of(mut commands: &[u8]) -> [u8; 32] {
    let mut bits = [0; 32];
    while let [command, rest @ ..] = commands {
        bits[*command as usize / 8] |= 1 << (*command % 8);
        commands = rest;
    }
    bits
}

#[derive(Debug)]
pub(crate) struct Terminus {
    tid: u8,
    pub(crate) sensor: Sensor,
}

impl Terminus {
    pub(crate) const NEW: Self = Self { tid: 0, sensor: Sensor::DEFAULT };

    pub(crate) fn respond(
        &mut self,
        pldm_type: u8,
        command: u8,
        data: &[u8],
        reading: &Reading,
        out: &mut Writer<'_>,
    ) -> Result<(), u8> {
        match (pldm_type, command, data) {
            (BASE, ..) => self.discover(command, data, out),
            (PLATFORM, GET_PDR, _) => repository::get(data, &self.sensor, reading.limit, out),
            (PLATFORM, GET_SENSOR_READING, &[low, high, _rearm])
                if u16::from_le_bytes([low, high]) == self.sensor.identity().sensor_id.get() =>
            {
                out.put(&self.sensor.read(reading));
                Ok(())
            }
            (PLATFORM, GET_SENSOR_READING, [_, _, _]) => Err(INVALID_SENSOR),
            (PLATFORM, GET_SENSOR_READING, _) => Err(INVALID_LENGTH),
            (PLATFORM, ..) => Err(UNSUPPORTED_COMMAND),
            _ => Err(INVALID_TYPE),
        }
    }

    fn discover(&mut self, command: u8, data: &[u8], out: &mut Writer<'_>) -> Result<(), u8> {
        const ONLY_PART: &[u8] = &[0, 0, 0, 0, START_AND_END];
        match (command, data) {
            (SET_TID, &[tid @ 1..=254]) => {
                self.tid = tid;
                out
            }
            (SET_TID, [_]) => return Err(INVALID_DATA),
            (GET_TID, []) => out.put(&[self.tid]),
            // 1.1.0 and 1.2.0, each with its CRC-32.
            (GET_VERSION, [_, _, _, _, GET_FIRST_PART, BASE]) => {
                out.put(ONLY_PART).put(&[0x00, 0xF0, 0xF1, 0xF1, 0xBA, 0xBE, 0x9D, 0x53])
            }
            (GET_VERSION, [_, _, _, _, GET_FIRST_PART, PLATFORM]) => {
                out.put(ONLY_PART).put(&[0x00, 0xF0, 0xF2, 0xF1, 0x79, 0xED, 0xB0, 0x78])
            }
            (GET_TYPES, []) => out.put(&[1 << BASE | 1 << PLATFORM, 0, 0, 0, 0, 0, 0, 0]),
            // Whichever version is named: there is only one.
            (GET_COMMANDS, [BASE, _, _, _, _]) => {
                out.put(&const { bits_of(&[SET_TID, GET_TID, GET_VERSION, GET_TYPES, GET_COMMANDS]) })
            }
            (GET_COMMANDS, [PLATFORM, _, _, _, _]) => out.put(&const { bits_of(&[GET_SENSOR_READING, GET_PDR]) }),
            (GET_VERSION, [_, _, _, _, GET_FIRST_PART, _]) | (GET_COMMANDS, [_, _, _, _, _]) => {
                return Err(INVALID_TYPE_IN_REQUEST);
            }
            (GET_VERSION, [_, _, _, _, _, _]) => return Err(INVALID_OPERATION),
            (SET_TID..=GET_COMMANDS, _) => return Err(INVALID_LENGTH),
            _ => return Err(UNSUPPORTED_COMMAND),
        };
        Ok(())
    }
}
