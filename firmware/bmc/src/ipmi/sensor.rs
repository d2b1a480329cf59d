//! The reading as a threshold sensor in steps of 0.4 %, and a repository that holds its one record.

use plimsoll_core::link::{Reading, State};

use super::completion::{INVALID_COMMAND, INVALID_LENGTH, NOT_PRESENT, OUT_OF_RANGE};
use crate::Name;
use crate::bytes::{Writer, part};

const GET_THRESHOLDS: u8 = 0x27;
const GET_READING: u8 = 0x2D;

const GET_REPOSITORY_INFO: u8 = 0x20;
const RESERVE_REPOSITORY: u8 = 0x22;
const GET_RECORD: u8 = 0x23;

/// The raw value of 100 %.
const FULL_SCALE: u8 = 250;
const UPPER_NON_CRITICAL: u8 = 0x08;

/// Rounded down, so that a risk in alert never reads below it.
fn raw_limit(reading: &Reading) -> u8 {
    (reading.limit.get() * f32::from(FULL_SCALE)) as u8
}

/// Answers the sensor commands of IPMI 2.0, sections 35.9 and 35.14.
pub(super) fn respond(command: u8, data: &[u8], sensor: u8, reading: &Reading, out: &mut Writer<'_>) -> Result<(), u8> {
    const SCANNING: u8 = 0xC0;
    const UNAVAILABLE: u8 = 0x20;
    const RESERVED: u8 = 0xC0;
    match (command, data, reading.risk) {
        (GET_THRESHOLDS | GET_READING, &[number], _) if number != sensor => return Err(NOT_PRESENT),
        (GET_THRESHOLDS, [_], _) => out.put(&[UPPER_NON_CRITICAL, 0, 0, 0, raw_limit(reading), 0, 0]),
        (GET_READING, [_], None) => out.put(&[0, SCANNING | UNAVAILABLE, RESERVED]),
        (GET_READING, [_], Some(risk)) => {
            let crossed = if reading.state == State::Alert { UPPER_NON_CRITICAL } else { 0 };
            out.put(&[(risk.get() * f32::from(FULL_SCALE) + 0.5) as u8, SCANNING, RESERVED | crossed])
        }
        (GET_THRESHOLDS | GET_READING, ..) => return Err(INVALID_LENGTH),
        _ => return Err(INVALID_COMMAND),
    };
    Ok(())
}

/// Answers the repository commands of sections 33.9 to 33.12.
pub(super) fn repository(
    command: u8,
    data: &[u8],
    sensor: u8,
    name: &Name,
    reading: &Reading,
    out: &mut Writer<'_>,
) -> Result<(), u8> {
    match (command, data) {
        // Version 1.5, one record, no free space, never changed, and it can be reserved.
        (GET_REPOSITORY_INFO, []) => out.put(&[0x51, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x02]),
        // Records never move, so every reservation stays valid.
        (RESERVE_REPOSITORY, []) => out.put(&[1, 0]),
        (GET_RECORD, &[_, _, low, high, offset, count]) => {
            // The first record, ours by its id, or the last.
            if !matches!(u16::from_le_bytes([low, high]), 0 | 1 | 0xFFFF) {
                return Err(NOT_PRESENT);
            }
            let mut buffer = [0; HEAD + Name::MAX];
            let mut record = Writer::new(&mut buffer);
            record.put(&head(sensor, raw_limit(reading), name.bytes().len() as u8)).put(name.bytes());
            let (bytes, _) =
                part(record.finish().unwrap_or_default(), offset.into(), count.into()).ok_or(OUT_OF_RANGE)?;
            out.put(&[0xFF, 0xFF]).put(bytes)
        }
        (GET_REPOSITORY_INFO | RESERVE_REPOSITORY | GET_RECORD, _) => return Err(INVALID_LENGTH),
        _ => return Err(INVALID_COMMAND),
    };
    Ok(())
}

const HEAD: usize = 48;

/// A full sensor record (section 43.1), up to a name of so many `letters`.
#[rustfmt::skip]
fn head(sensor: u8, limit: u8, letters: u8) -> [u8; HEAD] {
    let rest = letters.wrapping_add(HEAD as u8 - 5);
    [
        0x01, 0x00, 0x51, 0x01, rest,       // Record 1, version 1.5, a full record of so many more bytes
        0x20, 0x00, sensor, 0x07, 0x01,     // The BMC's sensor, on system board 1
        0x7F, 0x44, 0x0B, 0x01,             // Scanned, with readable thresholds; of type "other units"
        0x80, 0x10, 0x80, 0x10,             // Only the upper non-critical threshold is crossed
        UPPER_NON_CRITICAL, 0x00,           // It can be read, and not set
        0x01, 0x00, 0x00, 0x00,             // A linear percentage
        0x04, 0x00, 0x00, 0x00, 0x00, 0xF0, // 4 × raw × 10⁻¹
        0x00, 0x00, 0x00, 0x00,             // No nominal or normal readings
        FULL_SCALE, 0x00,                   // The highest and the lowest
        0x00, 0x00, limit, 0x00, 0x00, 0x00, // The thresholds
        0x00, 0x00, 0x00, 0x00, 0x00,       // No hysteresis
        0xC0 | letters,                     // The name is in ASCII
    ]
}
