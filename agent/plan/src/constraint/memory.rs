//! Memory fits. With `R` the overcommit and `M` what a host offers:
//!
//! ```text
//! Σ allocated ≤ R × M      Σ expected peak ≤ M      what arrives ≤ what the host measures as free
//! ```

use super::{Binds, Constraint, Subject, require};
use crate::snapshot::{gib, mib};
use crate::{GuestId, HostId, Placement, Resources, Snapshot};

/// There is too little memory. Amounts are in MiB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    /// Guests need more than is free.
    Full {
        /// What they need.
        needed: i64,
        /// What is free.
        free: i64,
    },
    /// A host has this much too much allocated.
    Allocated(i64),
    /// Its guests may come to use this much more than it has.
    Peak(i64),
    /// The same, but only because guests whose use is unknown count at their full size.
    Unmeasured(i64),
    /// It is short of this much now.
    Short(i64),
}

impl Memory {
    pub(crate) fn fits(need: Resources, free: Resources) -> Result<(), Self> {
        require(need.allocated <= free.allocated, Self::Full { needed: need.allocated, free: free.allocated })?;
        require(need.peak <= free.peak, Self::Full { needed: need.peak, free: free.peak })
    }
}

impl Constraint for Memory {
    const NAME: &'static str = "memory";
    const BINDS: Binds = Binds::Hosts(|at, _| at.fleet.rules.memory_overcommit != 1.0);

    fn may_run(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        Self::fits(at.need(guests), at.free[host])
    }

    fn may_arrive(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        let from_elsewhere = at.adrift.iter().filter(|&&guest| at.host_of[guest] != Some(host));
        Self::fits(at.need(guests), at.free[host] - from_elsewhere.map(|&guest| at.snapshot.needs[guest]).sum())?;
        let needed = guests.iter().map(|&guest| at.memory_taken(guest, host)).sum();
        let free = at.measured_free[host];
        require(needed <= free, Self::Full { needed, free })
    }

    fn holds(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        let on_its_way_out = at.need(&at.leaving[host]);
        let left = at.free[host] + on_its_way_out;
        let measured = at.measured_free[host] + on_its_way_out.peak;
        require(measured >= 0 || at.guests[host].is_empty(), Self::Short(-measured))?;
        require(left.allocated >= 0, Self::Allocated(-left.allocated))?;
        if left.peak >= 0 || at.guests[host].is_empty() {
            return Ok(());
        }
        let is_guess = |guest: &&GuestId| at.snapshot.outlook.loads[**guest].memory_peak_gib.is_none();
        let guessed = |&guest: &GuestId| {
            let used = at.snapshot.status.guests[guest].memory_used_gib.map_or(0, mib);
            (at.snapshot.needs[guest].peak - used).max(0)
        };
        let measured_left = left.peak + at.guests[host].iter().filter(is_guess).map(guessed).sum::<i64>();
        Err(if measured_left < 0 { Self::Peak(-measured_left) } else { Self::Unmeasured(-left.peak) })
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let host = subject.names(snapshot).1;
        let size = |mib: i64| (gib(mib.max(0)) * 10.0).round() / 10.0;
        match (self, subject) {
            (Self::Full { needed, free }, Subject::Arrival(..)) => {
                format!("it needs {} GiB of memory, and {:.1} GiB are free", size(needed), size(free))
            }
            (Self::Full { needed, free }, Subject::Shutdown(_)) => {
                format!("its VMs have {:.1} GiB of memory, and the others {:.1} GiB free", size(needed), size(free))
            }
            (Self::Full { needed, .. }, _) => format!("no other host has {} GiB of memory free", size(needed)),
            (Self::Allocated(excess), _) => format!("{host} has {:.1} GiB too much memory allocated", size(excess)),
            (Self::Peak(excess), _) => {
                format!("the VMs on {host} may come to use {:.1} GiB more memory than it has", size(excess))
            }
            (Self::Unmeasured(excess), _) => format!(
                "{host} takes no VM: with too little known of their used memory, its VMs count as {:.1} GiB more than it has",
                size(excess)
            ),
            (Self::Short(missing), _) => format!("{host} is running short of memory, by {:.1} GiB", size(missing)),
        }
    }
}
