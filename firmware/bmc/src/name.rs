//! A name that a vendor gives the controller or its sensor.

/// From 1 to 16 printable ASCII characters, which is all that an IPMI record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    bytes: [u8; Self::MAX],
    length: u8,
}

impl Name {
    /// The most characters in a name.
    pub const MAX: usize = 16;

    /// None if the text is empty or too long, or holds any other character.
    #[must_use]
    pub const fn new(text: &[u8]) -> Option<Self> {
        if text.is_empty() || text.len() > Self::MAX {
            return None;
        }
        let mut bytes = [0; Self::MAX];
        let mut at = 0;
        while at < text.len() && at < Self::MAX {
            if !matches!(text[at], b' '..=b'~') {
                return None;
            }
            bytes[at] = text[at];
            at += 1;
        }
        Some(Self { bytes, length: at as u8 })
    }

    /// Its characters.
    #[must_use]
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length.into()).unwrap_or_default()
    }
}
