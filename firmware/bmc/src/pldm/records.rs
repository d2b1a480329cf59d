//! The three platform descriptor records (PDRs) that describe the sensor, and the command that reads them.

use crc::{CRC_8_SMBUS, Crc, NoTable};
use plimsoll_core::units::Probability;

use super::{
    GET_FIRST_PART, INVALID_DATA, INVALID_LENGTH, INVALID_OPERATION, SENSOR_ID, START_AND_END, UINT16,
    hundredths_of_a_percent,
};
use crate::bytes::{Writer, part};

const INVALID_TRANSFER_HANDLE: u8 = 0x80;
const INVALID_RECORD_HANDLE: u8 = 0x82;

const GET_NEXT_PART: u8 = 0x00;
const START: u8 = 0x00;
const MIDDLE: u8 = 0x01;
const END: u8 = 0x04;

const RECORDS: u32 = 3;
const LONGEST: usize = 81;

/// Management controller 1, in container 0: OpenBMC names a terminus only after an entity in that container.
const ENTITY: &[u8] = &[0x3F, 0x00, 0x01, 0x00, 0x00, 0x00];
/// Terminus handle 0, and the sensor.
const SENSOR: &[u8] = &[0x00, 0x00, SENSOR_ID, 0x00];

/// OpenBMC drops a sensor in any other unit than Percentage, and applies only the power of ten to a threshold.
#[rustfmt::skip]
const NUMERIC: &[u8] = &[
    0x00, 0x01,                                     // Needs no set-up, and has a record of names
    65, -2_i8 as u8, 0x00, 0x00,                    // Percentage × 10⁻²
    0x00, 0x00, 0x00, 0x00, 0x00,                   // No second unit
    0x01, UINT16,                                   // Linear
    0x00, 0x00, 0x80, 0x3F, 0x00, 0x00, 0x00, 0x00, // Resolution 1.0, offset 0.0
    0x00, 0x00, 0x00, 0x00, 0x00, 0x00,             // No accuracy, tolerance or hysteresis
    0x01, 0x00,                                     // Only an upper warning
    0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x20, 0x41, // States change at once; read it every 10.0 s
    0x10, 0x27, 0x00, 0x00,                         // From 10,000 down to 0
    UINT16, 0x00,                                   // The ranges' format
    0x00, 0x00, 0x00, 0x00, 0x00, 0x00,             // No nominal or normal readings
];

/// One name, in English, in UTF-16 with the high byte first.
fn put_name(out: &mut Writer<'_>, ascii: &[u8]) {
    out.put(b"\x01en\0");
    for &letter in ascii.iter().chain(&[0]) {
        out.put(&[0, letter]);
    }
}

fn record(handle: u32, limit: Probability, buffer: &mut [u8; LONGEST]) -> Option<&[u8]> {
    let mut out = Writer::new(buffer);
    out.put(&handle.to_le_bytes());
    // After the handle: version 1, the record's type, no changes, and the length of the rest.
    match handle {
        1 => put_name(out.put(&[1, 0x10, 0, 0, 29, 0]).put(ENTITY).put(&[0]), b"Plimsoll"),
        2 => {
            out.put(&[1, 0x02, 0, 0, 71, 0]).put(SENSOR).put(ENTITY).put(NUMERIC);
            out.put(&hundredths_of_a_percent(limit)).put(&[0; 10]);
        }
        3 => put_name(out.put(&[1, 0x06, 0, 0, 37, 0]).put(SENSOR).put(&[1]), b"Overflow_Risk"),
        _ => return None,
    }
    out.finish()
}

/// GetPDR (DSP0248, section 26.2). A record that is longer than was asked for comes in parts, whose handle is their
/// offset.
#[inline(never)]
pub(super) fn get(data: &[u8], limit: Probability, out: &mut Writer<'_>) -> Result<(), u8> {
    const CRC: Crc<u8, NoTable> = Crc::<u8, NoTable>::new(&CRC_8_SMBUS);
    let &[h0, h1, h2, h3, t0, t1, t2, t3, operation, c0, c1, _, _] = data else { return Err(INVALID_LENGTH) };
    // Handle 0 asks for the first record.
    let (handle, most) = (u32::from_le_bytes([h0, h1, h2, h3]).max(1), u16::from_le_bytes([c0, c1]));
    let offset = match operation {
        _ if most == 0 => return Err(INVALID_DATA),
        GET_FIRST_PART => 0,
        GET_NEXT_PART => u32::from_le_bytes([t0, t1, t2, t3]),
        _ => return Err(INVALID_OPERATION),
    };
    let mut buffer = [0; LONGEST];
    let record = record(handle, limit, &mut buffer).ok_or(INVALID_RECORD_HANDLE)?;
    let found = part(record, offset as usize, most.into()).filter(|(bytes, _)| !bytes.is_empty());
    let (bytes, is_last) = found.ok_or(INVALID_TRANSFER_HANDLE)?;
    let flag = match (offset, is_last) {
        (0, true) => START_AND_END,
        (0, false) => START,
        (_, false) => MIDDLE,
        (_, true) => END,
    };
    let next_record = if handle < RECORDS { handle + 1 } else { 0 };
    let next_part = if is_last { 0 } else { offset + bytes.len() as u32 };
    out.put(&next_record.to_le_bytes()).put(&next_part.to_le_bytes());
    out.put(&[flag]).put(&(bytes.len() as u16).to_le_bytes()).put(bytes);
    if flag == END {
        out.put(&[CRC.checksum(record)]);
    }
    Ok(())
}
