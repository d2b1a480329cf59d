//! The link by itself on a byte stream, in core's COBS frames.

use plimsoll_core::link::{Deframer, MAX_FRAME, MAX_MESSAGE, frame};

use crate::bytes::Outbox;
use crate::{Backend, Protocol};

/// One message to a frame, for a stream that carries nothing else.
#[derive(Debug)]
pub struct Frames {
    deframer: Deframer,
    reply: [u8; MAX_MESSAGE],
    outbox: Outbox<MAX_FRAME>,
}

impl Default for Frames {
    fn default() -> Self {
        Self::new()
    }
}

impl Frames {
    /// Between two frames, with nothing to send.
    #[must_use]
    pub const fn new() -> Self {
        Self { deframer: Deframer::new(), reply: [0; MAX_MESSAGE], outbox: Outbox::EMPTY }
    }
}

impl Protocol for Frames {
    fn push(&mut self, byte: u8, backend: &mut dyn Backend) -> bool {
        match self.deframer.push(byte) {
            None => {}
            Some(Err(_)) => backend.count_bad_frame(),
            Some(Ok(request)) => {
                let reply = backend.handle(request, &mut self.reply);
                self.outbox.fill(|buffer| frame(reply?, buffer).ok());
                return true;
            }
        }
        false
    }

    fn unsent(&mut self) -> &[u8] {
        self.outbox.unsent()
    }

    fn sent(&mut self, bytes: usize) {
        self.outbox.sent(bytes);
    }
}
