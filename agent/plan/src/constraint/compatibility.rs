//! What the hypervisor knows against a host for a guest: its CPU, storage, bridges, HA rules, or a move that failed.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// A guest cannot go to a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compatibility {
    guest: GuestId,
    host: HostId,
}

impl Constraint for Compatibility {
    const NAME: &'static str = "compatibility";
    const BINDS: Binds = Binds::Guest(|at, guest| !at.snapshot.status.guests[guest].cannot_restart.is_empty());

    /// Local disks move with a guest, and are lost with its host.
    fn may_restart(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        let is_lacking = |guest: GuestId| {
            let is_out = |host| at.snapshot.status.guests[guest].cannot_restart.contains(&host);
            is_out(host) || at.host_of[guest].is_some_and(is_out)
        };
        guests.iter().try_for_each(|&guest| require(!is_lacking(guest), Self { guest, host }))
    }

    fn may_arrive(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        let status = at.snapshot.status;
        guests.iter().try_for_each(|&guest| {
            let is_barred = status.guests[guest].barred.iter().any(|(barred, _)| *barred == host);
            require(!is_barred, Self { guest, host })
        })
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let Self { guest, host } = self;
        let bar = snapshot.status.guests[guest].barred.iter().find(|(barred, _)| *barred == host).map(|(_, why)| why);
        let name = &snapshot.fleet.hosts[host].name;
        let why = bar.map_or_else(|| "it could not run there".into(), |bar| bar.words(name));
        match subject {
            Subject::Arrival(..) => why,
            _ => format!("no other host can take it ({name}: {why})"),
        }
    }
}
