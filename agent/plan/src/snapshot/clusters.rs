//! A file may describe several clusters. Each is looked at by itself, with the ids of the whole: the hosts of the
//! others are of no use to it, and their guests do not exist.

use super::{Fleet, HostStatus, Location, Snapshot, Status};
use crate::{HostId, PowerState};

impl Snapshot<'_> {
    /// Asks a question of one of [`Fleet::clusters`].
    pub(crate) fn within<T>(&self, cluster: usize, ask: impl FnOnce(&Snapshot<'_>) -> T) -> T {
        if self.fleet.clusters.len() < 2 {
            return ask(self);
        }
        let fleet = Fleet { scope: Some(cluster), ..self.fleet.clone() };
        ask(&Snapshot::new(&fleet, &self.status.within(&fleet), self.outlook, self.settings))
    }
}

impl Status {
    pub(crate) fn within(&self, fleet: &Fleet) -> Self {
        let mut status = self.clone();
        let is_foreign = |host: HostId| Some(fleet.hosts[host].cluster) != fleet.scope;
        for host in fleet.hosts.ids().filter(|&host| is_foreign(host)) {
            status.hosts[host] = HostStatus { power: PowerState::Unknown, ..HostStatus::default() };
        }
        for guest in fleet.guests.ids().filter(|&guest| !fleet.includes(guest)) {
            status.guests[guest].location = Location::Absent;
        }
        // By the file's rule each cluster votes by itself. A hypervisor's voters are one body.
        status.voters.retain(|voter| !(fleet.rules.quorum && voter.host.is_some_and(is_foreign)));
        status.voters.iter_mut().for_each(|voter| voter.host = voter.host.filter(|&host| !is_foreign(host)));
        status
    }
}
