//! Unknown is neither idle nor busy. A host whose load is unknown takes no guest and loses none, unless a person asks
//! for it to be emptied, and while there is such a host none is switched off.

use super::{Binds, Constraint, Subject, require};
use crate::{Goal, GuestId, HostId, Placement, Snapshot};

/// The load on this host is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnknownLoad(HostId);

impl Constraint for UnknownLoad {
    const NAME: &'static str = "unknown load";
    const BINDS: Binds = Binds::Never;

    fn may_leave(at: &Placement<'_>, _: GuestId, host: HostId) -> Result<(), Self> {
        let is_decided = at.is_draining(host) || at.snapshot.status.goal == Goal::Confirm;
        require(at.snapshot.doubts[host].is_none() || is_decided, Self(host))
    }

    fn may_arrive(at: &Placement<'_>, _: &[GuestId], host: HostId) -> Result<(), Self> {
        require(at.snapshot.doubts[host].is_none(), Self(host))
    }

    fn may_rest(at: &Placement<'_>, _: HostId) -> Result<(), Self> {
        at.serving().find(|&host| at.snapshot.doubts[host].is_some()).map_or(Ok(()), |host| Err(Self(host)))
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let unknown = format!("the load on {} is unknown", snapshot.fleet.hosts[self.0].name);
        match (subject, snapshot.doubts[self.0]) {
            (Subject::Arrival(..) | Subject::Departure(_), Some(doubt)) => {
                format!("{unknown}: {}", doubt.words(snapshot, self.0))
            }
            _ => unknown,
        }
    }
}
