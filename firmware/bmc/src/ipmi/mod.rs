//! IPMI 2.0: the link in chunks of an OEM command, and the risk as a threshold sensor.
//!
//! A [`Responder`] answers whole requests from any interface, such as KCS. [`Terminal`] is one such interface.

pub mod chunk;
mod mailbox;
mod sensor;
pub mod terminal;

use self::chunk::Commands;
use self::mailbox::Mailbox;
pub use self::terminal::Terminal;
use crate::bytes::Writer;
use crate::{Backend, Name};

/// The most data bytes in a request or, with the completion code, in a response. Linux's driver takes no more.
pub const MAX_DATA: usize = 270;

/// The least room for a response in which every command can be answered.
pub const MIN_RESPONSE: usize = 16;

/// Completion codes (IPMI 2.0, table 5-2).
pub mod completion {
    /// The command was carried out.
    pub const OK: u8 = 0x00;
    /// The command, or the enterprise number, is not known here.
    pub const INVALID_COMMAND: u8 = 0xC1;
    /// The request has too few or too many bytes.
    pub const INVALID_LENGTH: u8 = 0xC7;
    /// The chunks add up to more than a message.
    pub const TOO_LONG: u8 = 0xC8;
    /// The offset is not the one that was due.
    pub const OUT_OF_RANGE: u8 = 0xC9;
    /// The response would be too long.
    pub const CANNOT_RETURN: u8 = 0xCA;
    /// There is no such sensor or record.
    pub const NOT_PRESENT: u8 = 0xCB;
    /// The chunks do not make a request with a matching checksum.
    pub const INVALID_DATA: u8 = 0xCC;
}

const SENSOR: u8 = 0x04;
const APPLICATION: u8 = 0x06;
const STORAGE: u8 = 0x0A;

const GET_DEVICE_ID: u8 = 0x01;

/// The largest enterprise number that IPMI's three bytes hold.
pub const MAX_ENTERPRISE: u32 = 0xFF_FFFF;

/// The name in the sensor's record, unless the port gives another.
pub const DEFAULT_NAME: Name = Name::new(b"Overflow Risk").unwrap();

/// Answers IPMI requests. A BMC with a stack of its own passes it only the OEM commands, and those about this sensor.
#[derive(Debug)]
pub struct Responder {
    enterprise: [u8; 3],
    sensor: u8,
    name: Name,
    mailbox: Mailbox,
}

impl Responder {
    /// For the link under an IANA `enterprise` number up to [`MAX_ENTERPRISE`], and the risk as number `sensor`.
    #[must_use]
    pub const fn new(enterprise: u32, sensor: u8) -> Self {
        Self { enterprise: chunk::enterprise_bytes(enterprise), sensor, name: DEFAULT_NAME, mailbox: Mailbox::EMPTY }
    }

    /// Gives the sensor another name than [`DEFAULT_NAME`].
    pub const fn set_name(&mut self, name: Name) {
        self.name = name;
    }

    /// Carries the link in other commands than [`Commands::DEFAULT`].
    pub const fn set_commands(&mut self, commands: Commands) {
        self.mailbox.commands = commands;
    }

    /// Writes the completion code and the response's data, and returns them. The link's replies are cut into chunks
    /// that fit `response`, so make it as long as the interface allows, and at least [`MIN_RESPONSE`].
    pub fn respond<'a>(
        &mut self,
        netfn: u8,
        command: u8,
        data: &[u8],
        backend: &mut dyn Backend,
        response: &'a mut [u8],
    ) -> &'a [u8] {
        let room = response.len();
        let mut out = Writer::new(response);
        out.put(&[completion::OK]);
        let outcome = match (netfn, data.strip_prefix(&self.enterprise)) {
            (chunk::NETFN, Some(data)) => self.mailbox.respond(command, data, backend, out.put(&self.enterprise)),
            (SENSOR, _) => sensor::respond(command, data, self.sensor, &backend.reading(), &mut out),
            (STORAGE, _) => sensor::repository(command, data, self.sensor, &self.name, &backend.reading(), &mut out),
            (APPLICATION, _) if command == GET_DEVICE_ID => {
                // Device 0x20, revision 0, firmware 0.01, IPMI 2.0, a sensor device with a repository (section 20.1).
                out.put(&[0x20, 0x00, 0x00, 0x01, 0x02, 0x03]).put(&self.enterprise).put(&[0, 0]);
                Ok(())
            }
            _ => Err(completion::INVALID_COMMAND),
        };
        if let Some(code) = outcome.err().or((out.length() > room).then_some(completion::CANNOT_RETURN)) {
            out.rewind(0).put(&[code]);
        }
        out.finish().unwrap_or_default()
    }
}
