//! No move takes a host above the policy's limit. That takes its scenarios, so the search asks.

use super::{Binds, Constraint, Subject};
use crate::Snapshot;

/// There is too little CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cpu {
    /// By what was measured.
    Limit,
    /// Only once room is kept for the guests that have little or no history.
    Guess,
    /// Only because guests need more of a slower host's cores.
    Slower,
    /// The peaks of history would not fit on the other hosts.
    Peaks,
    /// The moves that are allowed would not bring the host under the limit.
    NotEnough,
}

impl Constraint for Cpu {
    const NAME: &'static str = "CPU";
    const BINDS: Binds = Binds::Never;

    fn explain(self, _: &Snapshot<'_>, subject: Subject) -> String {
        match (self, subject) {
            (Self::Limit, Subject::Shutdown(_)) => "the others would be too close to their CPU limit",
            (Self::Limit, _) => "it would take any other host too close to its CPU limit",
            (Self::Guess, _) => "the other hosts keep CPU free for VMs that have little or no history",
            (Self::Slower, _) => "the other hosts are slower, and would come too close to their CPU limit",
            (Self::NotEnough, _) => "no moves that the rules allow would be enough",
            (Self::Peaks, _) => "the others would run out of CPU at peaks that history has shown",
        }
        .into()
    }
}
