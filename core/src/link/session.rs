//! Decides whether a request is new, a retry or out of place, so that each takes effect once and in order.

use super::{Header, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// A query from outside any session.
    Visitor,
    /// A `Hello` with a new epoch.
    First,
    Next,
    /// The last request again, which ended so.
    Repeat(Result<(), Refusal>),
}

#[derive(Debug)]
pub(super) struct Session {
    /// Zero until the first `Hello`.
    pub(super) epoch: u32,
    sequence: u32,
    outcome: Result<(), Refusal>,
}

impl Session {
    pub(super) const NONE: Self = Self { epoch: 0, sequence: 0, outcome: Ok(()) };

    pub(super) fn admit(&self, header: Header, is_hello: bool) -> Result<Turn, Refusal> {
        if header.epoch == 0 {
            Ok(Turn::Visitor)
        } else if header.epoch != self.epoch {
            if is_hello { Ok(Turn::First) } else { Err(Refusal::NoSession) }
        } else if header.sequence == self.sequence {
            Ok(Turn::Repeat(self.outcome))
        } else if header.sequence == self.sequence.wrapping_add(1) {
            // Exactly the next: a late copy of a `Hello` may revive an epoch after a reset, without the rest.
            Ok(Turn::Next)
        } else {
            Err(Refusal::OutOfOrder)
        }
    }

    pub(super) fn record(&mut self, header: Header, outcome: Result<(), Refusal>) {
        *self = Self { epoch: header.epoch, sequence: header.sequence, outcome };
    }
}
