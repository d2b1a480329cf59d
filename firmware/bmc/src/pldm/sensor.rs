//! The reading as a numeric sensor in hundredths of a percent, and the platform descriptor records (PDRs) that describe
//! it. A chip with a PLDM responder of its own needs only this.

use core::num::NonZeroU16;

use plimsoll_core::link::{Reading, State};
use plimsoll_core::units::Probability;

use crate::Name;
use crate::bytes::Writer;

/// The length of the longest record.
pub const MAX_RECORD: usize = 81;

const UINT16: u8 = 0x02;

/// What a sensor is part of (DSP0248, section 9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entity {
    /// Its type, from DSP0249.
    pub kind: u16,
    /// Which one of that type it is.
    pub instance: u16,
    /// What holds it. OpenBMC names a terminus only after an entity in container 0.
    pub container: u16,
}

/// The names and numbers by which a BMC knows the sensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// OpenBMC builds its paths from this, so it must differ between the termini of one BMC.
    pub terminus_name: Name,
    /// The sensor's own name.
    pub sensor_name: Name,
    /// Its id within the terminus.
    pub sensor_id: NonZeroU16,
    /// The handle by which the terminus's records know it.
    pub terminus_handle: u16,
    /// What the sensor is part of.
    pub entity: Entity,
}

impl Identity {
    /// Sensor 1, `Overflow_Risk`, of management controller 1, `Plimsoll`.
    pub const DEFAULT: Self = Self {
        terminus_name: Name::new(b"Plimsoll").unwrap(),
        sensor_name: Name::new(b"Overflow_Risk").unwrap(),
        sensor_id: NonZeroU16::MIN,
        terminus_handle: 0,
        entity: Entity { kind: 0x3F, instance: 1, container: 0 },
    };
}

/// The records that describe the sensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// Names the entity, and so the terminus. A chip that has a name leaves this out.
    TerminusName,
    /// Gives the sensor's unit, range and threshold.
    Numeric,
    /// Names the sensor.
    SensorName,
}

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

fn hundredths_of_a_percent(probability: Probability) -> u16 {
    (probability.get() * 10_000.0 + 0.5) as u16
}

#[inline(never)]
fn put_words<'a, 'b>(out: &'a mut Writer<'b>, words: &[u16]) -> &'a mut Writer<'b> {
    words.iter().fold(out, |out, word| out.put(&word.to_le_bytes()))
}

/// One name, in English, in UTF-16 with the high byte first.
fn put_name(out: &mut Writer<'_>, name: &Name) {
    out.put(b"\x01en\0");
    for &letter in name.bytes().iter().chain(&[0]) {
        out.put(&[0, letter]);
    }
}

/// The risk as one sensor of a PLDM terminus.
#[derive(Debug)]
pub struct Sensor {
    /// None is the default, so that a new responder can be all zeros, which take no room in flash.
    identity: Option<Identity>,
    /// Whether the sensor was in alert when it was last read, and before that changed.
    is_alert: bool,
    was_alert: bool,
}

impl Sensor {
    pub(crate) const DEFAULT: Self = Self { identity: None, is_alert: false, was_alert: false };

    /// A sensor that has not been read yet.
    #[must_use]
    pub const fn new(identity: Identity) -> Self {
        Self { identity: Some(identity), ..Self::DEFAULT }
    }

    /// Its names and numbers.
    #[must_use]
    pub fn identity(&self) -> &Identity {
        self.identity.as_ref().unwrap_or(&Identity::DEFAULT)
    }

    /// Writes one whole record under this `handle`, with `limit` as the upper warning, and returns it.
    #[inline(never)]
    pub fn record<'a>(
        &self,
        record: Record,
        handle: u32,
        limit: Probability,
        buffer: &'a mut [u8; MAX_RECORD],
    ) -> &'a [u8] {
        /// The handle, version 1, the record's type, no changes, and the length of the rest.
        const HEADER: usize = 10;
        let Identity { terminus_name, sensor_name, sensor_id, terminus_handle, entity } = self.identity();
        let sensor = [*terminus_handle, sensor_id.get()];
        let entity = [entity.kind, entity.instance, entity.container];
        let mut out = Writer::new(buffer);
        out.rewind(HEADER);
        let kind = match record {
            Record::TerminusName => {
                put_name(put_words(&mut out, &entity).put(&[0]), terminus_name);
                0x10
            }
            Record::Numeric => {
                put_words(put_words(&mut out, &sensor), &entity).put(NUMERIC);
                put_words(&mut out, &[hundredths_of_a_percent(limit), 0, 0, 0, 0, 0]);
                0x02
            }
            Record::SensorName => {
                put_name(put_words(&mut out, &sensor).put(&[1]), sensor_name);
                0x06
            }
        };
        let length = out.length();
        out.rewind(0).put(&handle.to_le_bytes()).put(&[1, kind]);
        put_words(&mut out, &[0, length.saturating_sub(HEADER) as u16]).rewind(length);
        out.finish().unwrap_or_default()
    }

    /// What follows the completion code in the response to GetSensorReading (DSP0248, section 18.2).
    pub fn read(&mut self, reading: &Reading) -> [u8; 8] {
        const ENABLED: u8 = 0x00;
        const UNAVAILABLE: u8 = 0x02;
        const NO_EVENTS: u8 = 0x00;
        const NORMAL: u8 = 0x01;
        const UPPER_WARNING: u8 = 0x08;
        let Some(risk) = reading.risk else { return [UINT16, UNAVAILABLE, NO_EVENTS, 0, 0, 0, 0, 0] };
        if self.is_alert != (reading.state == State::Alert) {
            self.was_alert = self.is_alert;
            self.is_alert = !self.is_alert;
        }
        let [present, previous] =
            [self.is_alert, self.was_alert].map(|alert| if alert { UPPER_WARNING } else { NORMAL });
        let [low, high] = hundredths_of_a_percent(risk).to_le_bytes();
        [UINT16, ENABLED, NO_EVENTS, present, previous, present, low, high]
    }
}
