//! Seals each message with a shared key, so that none can be forged, changed or replayed. It hides nothing.
//!
//! A greeting trades two nonces, and both ends derive a session key from them. Each later message ends in a rising count
//! and an HMAC-SHA-256 under that key. The host starts with a [`Greeting`], and the controller stands behind a [`Gate`].

use hmac::{Hmac, KeyInit, Mac};
use plimsoll_core::link::{Header, MAX_MESSAGE, Reading, Refusal, Reply, VERSION};
use sha2::Sha256;

use crate::Backend;
use crate::bytes::Writer;

/// The first byte of a greeting, and of its answer. No version of the link has this number.
const GREETING: u8 = 0x7F;
const GREETED: u8 = 0xFF;

const TAG: usize = 16;
const COUNT: usize = size_of::<u64>();

/// The bytes that a seal adds to a message.
pub const OVERHEAD: usize = COUNT + TAG;

/// A number that is used in one greeting only.
pub type Nonce = [u8; 16];

/// A shared secret of 256 bits.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// From 32 random bytes.
    #[must_use]
    pub const fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// From 64 hexadecimal digits, as `openssl rand -hex 32` prints them. None for any other text.
    #[must_use]
    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let digits: &[u8; 64] = text.trim_ascii().try_into().ok()?;
        let digit = |byte: u8| char::from(byte).to_digit(16).map(|value| value as u8);
        let mut bytes = [0; 32];
        for (byte, &[high, low]) in bytes.iter_mut().zip(digits.as_chunks().0) {
            *byte = digit(high)? << 4 | digit(low)?;
        }
        Some(Self(bytes))
    }

    #[inline(never)]
    fn mac(&self, parts: [&[u8]; 3]) -> Hmac<Sha256> {
        // HMAC pads a short key with zeros. Given a whole block, the constructor cannot fail.
        let mut block = [0; 64];
        Writer::new(&mut block).put(&self.0);
        let mut mac = Hmac::<Sha256>::new(&block.into());
        parts.into_iter().for_each(|part| mac.update(part));
        mac
    }

    #[inline(never)]
    fn digest(&self, parts: [&[u8]; 3]) -> [u8; 32] {
        self.mac(parts).finalize().into_bytes().into()
    }
}

/// Who has sealed a message. Were that not part of the tag, a message could be turned back on its sender.
#[derive(Clone, Copy)]
enum Side {
    Host = 0,
    Controller = 1,
}

/// One end of the session that follows a greeting.
pub struct Channel {
    key: Key,
    side: Side,
    sent: u64,
    received: u64,
}

impl Channel {
    fn new(key: &Key, hosts: &Nonce, controllers: &Nonce, side: Side) -> Self {
        Self { key: Key(key.digest([b"plimsoll seal 1", hosts, controllers])), side, sent: 0, received: 0 }
    }

    /// Seals the first `length` bytes of `buffer`, and returns them with the seal. None if that does not fit.
    pub fn seal<'a>(&mut self, buffer: &'a mut [u8; MAX_MESSAGE], length: usize) -> Option<&'a [u8]> {
        self.sent = self.sent.checked_add(1)?;
        let count = self.sent.to_le_bytes();
        let digest = self.key.digest([&[self.side as u8], buffer.get(..length)?, &count]);
        let mut out = Writer::new(buffer);
        out.rewind(length).put(&count).put(digest.first_chunk::<TAG>()?);
        out.finish()
    }

    /// The message inside a seal of the other end's. None if it is forged, changed, or not newer than the last.
    #[inline(never)]
    pub fn open<'a>(&mut self, sealed: &'a [u8]) -> Option<&'a [u8]> {
        let (counted, tag) = sealed.split_last_chunk::<TAG>()?;
        let (message, count) = counted.split_last_chunk()?;
        let sender = match self.side {
            Side::Host => Side::Controller,
            Side::Controller => Side::Host,
        };
        self.key.mac([&[sender as u8], message, count]).verify_truncated_left(tag).ok()?;
        self.received = Some(u64::from_le_bytes(*count)).filter(|&count| count > self.received)?;
        Some(message)
    }
}

/// The host's first message.
pub struct Greeting(Nonce);

/// Why a message does not complete a greeting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwelcome {
    /// It answers no greeting.
    NoAnswer,
    /// It was made with another key or for another greeting, or has been changed.
    WrongKey,
}

impl Greeting {
    /// `nonce` must be random.
    #[must_use]
    pub const fn new(nonce: Nonce) -> Self {
        Self(nonce)
    }

    /// The message to send.
    #[must_use]
    pub fn message(&self) -> [u8; 17] {
        let mut message = [GREETING; 17];
        let [_, nonce @ ..] = &mut message;
        *nonce = self.0;
        message
    }

    /// The host's end of the session, if `answer` proves that the controller has the same key.
    ///
    /// # Errors
    /// If it does not.
    pub fn complete(&self, key: &Key, answer: &[u8]) -> Result<Channel, Unwelcome> {
        let nonce = answer.strip_prefix(&[GREETED]).and_then(<[u8]>::first_chunk).ok_or(Unwelcome::NoAnswer)?;
        let mut channel = Channel::new(key, &self.0, nonce, Side::Host);
        channel.open(answer).ok_or(Unwelcome::WrongKey)?;
        Ok(channel)
    }
}

/// Lets only sealed messages through to a controller. Each connection has its own.
pub struct Gate {
    key: Key,
    nonce: Nonce,
    channel: Option<Channel>,
}

impl Gate {
    /// `seed` must be random, and new for each gate and after each reset. With the same seed again, a recording of the
    /// earlier session would be accepted.
    #[must_use]
    pub const fn new(key: Key, seed: Nonce) -> Self {
        Self { key, nonce: seed, channel: None }
    }

    /// Whether the other end has shown that it has the key, since its last greeting.
    #[must_use]
    pub fn is_trusted(&self) -> bool {
        self.channel.as_ref().is_some_and(|channel| channel.received > 0)
    }

    /// The controller behind this gate, to hand to any responder or protocol.
    pub fn before<'a>(&'a mut self, backend: &'a mut dyn Backend) -> impl Backend + 'a {
        Gated { gate: self, backend }
    }

    fn greet<'a>(&mut self, hosts: &Nonce, reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        let nonce = u128::from_le_bytes(self.nonce).wrapping_add(1).to_le_bytes();
        self.nonce = nonce;
        let length = Writer::new(reply).put(&[GREETED]).put(&nonce).length();
        self.channel.insert(Channel::new(&self.key, hosts, &nonce, Side::Controller)).seal(reply, length)
    }
}

struct Gated<'a> {
    gate: &'a mut Gate,
    backend: &'a mut dyn Backend,
}

impl Backend for Gated<'_> {
    fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        if let Some(Ok(nonce)) = message.strip_prefix(&[GREETING]).map(<&Nonce>::try_from) {
            return self.gate.greet(nonce, reply);
        }
        if let Some(channel) = &mut self.gate.channel
            && let Some(request) = channel.open(message)
        {
            let length = self.backend.handle(request, reply)?.len();
            return channel.seal(reply, length);
        }
        self.backend.count_bad_frame();
        // In the open, so that a host without the key learns why, and one whose session is lost greets again.
        let (header, _) = Header::of_request(message)?;
        Some(Reply::Refused(Refusal::BadSeal).encode(Header { version: VERSION, ..header }, reply))
    }

    fn reading(&mut self) -> Reading {
        self.backend.reading()
    }

    fn count_bad_frame(&mut self) {
        self.backend.count_bad_frame();
    }
}
