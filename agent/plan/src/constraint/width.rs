//! A guest has no more vCPUs than its host has CPUs.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// A guest is wider than a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Width {
    vcpus: u32,
    cpus: u32,
}

impl Constraint for Width {
    const NAME: &'static str = "vCPU count";
    const BINDS: Binds = Binds::Hosts(|at, hosts| {
        let widest = at.snapshot.needs.iter().map(|need| need.vcpus).max().unwrap_or(0);
        hosts.iter().any(|&host| i64::from(at.snapshot.cpus[host]) < widest)
    });

    fn may_run(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        guests.iter().try_for_each(|&guest| Self::may_stay(at, guest, host))
    }

    fn may_stay(at: &Placement<'_>, guest: GuestId, host: HostId) -> Result<(), Self> {
        let vcpus = at.snapshot.needs[guest].vcpus as u32;
        let cpus = at.snapshot.cpus[host];
        require(vcpus <= cpus, Self { vcpus, cpus })
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let Self { vcpus, cpus } = self;
        let (guest, host) = subject.names(snapshot);
        match subject {
            Subject::Resident(..) => format!("{guest} has more vCPUs than {host} has cores"),
            Subject::Arrival(..) => format!("it has {vcpus} vCPUs, and the host {cpus} cores"),
            _ => format!("no other host is wide enough for {vcpus} vCPUs"),
        }
    }
}
