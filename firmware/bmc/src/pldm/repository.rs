//! A repository that holds only the sensor's records, and the command that reads them.

use crc::{CRC_8_SMBUS, Crc, NoTable};
use plimsoll_core::units::Probability;

use super::{
    GET_FIRST_PART, INVALID_DATA, INVALID_LENGTH, INVALID_OPERATION, MAX_RECORD, Record, START_AND_END, Sensor,
};
use crate::bytes::{Writer, part};

const INVALID_TRANSFER_HANDLE: u8 = 0x80;
const INVALID_RECORD_HANDLE: u8 = 0x82;

const GET_NEXT_PART: u8 = 0x00;
const START: u8 = 0x00;
const MIDDLE: u8 = 0x01;
const END: u8 = 0x04;

/// By handle, from 1.
const RECORDS: [Record; 3] = [Record::TerminusName, Record::Numeric, Record::SensorName];

/// GetPDR (DSP0248, section 26.2). A record that is longer than was asked for comes in parts, whose handle is their
/// offset.
#[inline(never)]
pub(super) fn get(data: &[u8], sensor: &Sensor, limit: Probability, out: &mut Writer<'_>) -> Result<(), u8> {
    const CRC: Crc<u8, NoTable> = Crc::<u8, NoTable>::new(&CRC_8_SMBUS);
    let &[h0, h1, h2, h3, t0, t1, t2, t3, operation, c0, c1, _, _] = data else { return Err(INVALID_LENGTH) };
    // Handle 0 asks for the first record.
    let handle = u32::from_le_bytes([h0, h1, h2, h3]).max(1);
    let most = u16::from_le_bytes([c0, c1]);
    let offset = match operation {
        _ if most == 0 => return Err(INVALID_DATA),
        GET_FIRST_PART => 0,
        GET_NEXT_PART => u32::from_le_bytes([t0, t1, t2, t3]),
        _ => return Err(INVALID_OPERATION),
    };
    let mut buffer = [0; MAX_RECORD];
    let record = *RECORDS.get(handle as usize - 1).ok_or(INVALID_RECORD_HANDLE)?;
    let record = sensor.record(record, handle, limit, &mut buffer);
    let found = part(record, offset as usize, most.into()).filter(|(bytes, _)| !bytes.is_empty());
    let (bytes, is_last) = found.ok_or(INVALID_TRANSFER_HANDLE)?;
    let flag = match (offset, is_last) {
        (0, true) => START_AND_END,
        (0, false) => START,
        (_, false) => MIDDLE,
        (_, true) => END,
    };
    let next_record = if handle < RECORDS.len() as u32 { handle + 1 } else { 0 };
    let next_part = if is_last { 0 } else { offset + bytes.len() as u32 };
    out.put(&next_record.to_le_bytes()).put(&next_part.to_le_bytes());
    out.put(&[flag]).put(&(bytes.len() as u16).to_le_bytes()).put(bytes);
    if flag == END {
        out.put(&[CRC.checksum(record)]);
    }
    Ok(())
}
