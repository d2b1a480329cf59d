//! What a cluster has in reserve as it stands: whether its hosts could take over from a failure, and what is left.

use crate::constraint::{Constraint, Quorum, Spare, less_spares};
use crate::snapshot::{UNLIMITED, gib};
use crate::{HostId, Placement, Refusal, Snapshot, Unprotected, Violation};

/// The reserve before any step of a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Reserve {
    /// Why the hosts in service could not take over from a failure.
    pub lack: Option<Violation>,
    /// The guests that would stay down after one.
    pub unprotected: Unprotected,
    /// The memory for more guests, on the hosts that serve or could be woken, once the spares are set aside. It lies on
    /// several hosts, so one large guest may not fit. None if memory is no limit.
    pub memory_gib: Option<f64>,
    /// The same for the cores above the present load.
    pub cores: f64,
}

impl Snapshot<'_> {
    /// One for each cluster of the file.
    pub fn reserves(&self) -> Vec<Reserve> {
        (0..self.fleet.clusters.len().max(1)).map(|cluster| self.within(cluster, Reserve::of)).collect()
    }
}

impl Reserve {
    fn of(snapshot: &Snapshot<'_>) -> Self {
        let at = Placement::new(snapshot);
        let fleet = snapshot.fleet;
        let guests = Vec::from_iter(at.guests.iter().flatten().copied());
        let load = guests.iter().map(|&guest| f64::from(snapshot.outlook.present(guest))).sum::<f64>() / 1000.0;
        let serving = Vec::from_iter(at.serving());
        let room = Spare::could_suffice(&at, &serving, load).and_then(|()| Spare::suffice(&at, &serving));
        let quorum = Quorum::could_suffice(&at, &serving, load).err().filter(|_| fleet.spare_hosts > 0);
        let mut unprotected = at.unprotected();
        if quorum.is_some() {
            // A cluster without its quorum restarts nothing.
            unprotected.stranded.extend(guests.iter().filter(|guest| !unprotected.exempt.contains(guest)));
        }
        let usable = Vec::from_iter(fleet.hosts.ids().filter(|&host| at.serves(host) || at.may_wake(host)));
        let beyond_spares = |size: &dyn Fn(HostId) -> f64| {
            less_spares(usable.iter().map(|&host| size(host)), fleet.spare_hosts as usize)
        };
        let taken = at.need(&guests);
        let offers = &snapshot.offers;
        let allocated = beyond_spares(&|host| gib(offers[host].allocated)) - gib(taken.allocated);
        let used = beyond_spares(&|host| gib(offers[host].peak)) - gib(taken.peak);
        let is_limited = usable.iter().all(|&host| offers[host].allocated < UNLIMITED);
        Self {
            lack: quorum.map(Refusal::from).or(room.err().map(Refusal::from)).map(|lack| at.of_cluster(lack)),
            unprotected,
            memory_gib: is_limited.then(|| allocated.min(used)),
            cores: beyond_spares(&|host| snapshot.cores[host]) - load,
        }
    }
}
