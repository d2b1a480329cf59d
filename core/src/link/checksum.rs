//! The CRC-32C that follows a saved watch, or a message which travels in parts. Offsets and sequence numbers alone would
//! miss four lost MCTP packets in a row, or the chunks of two IPMI clients that happen to fit together.

use crc::{CRC_32_ISCSI, Crc, NoTable};

/// The length of the checksum.
pub const LENGTH: usize = 4;

// A table would take 1 KiB of flash, to save 0.2 ms on the longest message.
const CRC_32C: Crc<u32, NoTable> = Crc::<u32, NoTable>::new(&CRC_32_ISCSI);

/// The checksum of `bytes`, low byte first.
#[must_use]
#[inline(never)]
pub fn of(bytes: &[u8]) -> [u8; LENGTH] {
    CRC_32C.checksum(bytes).to_le_bytes()
}

/// The bytes before the checksum, if it matches.
#[must_use]
pub fn verified(checked: &[u8]) -> Option<&[u8]> {
    checked.split_last_chunk().filter(|(bytes, checksum)| of(bytes) == **checksum).map(|(bytes, _)| bytes)
}

/// Writes the checksum of the buffer's first `length` bytes after them, and returns both.
pub fn append(buffer: &mut [u8], length: usize) -> Option<&[u8]> {
    let checked = buffer.get_mut(..length.checked_add(LENGTH)?)?;
    let (bytes, checksum) = checked.split_last_chunk_mut()?;
    *checksum = of(bytes);
    Some(checked)
}
