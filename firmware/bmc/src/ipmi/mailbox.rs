//! Joins a request's chunks, and hands out the reply's. A chunk out of place gets an error, and the host then starts
//! the message again: the link's own sequence numbers keep that from taking effect twice.

use plimsoll_core::link::MAX_MESSAGE;

use super::chunk::{Commands, Place};
use super::completion::{CANNOT_RETURN, INVALID_COMMAND, INVALID_DATA, INVALID_LENGTH, OUT_OF_RANGE, TOO_LONG};
use crate::bytes::{Writer, part};
use crate::{Backend, checksum};

const CHECKED: usize = MAX_MESSAGE + checksum::LENGTH;

#[derive(Debug)]
pub(super) struct Mailbox {
    pub(super) commands: Commands,
    request: [u8; CHECKED],
    received: usize,
    reply: [u8; CHECKED],
    reply_length: usize,
}

impl Mailbox {
    pub(super) const EMPTY: Self =
        Self { commands: Commands::DEFAULT, request: [0; CHECKED], received: 0, reply: [0; CHECKED], reply_length: 0 };

    pub(super) fn respond(
        &mut self,
        command: u8,
        data: &[u8],
        backend: &mut dyn Backend,
        out: &mut Writer<'_>,
    ) -> Result<(), u8> {
        let is_write = command == self.commands.write();
        if !is_write && command != self.commands.read() {
            return Err(INVALID_COMMAND);
        }
        match Place::split(data) {
            Some((place, bytes)) if is_write => {
                let joined = self.join(place, bytes).inspect_err(|_| backend.count_bad_frame())?;
                let Some(length) = joined else { return Ok(()) };
                self.answer(length, backend).ok_or(INVALID_DATA)?;
                self.read(0, out)
            }
            Some((place, [])) => self.read(place.offset, out),
            _ => Err(INVALID_LENGTH),
        }
    }

    /// Returns the request's length once it is whole.
    fn join(&mut self, place: Place, bytes: &[u8]) -> Result<Option<usize>, u8> {
        if place.offset != 0 && place.offset != self.received {
            return Err(OUT_OF_RANGE);
        }
        self.received = 0;
        let mut request = Writer::new(&mut self.request);
        request.rewind(place.offset).put(bytes);
        let request = request.finish().ok_or(TOO_LONG)?;
        if place.last {
            return Ok(Some(checksum::verified(request).ok_or(INVALID_DATA)?.len()));
        }
        self.received = request.len();
        Ok(None)
    }

    fn answer(&mut self, length: usize, backend: &mut dyn Backend) -> Option<()> {
        self.reply_length = 0;
        let length = backend.handle(self.request.get(..length)?, self.reply.first_chunk_mut()?)?.len();
        self.reply_length = checksum::append(&mut self.reply, length)?.len();
        Some(())
    }

    fn read(&self, offset: usize, out: &mut Writer<'_>) -> Result<(), u8> {
        let reply = self.reply.get(..self.reply_length).filter(|reply| offset < reply.len());
        let room = out.room().checked_sub(size_of::<u16>()).filter(|&room| room > 0).ok_or(CANNOT_RETURN)?;
        let (bytes, last) = reply.and_then(|reply| part(reply, offset, room)).ok_or(OUT_OF_RANGE)?;
        out.put(&Place { offset, last }.bytes()).put(bytes);
        Ok(())
    }
}
