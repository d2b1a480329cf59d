//! The host's CPU load from a byte stream. It stands in for PECI, which no emulator has.

use embedded_io::{Read, ReadReady};
use plimsoll_core::link::Watch;

use crate::transport::next_byte;

/// Gives `watch` the next measurement on `line`, if one has arrived. Each byte is one, in halves of a percent.
pub fn read_meter(line: &mut (impl Read + ReadReady), watch: &mut Watch) {
    if let Some(Ok(utilization)) = next_byte(line).map(|halves| (f32::from(halves) / 2.0).try_into()) {
        watch.measure(utilization);
    }
}
