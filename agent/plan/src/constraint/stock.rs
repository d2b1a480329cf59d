//! All that a plan brings to a host fits in its free huge pages and disk space. What leaves frees none for that plan.

use plimsoll_site::{Bar, Need};

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// Together with the other arrivals, a guest takes more than a host has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stock {
    guest: GuestId,
    /// Which of its needs that is.
    need: usize,
    host: HostId,
    /// The GiB that the others leave.
    left: f64,
}

impl Constraint for Stock {
    const NAME: &'static str = "huge pages and disk space";
    const BINDS: Binds = Binds::Never;

    fn may_arrive(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        let status = at.snapshot.status;
        let is_new = |guest: &&GuestId| status.guests[**guest].location.host() != Some(host);
        for &guest in guests.iter().filter(is_new) {
            for (index, need) in status.guests[guest].takes.iter().enumerate() {
                let Some(free) = status.hosts[host].offers.room_for(need) else { continue };
                let others = at.guests[host].iter().chain(guests).filter(is_new).filter(|&&other| other != guest);
                let is_same = |other: &&Need| (other.facility, &other.name) == (need.facility, &need.name);
                let taken: f64 =
                    others.flat_map(|&other| &status.guests[other].takes).filter(is_same).map(|it| it.gib).sum();
                require(taken + need.gib <= free, Self { guest, need: index, host, left: free - taken })?;
            }
        }
        Ok(())
    }

    fn explain(self, snapshot: &Snapshot<'_>, _: Subject) -> String {
        let Need { facility, name, gib, .. } = snapshot.status.guests[self.guest].takes[self.need].clone();
        Bar::NoRoom { facility, name, needed: gib, free: self.left.max(0.0) }
            .words(&snapshot.fleet.hosts[self.host].name)
    }
}
