//! The limits on a host of `max_vms_per_host`, `max_vms` and `max_vcpus_per_core`.

use super::{Binds, Constraint, Subject, require};
use crate::snapshot::UNLIMITED;
use crate::{GuestId, HostId, Placement, Snapshot};

/// A host has too many of something. Each holds the limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crowding {
    /// Guests.
    Guests(i64),
    /// Their vCPUs.
    Vcpus(i64),
}

impl Constraint for Crowding {
    const NAME: &'static str = "limits on VMs and vCPUs";
    const BINDS: Binds = Binds::Hosts(|at, hosts| {
        hosts.iter().map(|&host| at.snapshot.offers[host]).any(|offer| offer.vcpus.min(offer.guests) < UNLIMITED)
    });

    fn may_run(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        let left = at.free[host] - at.need(guests);
        let offer = at.snapshot.offers[host];
        require(left.guests >= 0, Self::Guests(offer.guests))?;
        require(left.vcpus >= 0, Self::Vcpus(offer.vcpus))
    }

    fn holds(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        let left = at.free[host] + at.need(&at.leaving[host]);
        let offer = at.snapshot.offers[host];
        require(left.guests >= 0, Self::Guests(offer.guests))?;
        require(left.vcpus >= 0, Self::Vcpus(offer.vcpus))
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let (limit, what) = match self {
            Self::Guests(limit) => (limit, "VMs"),
            Self::Vcpus(limit) => (limit, "vCPUs"),
        };
        match subject {
            Subject::Host(_) => format!("{} has more than its limit of {limit} {what}", subject.names(snapshot).1),
            Subject::Arrival(..) => format!("the host would have more than its limit of {limit} {what}"),
            _ => format!("any other host would exceed its limit on {what}"),
        }
    }
}
