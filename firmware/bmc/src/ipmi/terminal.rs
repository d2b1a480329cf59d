//! IPMI's terminal mode (IPMI 2.0, section 14.7): each message is a line of hexadecimal in brackets.
//! A message is `NetFn << 2 | LUN`, `sequence << 2`, the command, and then its data.

use super::{MAX_DATA, MIN_RESPONSE, Responder};
use crate::bytes::{Outbox, Writer};
use crate::{Backend, Protocol};

const HEAD: usize = 3;
const MAX_MESSAGE: usize = HEAD + MAX_DATA;

/// The length of the longest line, with its brackets and its end.
pub const MAX_LINE: usize = 2 * MAX_MESSAGE + 4;

/// Set in the first byte of a response, whose network function is odd.
pub const RESPONSE: u8 = 1 << 2;

/// Writes the line of a message, and returns it if it fits.
pub fn line<'a>(message: &[u8], buffer: &'a mut [u8; MAX_LINE]) -> Option<&'a [u8]> {
    let digit = |value: u8| if value < 10 { b'0' + value } else { b'A' - 10 + value };
    let mut out = Writer::new(buffer);
    out.put(b"[");
    for byte in message {
        out.put(&[digit(byte >> 4), digit(byte & 0x0F)]);
    }
    out.put(b"]\r\n");
    out.finish()
}

/// What was in the brackets is not pairs of hexadecimal digits, or is too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadLine;

/// Finds the messages in a byte stream. Whatever went wrong before, it starts afresh at the next `[`.
#[derive(Debug)]
pub struct LineReader {
    bytes: [u8; MAX_MESSAGE],
    /// None outside brackets.
    digits: Option<usize>,
}

impl Default for LineReader {
    fn default() -> Self {
        Self::new()
    }
}

impl LineReader {
    /// A reader between two lines.
    #[must_use]
    pub const fn new() -> Self {
        Self { bytes: [0; MAX_MESSAGE], digits: None }
    }

    /// Takes one byte. At the end of a message it returns that, and at a fault the error.
    pub fn push(&mut self, byte: u8) -> Option<Result<&[u8], BadLine>> {
        if byte == b'[' {
            return self.digits.replace(0).map(|_| Err(BadLine));
        }
        let digits = self.digits.take()?;
        let is_between_pairs = digits.is_multiple_of(2);
        match (byte, char::from(byte).to_digit(16), self.bytes.get_mut(digits / 2)) {
            (b']', ..) if is_between_pairs => return Some(self.bytes.get(..digits / 2).ok_or(BadLine)),
            (b' ', ..) if is_between_pairs => self.digits = Some(digits),
            (_, Some(digit), Some(place)) => {
                *place = *place << 4 | digit as u8;
                self.digits = Some(digits + 1);
            }
            _ => return Some(Err(BadLine)),
        }
        None
    }
}

/// A [`Responder`] on a serial line, as `ipmitool -I serial-terminal` reaches it.
#[derive(Debug)]
pub struct Terminal {
    responder: Responder,
    response_size: usize,
    reader: LineReader,
    response: [u8; MAX_MESSAGE],
    outbox: Outbox<MAX_LINE>,
}

impl Terminal {
    /// A response's completion code and data take at most `response_size` bytes, which is held between
    /// [`MIN_RESPONSE`] and [`MAX_DATA`].
    #[must_use]
    pub const fn new(responder: Responder, response_size: usize) -> Self {
        Self { responder, response_size, reader: LineReader::new(), response: [0; _], outbox: Outbox::EMPTY }
    }

    /// The responder, to give it a name or other commands.
    pub const fn responder(&mut self) -> &mut Responder {
        &mut self.responder
    }
}

impl Protocol for Terminal {
    fn push(&mut self, byte: u8, backend: &mut dyn Backend) -> bool {
        let (function, sequence, command, data) = match self.reader.push(byte) {
            None => return false,
            Some(Ok(&[function, sequence, command, ref data @ ..])) if function & RESPONSE == 0 => {
                (function, sequence, command, data)
            }
            Some(_) => {
                backend.count_bad_frame();
                return false;
            }
        };
        let [first, second, third, rest @ ..] = &mut self.response;
        [*first, *second, *third] = [function | RESPONSE, sequence, command];
        let room = rest.get_mut(..self.response_size.clamp(MIN_RESPONSE, MAX_DATA)).unwrap_or_default();
        let length = self.responder.respond(function >> 2, command, data, backend, room).len();
        self.outbox.fill(|buffer| line(self.response.get(..HEAD + length)?, buffer));
        true
    }

    fn unsent(&mut self) -> &[u8] {
        self.outbox.unsent()
    }

    fn sent(&mut self, bytes: usize) {
        self.outbox.sent(bytes);
    }
}
