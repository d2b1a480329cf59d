//! `[[host_rule]]`: a guest stays on some hosts or off them, also after a failure. This is how licences are counted.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// A rule keeps a guest off a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostRule;

impl Constraint for HostRule {
    const NAME: &'static str = "host rules";
    const BINDS: Binds = Binds::Guest(|at, guest| !at.fleet.guests[guest].forbidden.is_empty());

    fn may_run(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        guests.iter().try_for_each(|&guest| Self::may_stay(at, guest, host))
    }

    fn may_stay(at: &Placement<'_>, guest: GuestId, host: HostId) -> Result<(), Self> {
        require(!at.fleet.guests[guest].forbidden.contains(&host), Self)
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let (guest, host) = subject.names(snapshot);
        match subject {
            Subject::Resident(..) => format!("{guest} is on {host}, which a [[host_rule]] forbids"),
            Subject::Arrival(..) => "a [[host_rule]] keeps it off that host".into(),
            _ => "a [[host_rule]] keeps it off the other hosts".into(),
        }
    }
}
