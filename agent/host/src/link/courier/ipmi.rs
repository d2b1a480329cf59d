//! The link in chunks of IPMI's OEM commands. Any fault ends the attempt, and the next starts the message again.

use plimsoll_bmc::checksum;
use plimsoll_bmc::ipmi::chunk::{self, Commands, Place};
use plimsoll_bmc::ipmi::completion;
use plimsoll_bmc::ipmi::terminal::{self, LineReader};
use plimsoll_core::link::MAX_MESSAGE;

use super::{Arrival, Unread, arrival};
use crate::link::LinkError;
use crate::link::stream::{RETRY_AFTER, Wire};

pub(super) struct Ipmi {
    enterprise: [u8; 3],
    chunk: usize,
    commands: Commands,
    /// None on the kernel's driver, which takes and gives whole messages.
    lines: Option<LineReader>,
    sequence: u8,
    /// What came of the last attempt, until it is taken.
    pub(super) outcome: Option<Arrival>,
    /// The error that ended it.
    pub(super) completion_code: Option<u8>,
}

/// What ends an attempt.
enum Fault {
    Silent,
    Damaged,
    Completion(u8),
    Link(LinkError),
}

impl Ipmi {
    pub(super) fn new(enterprise: u32, chunk: usize, commands: Commands, is_terminal: bool) -> Self {
        let enterprise = chunk::enterprise_bytes(enterprise);
        let lines = is_terminal.then(LineReader::new);
        Self { enterprise, chunk, commands, lines, sequence: 0, outcome: None, completion_code: None }
    }

    pub(super) async fn exchange(
        &mut self,
        wire: &mut impl Wire,
        unread: &mut Unread,
        message: &[u8],
    ) -> Result<(), LinkError> {
        (self.outcome, self.completion_code) = match self.write_and_read(wire, unread, message).await {
            Ok(reply) => (Some(arrival(checksum::verified(&reply))), None),
            Err(Fault::Silent) => (None, None),
            Err(Fault::Damaged) => (Some(Arrival::Damaged), None),
            Err(Fault::Completion(code)) => {
                // The BMC may be busy or starting, or another program may be in the middle of a message.
                wire.pause(RETRY_AFTER).await;
                (None, Some(code))
            }
            Err(Fault::Link(error)) => return Err(error),
        };
        Ok(())
    }

    async fn write_and_read(
        &mut self,
        wire: &mut impl Wire,
        unread: &mut Unread,
        message: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let checked = [message, &checksum::of(message)].concat();
        let mut response = Vec::new();
        for (offset, bytes) in (0..).step_by(self.chunk).zip(checked.chunks(self.chunk)) {
            let place = Place { offset, last: offset + bytes.len() == checked.len() };
            response = self.command(wire, unread, self.commands.write(), place, bytes).await?;
        }
        let mut reply = Vec::new();
        loop {
            let (place, bytes) = Place::split(&response).ok_or(Fault::Damaged)?;
            if place.offset != reply.len() || bytes.is_empty() || reply.len() > MAX_MESSAGE + checksum::LENGTH {
                return Err(Fault::Damaged);
            }
            reply.extend(bytes);
            if place.last {
                return Ok(reply);
            }
            response = self
                .command(wire, unread, self.commands.read(), Place { offset: reply.len(), last: false }, &[])
                .await?;
        }
    }

    /// Sends one request, and returns what follows the enterprise number in its response.
    async fn command(
        &mut self,
        wire: &mut impl Wire,
        unread: &mut Unread,
        command: u8,
        place: Place,
        bytes: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        self.sequence = self.sequence.wrapping_add(1 << 2);
        let mut request =
            [&[chunk::NETFN << 2, self.sequence, command][..], &self.enterprise, &place.bytes(), bytes].concat();
        if self.lines.is_some() {
            request = terminal::line(&request, &mut [0; _]).expect("a chunk fits a line").to_vec();
        }
        wire.send(&request).await.map_err(|error| Fault::Link(LinkError::Lost(error)))?;
        loop {
            let response = self.response(wire, unread).await.map_err(Fault::Link)?.ok_or(Fault::Silent)?;
            match response.strip_prefix(&[chunk::NETFN << 2 | terminal::RESPONSE, self.sequence, command]) {
                Some([completion::OK, data @ ..]) => {
                    return data.strip_prefix(&self.enterprise).map(Vec::from).ok_or(Fault::Damaged);
                }
                Some(&[code, ..]) => return Err(Fault::Completion(code)),
                // A late response to an earlier request.
                _ => {}
            }
        }
    }

    async fn response(&mut self, wire: &mut impl Wire, unread: &mut Unread) -> Result<Option<Vec<u8>>, LinkError> {
        if let Some(lines) = &mut self.lines {
            return unread.scan(wire, |byte| lines.push(byte)?.ok().map(Vec::from)).await;
        }
        let mut buffer = [0; 512];
        let length = wire.receive(&mut buffer).await.map_err(LinkError::Lost)?;
        Ok((length > 0).then(|| buffer[..length].into()))
    }
}
