//! Some guests never move: the operator has pinned them, or something ties them to their host.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// Why a guest cannot move at all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stuck {
    /// The cluster file says so.
    Pinned,
    /// The hypervisor says why.
    Tied,
}

impl Constraint for Stuck {
    const NAME: &'static str = "VMs that cannot move";
    const BINDS: Binds = Binds::Never;

    fn may_leave(at: &Placement<'_>, guest: GuestId, _: HostId) -> Result<(), Self> {
        require(!at.fleet.guests[guest].pinned, Self::Pinned)?;
        require(at.snapshot.status.guests[guest].stuck.is_none(), Self::Tied)
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        match self {
            Self::Pinned => "it is pinned".into(),
            Self::Tied => subject
                .guest()
                .iter()
                .flat_map(|&guest| &snapshot.status.guests[guest].stuck)
                .map(ToString::to_string)
                .collect(),
        }
    }
}
