//! A host in maintenance takes no guest, is no spare, and is never switched off. One that is being drained should hold none.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// The host is in maintenance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Maintenance;

impl Constraint for Maintenance {
    const NAME: &'static str = "maintenance";
    const BINDS: Binds = Binds::Hosts(|at, hosts| hosts.iter().any(|&host| at.in_maintenance(host)));

    fn may_run(at: &Placement<'_>, _: &[GuestId], host: HostId) -> Result<(), Self> {
        require(!at.in_maintenance(host), Self)
    }

    fn holds(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        require(!at.is_draining(host) || at.guests[host].is_empty(), Self)
    }

    fn may_rest(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        require(!at.in_maintenance(host), Self)
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        match subject {
            Subject::Host(_) => format!("{} is in maintenance, but still runs VMs", subject.names(snapshot).1),
            Subject::Shutdown(_) => "it is in maintenance".into(),
            _ => "the host is in maintenance".into(),
        }
    }
}
