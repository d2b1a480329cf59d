//! The two OEM commands that carry the link, as both ends know them.
//!
//! The data of each request and response starts with the enterprise number. A chunk is a [`Place`], and then the next
//! bytes of a message and its [checksum](crate::checksum).

/// The network function for OEM commands that name their enterprise.
pub const NETFN: u8 = 0x2E;
/// Takes a chunk of a request. The response to the last holds the reply's first chunk.
pub const WRITE: u8 = 0x01;
/// Takes a [`Place`], and responds with the reply's chunk from there.
pub const READ: u8 = 0x02;

/// The numbers of the two commands. A vendor whose enterprise number has other uses for the defaults picks its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commands {
    write: u8,
    read: u8,
}

impl Commands {
    /// [`WRITE`] and [`READ`].
    pub const DEFAULT: Self = Self { write: WRITE, read: READ };

    /// None if both are the same.
    #[must_use]
    pub const fn new(write: u8, read: u8) -> Option<Self> {
        if write == read { None } else { Some(Self { write, read }) }
    }

    /// From `WRITE/READ`, each in decimal or after `0x`.
    #[must_use]
    pub fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| match text.trim().split_at_checked(2) {
            Some(("0x" | "0X", digits)) => u8::from_str_radix(digits, 16).ok(),
            _ => text.trim().parse().ok(),
        };
        let (write, read) = text.split_once('/')?;
        Self::new(number(write)?, number(read)?)
    }

    /// What stands for [`WRITE`].
    #[must_use]
    pub const fn write(self) -> u8 {
        self.write
    }

    /// What stands for [`READ`].
    #[must_use]
    pub const fn read(self) -> u8 {
        self.read
    }
}

/// The bytes before a chunk's share of the message: the enterprise number and the place.
pub const OVERHEAD: usize = 5;

const LAST: u16 = 0x8000;

/// An enterprise number as IPMI writes it.
#[must_use]
pub const fn enterprise_bytes(enterprise: u32) -> [u8; 3] {
    let [low, middle, high, _] = enterprise.to_le_bytes();
    [low, middle, high]
}

/// Where a chunk belongs in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// How many bytes come before it, below 32,768.
    pub offset: usize,
    /// Whether it ends the message.
    pub last: bool,
}

impl Place {
    /// Reads a place, and returns what follows it too.
    #[must_use]
    pub fn split(chunk: &[u8]) -> Option<(Self, &[u8])> {
        let (word, rest) = chunk.split_first_chunk()?;
        let word = u16::from_le_bytes(*word);
        Some((Self { offset: (word & !LAST).into(), last: word & LAST != 0 }, rest))
    }

    /// The offset, low byte first, with the top bit set on the last chunk.
    #[must_use]
    pub const fn bytes(self) -> [u8; 2] {
        (self.offset as u16 | if self.last { LAST } else { 0 }).to_le_bytes()
    }
}
