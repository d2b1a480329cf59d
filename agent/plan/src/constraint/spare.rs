//! N+k: whichever k hosts fail, the rest have the cores for the present load, and each guest has a host that may and
//! can take it under every other constraint.
//!
//! A guest that no other host outside maintenance could ever take is exempt.

use super::failover::{Stranded, is_exempt, stranded};
use super::{Binds, Constraint, Subject, is_choosy, require};
use crate::snapshot::gib;
use crate::{GuestId, HostId, Placement, Snapshot};

/// What a failure would find lacking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spare {
    /// Hosts.
    Hosts,
    /// So many cores.
    Cores(f64),
    /// So many MiB of memory in all.
    Memory(i64),
    /// A host for one guest.
    Room {
        /// The guest.
        guest: GuestId,
        /// The host whose failure would strand it.
        failed: HostId,
        /// The most MiB that a host which may run it would have left; none if there is no such host.
        most_free: Option<i64>,
    },
}

/// What hosts of these sizes have in all, once the largest `spares` of them have failed.
pub(crate) fn less_spares(sizes: impl Iterator<Item = f64>, spares: usize) -> f64 {
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by(|a, b| b.total_cmp(a));
    sizes.iter().skip(spares).sum()
}

impl Constraint for Spare {
    const NAME: &'static str = "spare hosts";
    const BINDS: Binds = Binds::Never;

    fn could_suffice(at: &Placement<'_>, hosts: &[HostId], cores: f64) -> Result<(), Self> {
        let spares = at.fleet.spare_hosts as usize;
        if spares == 0 {
            return Ok(());
        }
        require(hosts.len() > spares, Self::Hosts)?;
        let missing = cores - less_spares(hosts.iter().map(|&host| at.snapshot.cores[host]), spares);
        require(missing <= 0.0, Self::Cores(missing))?;
        let offered = less_spares(hosts.iter().map(|&host| at.snapshot.offers[host].peak as f64), spares);
        let taken: i64 = at.free.entries().map(|(host, free)| at.snapshot.offers[host].peak - free.peak).sum();
        if taken as f64 <= offered {
            return Ok(());
        }
        let placed = at.guests.entries().flat_map(|(home, guests)| guests.iter().map(move |&guest| (guest, home)));
        let protected = placed.filter(|&(guest, home)| !is_choosy(at, guest) || !is_exempt(at, &[guest], home));
        let missing = protected.map(|(guest, _)| at.snapshot.needs[guest].peak).sum::<i64>() as f64 - offered;
        // Hosts of different sizes may hold a guest that no other could, which only the trial tells.
        let is_uniform = hosts.iter().all(|&host| at.snapshot.offers[host].peak == at.snapshot.offers[hosts[0]].peak);
        require(missing <= 0.0 || !is_uniform, Self::Memory(missing as i64))
    }

    fn suffice(at: &Placement<'_>, hosts: &[HostId]) -> Result<(), Self> {
        stranded(at, hosts).next().map_or(Ok(()), |Stranded { guests, failed, nearly }| {
            let most_free = nearly.first().map(|(_, free)| free.peak.min(free.allocated));
            Err(Self::Room { guest: guests[0], failed, most_free })
        })
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let fleet = snapshot.fleet;
        let spares = snapshot.fleet.spare_hosts;
        let lack = match self {
            Self::Hosts => "no host would be left after a failure".into(),
            Self::Cores(cores) => format!("a failure would leave the rest {cores:.1} cores short"),
            Self::Memory(mib) => format!("a failure would leave the rest {:.1} GiB of memory short", gib(mib)),
            Self::Room { guest, failed, most_free } => {
                let name = &fleet.guests[guest].name;
                let host = &fleet.hosts[failed].name;
                let need = snapshot.needs[guest].peak;
                let what = match most_free {
                    Some(free) if free < need => {
                        format!(
                            "needs {:.1} GiB of memory, and no host that may run it would have more than {:.1} free",
                            gib(need),
                            gib(free.max(0))
                        )
                    }
                    Some(_) => "would find no other host with room".into(),
                    None => "would find no other host that may run it".into(),
                };
                format!("if {host} failed, {name} {what}")
            }
        };
        match subject {
            Subject::Cluster(_) => format!("the hosts in service cannot take over from a failure (N+{spares}): {lack}"),
            Subject::Departure(_) => format!("it would break N+{spares}: {lack}"),
            _ => format!("it is needed for N+{spares}: without it, {lack}"),
        }
    }
}
