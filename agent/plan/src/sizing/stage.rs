//! A case's VMs on other hosts than today's, ready for the planner's questions.

use std::sync::Arc;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_site::Bar;

use super::Case;
use crate::policy::{JointHistory, Static};
use crate::{
    Goal, GuestStatus, HostId, HostStatus, Location, Outlook, PerGuest, PerHost, Picture, Placement, Settings,
    Snapshot, Status, Voter, plan,
};

/// It has no scenarios, so it is quick to make.
pub(super) struct Stage {
    pub(super) picture: Picture,
    outlook: Outlook,
    settings: Settings,
}

impl Stage {
    /// On today's hosts.
    pub(super) fn today(case: &Case) -> Self {
        Self::new(case, case.cluster.hosts.clone())
    }

    pub(super) fn new(case: &Case, hosts: Vec<HostSpec>) -> Self {
        let (cluster, status) = case.on_hosts(hosts);
        let picture = Picture::of(cluster, status);
        let mut outlook = Outlook::unasked(&picture.fleet);
        outlook.loads.iter_mut().zip(&case.notes).for_each(|(load, note)| load.memory_peak_gib = note.memory_peak);
        Self { picture, outlook, settings: Settings { verifies: case.verifies, ..Settings::under(Static) } }
    }

    pub(super) fn snapshot(&self) -> Snapshot<'_> {
        self.picture.snapshot(&self.outlook, &self.settings)
    }

    /// The placement after the planner's moves for a spare, if `hosts` strand a guest and those leave none stranded.
    pub(super) fn with_spares(&self, hosts: &PerGuest<HostId>) -> Option<PerGuest<HostId>> {
        let fleet = &self.picture.fleet;
        let settings = Settings { policy: Arc::new(JointHistory), ..self.settings.clone() };
        let mut status = Status { goal: Goal::Relieve, ..self.picture.status.clone() };
        status.guests.iter_mut().zip(hosts.iter()).for_each(|(guest, &host)| guest.location = Location::On(host));
        let strands = |status: &Status| {
            !Placement::new(&Snapshot::new(fleet, status, &self.outlook, &settings)).unprotected().stranded.is_empty()
        };
        if !strands(&status) {
            return None;
        }
        let mut mended = hosts.clone();
        let plan = plan(&Snapshot::new(fleet, &status, &self.outlook, &settings));
        for moved in plan.moves() {
            mended[moved.guest] = moved.to;
            status.guests[moved.guest].location = Location::On(moved.to);
        }
        (!strands(&status)).then_some(mended)
    }

    /// The most memory that a host's VMs may be allocated; infinite if that is no limit.
    pub(super) fn memory_offered(&self, host: HostId) -> f64 {
        let fleet = &self.picture.fleet;
        fleet.hosts[host].memory_gib.unwrap_or(f64::INFINITY) * fleet.rules.memory_overcommit
    }
}

impl Case {
    /// The cluster with these hosts, of which some may be new. One that is left out takes its vote along, and its
    /// guests are without a host.
    pub(super) fn on_hosts(&self, hosts: Vec<HostSpec>) -> (Cluster, Status) {
        let find = |name: &str, among: &[HostSpec]| among.iter().position(|host| host.name == name).map(HostId);
        let now: PerHost<Option<HostId>> = self.cluster.hosts.iter().map(|host| find(&host.name, &hosts)).collect();
        let before: PerHost<Option<HostId>> = hosts.iter().map(|host| find(&host.name, &self.cluster.hosts)).collect();
        let new = || before.ids().filter(|&host| before[host].is_none());
        let guest = |guest: &GuestStatus| {
            let mut moved = guest.clone();
            let home = guest.location.host().and_then(|host| now[host]);
            moved.location = home.map_or(Location::Unplaced, Location::On);
            moved.stuck.take_if(|_| home.is_none());
            moved.barred = guest.barred.iter().filter_map(|(host, bar)| Some((now[*host]?, bar.clone()))).collect();
            moved.cannot_restart = guest.cannot_restart.iter().filter_map(|&host| now[host]).collect();
            // What some host lacks for it, a new one may lack too.
            if guest.barred.iter().any(|(_, bar)| *bar != Bar::Maintenance) {
                moved.barred.extend(new().map(|host| (host, Bar::Unbuilt)));
            }
            moved.cannot_restart.extend(new().filter(|_| !guest.cannot_restart.is_empty()));
            moved
        };
        let voter = |voter: &Voter| match voter.host {
            Some(host) => Some(Voter { host: Some(now[host]?), ..*voter }),
            None => Some(*voter),
        };
        let new_voters = new().filter(|_| !self.status.voters.is_empty());
        let new_voters = new_voters.map(|host| Voter { host: Some(host), votes: 1, present: true });
        let status = Status {
            hosts: before.map(|old| old.map_or_else(HostStatus::default, |old| self.status.hosts[old].clone())),
            guests: self.status.guests.map(guest),
            voters: self.status.voters.iter().filter_map(voter).chain(new_voters).collect(),
            recent_moves: Vec::new(),
            packing: None,
            standstill: None,
            ..self.status
        };
        let mut cluster = Cluster { hosts, ..self.cluster.clone() };
        for (vm, _) in cluster.vms.iter_mut().zip(status.guests.iter()).filter(|it| it.1.location.host().is_none()) {
            (vm.host, vm.pinned) = (None, false);
        }
        (cluster, status)
    }
}
