//! Carries whole messages over a byte stream, as `00 | COBS(message, CRC-32C) | 00`.
//! The checksum is verified before anything reads the message.

use cobs::{CobsEncoder, DecodeResult, DecoderState};
use crc::{CRC_32_ISCSI, Crc};

use super::MAX_MESSAGE;

const CHECKSUM: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
const CHECKED: usize = MAX_MESSAGE + size_of::<u32>();

/// The length of the longest frame, with both of its delimiters.
pub const MAX_FRAME: usize = cobs::max_encoding_length(CHECKED) + 3;

/// Why a frame was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// It holds more than [`MAX_MESSAGE`] bytes.
    #[error("the frame is too long")]
    TooLong,
    /// It ends inside a COBS block, or has no room for a checksum.
    #[error("the frame is cut short")]
    Truncated,
    /// Its checksum does not match.
    #[error("the frame's checksum is wrong")]
    Checksum,
}

/// Writes the frame of a message, and returns it.
///
/// # Errors
/// If the message is longer than [`MAX_MESSAGE`].
pub fn frame<'a>(message: &[u8], buffer: &'a mut [u8; MAX_FRAME]) -> Result<&'a [u8], FrameError> {
    if message.len() > MAX_MESSAGE {
        return Err(FrameError::TooLong);
    }
    // The leading zero ends whatever noise came before.
    let [first, rest @ ..] = buffer;
    *first = 0;
    let mut encoder = CobsEncoder::new(rest);
    encoder.push(message).map_err(|_| FrameError::TooLong)?;
    encoder.push(&CHECKSUM.checksum(message).to_le_bytes()).map_err(|_| FrameError::TooLong)?;
    let length = encoder.finalize() + 2;
    let frame = buffer.get_mut(..length).ok_or(FrameError::TooLong)?;
    if let Some(last) = frame.last_mut() {
        *last = 0;
    }
    Ok(frame)
}

/// Finds the messages in a byte stream. Whatever went wrong before, it starts afresh at the next zero.
#[derive(Debug)]
pub struct Deframer {
    decoder: DecoderState,
    bytes: [u8; CHECKED],
    /// Counts on past the buffer, so that the tail of an overlong frame is never taken for a new one.
    length: usize,
}

impl Default for Deframer {
    fn default() -> Self {
        Self::new()
    }
}

impl Deframer {
    /// A deframer between two frames.
    #[must_use]
    pub const fn new() -> Self {
        Self { decoder: DecoderState::Idle, bytes: [0; CHECKED], length: 0 }
    }

    /// Takes one byte. At the end of a frame it returns the message, or why the frame was dropped.
    pub fn push(&mut self, byte: u8) -> Option<Result<&[u8], FrameError>> {
        match self.decoder.feed(byte) {
            Ok(DecodeResult::NoData | DecodeResult::DataStart) => None,
            Ok(DecodeResult::DataContinue(byte)) => {
                if let Some(place) = self.bytes.get_mut(self.length) {
                    *place = byte;
                }
                self.length = self.length.saturating_add(1);
                None
            }
            Ok(DecodeResult::DataComplete) => {
                let length = core::mem::take(&mut self.length);
                Some(self.bytes.get(..length).ok_or(FrameError::TooLong).and_then(verify))
            }
            Err(_) => {
                self.length = 0;
                Some(Err(FrameError::Truncated))
            }
        }
    }
}

fn verify(checked: &[u8]) -> Result<&[u8], FrameError> {
    let (message, checksum) = checked.split_last_chunk().ok_or(FrameError::Truncated)?;
    if CHECKSUM.checksum(message) == u32::from_le_bytes(*checksum) { Ok(message) } else { Err(FrameError::Checksum) }
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use super::*;

    fn framed(message: &[u8]) -> Vec<u8> {
        frame(message, &mut [0xff; MAX_FRAME]).unwrap().to_vec()
    }

    fn deframed(stream: &[u8]) -> Vec<Result<Vec<u8>, FrameError>> {
        let mut deframer = Deframer::new();
        stream.iter().filter_map(|&byte| Some(deframer.push(byte)?.map(<[u8]>::to_vec))).collect()
    }

    #[test]
    fn the_checksum_is_crc_32c_with_its_low_byte_first() {
        // E3069283 is the catalogued check value of CRC-32C.
        assert_eq!(framed(b"123456789"), b"\x00\x0e123456789\x83\x92\x06\xe3\x00");
    }

    #[test]
    fn messages_of_every_length_survive() {
        for length in 0..=MAX_MESSAGE {
            for message in [vec![0; length], vec![7; length], (0..length).map(|at| at as u8).collect()] {
                assert_eq!(deframed(&framed(&message)), [Ok(message)]);
            }
        }
        assert_eq!(frame(&[1; MAX_MESSAGE + 1], &mut [0; MAX_FRAME]), Err(FrameError::TooLong));
    }

    #[test]
    fn a_flipped_bit_costs_only_its_own_frame() {
        let (first, second) = (framed(b"\x01\x00first\x00\x00"), framed(b"second"));
        for bit in 8..8 * (first.len() - 1) {
            let mut stream = [first.as_slice(), &second].concat();
            stream[bit / 8] ^= 1 << (bit % 8);
            let passed: Vec<_> = deframed(&stream).into_iter().flatten().collect();
            assert_eq!(passed, [b"second"], "bit {bit}");
        }
    }

    #[test]
    fn the_tail_of_an_overlong_frame_is_not_a_frame() {
        let mut stream = vec![1; CHECKED + 1];
        stream.extend(&framed(b"smuggled")[1..]);
        stream.extend(framed(b"next"));
        assert_eq!(deframed(&stream), [Err(FrameError::TooLong), Ok(b"next".to_vec())]);
    }
}
