//! Builds replies in buffers of a fixed size.

use core::ops::Range;

/// Appends to a buffer. What does not fit is counted, and makes [`Writer::finish`] give nothing.
pub(crate) struct Writer<'a> {
    buffer: &'a mut [u8],
    length: usize,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, length: 0 }
    }

    #[inline(never)]
    pub(crate) fn put(&mut self, bytes: &[u8]) -> &mut Self {
        let places = self.buffer.iter_mut().skip(self.length);
        places.zip(bytes).for_each(|(place, byte)| *place = *byte);
        self.length = self.length.saturating_add(bytes.len());
        self
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    /// How many more bytes fit.
    pub(crate) fn room(&self) -> usize {
        self.buffer.len().saturating_sub(self.length)
    }

    /// Forgets all but the first `length` bytes.
    pub(crate) fn rewind(&mut self, length: usize) -> &mut Self {
        self.length = length;
        self
    }

    pub(crate) fn finish(self) -> Option<&'a [u8]> {
        self.buffer.get(..self.length)
    }
}

/// Bytes that wait for a stream to take them.
#[derive(Debug)]
pub(crate) struct Outbox<const N: usize> {
    bytes: [u8; N],
    unsent: Range<usize>,
}

impl<const N: usize> Outbox<N> {
    pub(crate) const EMPTY: Self = Self { bytes: [0; N], unsent: 0..0 };

    /// Replaces the bytes with those that `write` leaves at the start of the buffer, and returns.
    pub(crate) fn fill(&mut self, write: impl FnOnce(&mut [u8; N]) -> Option<&[u8]>) {
        self.unsent = 0..write(&mut self.bytes).map_or(0, <[u8]>::len);
    }

    pub(crate) fn unsent(&self) -> &[u8] {
        self.bytes.get(self.unsent.clone()).unwrap_or_default()
    }

    pub(crate) fn sent(&mut self, bytes: usize) {
        self.unsent.start = self.unsent.start.saturating_add(bytes);
    }
}

/// The first `most` bytes from `offset` on, and whether they reach the end. None if `offset` is past it.
pub(crate) fn part(bytes: &[u8], offset: usize, most: usize) -> Option<(&[u8], bool)> {
    let rest = bytes.get(offset..)?;
    Some((rest.get(..most).unwrap_or(rest), rest.len() <= most))
}
