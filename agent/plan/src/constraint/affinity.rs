//! The guests of a group share a host. The search moves them as one, so only a group that is split is refused here.

use super::{Binds, Constraint, Subject};
use crate::{GuestId, HostId, Placement, Snapshot};

/// A guest is away from the first of its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affinity {
    pub(crate) first: GuestId,
}

impl Constraint for Affinity {
    const NAME: &'static str = "affinity";
    const BINDS: Binds = Binds::Guest(|at, guest| at.fleet.guests[guest].together.is_some());

    fn may_stay(at: &Placement<'_>, guest: GuestId, host: HostId) -> Result<(), Self> {
        let mut members = at.fleet.guests[guest].together.into_iter().flat_map(|group| &at.fleet.together[group]);
        match members.find_map(|&first| Some((first, at.host_of[first]?))) {
            Some((first, home)) if home != host => Err(Self { first }),
            _ => Ok(()),
        }
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let first = &snapshot.fleet.guests[self.first].name;
        let guest = subject.names(snapshot).0;
        match subject {
            Subject::Resident(..) => format!("{first} and {guest} must share a host, but do not"),
            _ => "its affinity group is split".into(),
        }
    }
}
