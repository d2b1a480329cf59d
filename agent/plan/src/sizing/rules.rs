//! Sizing's questions to the planner's [`Placement`], with hosts and VMs as positions in a cluster file. It holds no
//! rule itself.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::Domain;
use plimsoll_data::cluster::rules::Watts;

use super::{Case, SizingError};
use crate::policy::Static;
use crate::{Fleet, GuestId, History, HostId, Outlook, Placement, Refusal, Rule, Settings, Snapshot, Status};

/// What a [`Picture`] is made of. It has no scenarios, so it is quick to make.
pub(super) struct Inputs {
    fleet: Fleet,
    status: Status,
    outlook: Outlook,
    settings: Settings,
}

impl Inputs {
    /// `cluster` has the VMs of `case`, on any hosts.
    pub(super) fn new(case: &Case, cluster: &Cluster) -> Self {
        let status = Status::new(cluster, &cluster.vms, case.grid.time(case.grid.len() - 1));
        let fleet = Fleet::new(cluster, &cluster.vms);
        let mut outlook = Outlook::unasked(&fleet);
        outlook.loads.iter_mut().zip(&case.memory_peaks).for_each(|(load, peak)| load.memory_peak_gib = *peak);
        Self { fleet, status, outlook, settings: Settings::under(Static) }
    }

    pub(super) fn picture(&self) -> Picture<'_> {
        let snapshot = Snapshot::new(&self.fleet, &self.status, &self.outlook, &self.settings);
        let stuck = {
            let today = Placement::new(&snapshot);
            self.fleet.guests.ids().map(|guest| matches!(today.may_leave(guest), Err(Refusal::Stuck(_)))).collect()
        };
        Picture { snapshot, stuck }
    }
}

/// Each VM's peak of used memory, where the planner would let overcommit rest on it.
pub(super) fn memory_peaks(case: &Case) -> Result<Vec<Option<f32>>, SizingError> {
    if case.cluster.rules.memory_overcommit <= 1.0 {
        return Ok(vec![None; case.cluster.vms.len()]);
    }
    let (trace, mut cluster) = (case.trace()?, case.cluster.clone());
    cluster.rules.ready_limit = None;
    let (Inputs { fleet, status, settings, .. }, end) = (Inputs::new(case, &cluster), case.grid.len());
    let outlook = Outlook::new(&History::of_usage(&trace, &cluster, end, None), &fleet, &status, &settings);
    let outlook = outlook.map_err(|error| SizingError::Replay(error.to_string()))?;
    Ok(outlook.loads.iter().map(|load| load.memory_peak_gib).collect())
}

/// A cluster as the planner sees it.
pub(super) struct Picture<'a> {
    snapshot: Snapshot<'a>,
    stuck: Vec<bool>,
}

impl Picture<'_> {
    pub(super) fn hosts(&self) -> usize {
        self.snapshot.fleet.hosts.len()
    }

    pub(super) fn cores(&self, host: usize) -> f64 {
        self.snapshot.fleet.hosts[HostId(host)].cores
    }

    /// The most memory that a host's VMs may be allocated; infinite if that is no limit.
    pub(super) fn memory_offered(&self, host: usize) -> f64 {
        let fleet = self.snapshot.fleet;
        fleet.hosts[HostId(host)].memory_gib.unwrap_or(f64::INFINITY) * fleet.rules.memory_overcommit
    }

    pub(super) fn watts(&self, host: usize) -> Watts {
        self.snapshot.fleet.hosts[HostId(host)].watts
    }

    pub(super) fn spares(&self) -> usize {
        self.snapshot.fleet.spare_hosts as usize
    }

    pub(super) fn memory(&self, vm: usize) -> f64 {
        self.snapshot.fleet.guests[GuestId(vm)].memory_gib
    }

    pub(super) fn home(&self, vm: usize) -> Option<usize> {
        self.snapshot.status.guests[GuestId(vm)].location.host().map(|host| host.0)
    }

    pub(super) fn is_stuck(&self, vm: usize) -> bool {
        self.stuck[vm]
    }

    /// Every VM, in the groups that must share a host.
    pub(super) fn groups(&self) -> Vec<Vec<usize>> {
        let fleet = self.snapshot.fleet;
        let alone = fleet.guests.entries().filter(|(_, guest)| guest.together.is_none()).map(|(id, _)| vec![id.0]);
        let together = fleet.together.iter().filter(|group| !group.is_empty());
        alone.chain(together.map(|group| group.iter().map(|guest| guest.0).collect())).collect()
    }

    /// The most VMs of one group that need a host each.
    pub(super) fn most_apart(&self) -> usize {
        let groups = self.snapshot.fleet.apart.iter().filter(|group| !group.soft && group.by == Domain::Host);
        groups.map(|group| group.members.len()).max().unwrap_or(0)
    }

    /// The hosts with no VM on them.
    pub(super) fn empty(&self) -> Seating<'_> {
        let mut placement = Placement::new(&self.snapshot);
        self.snapshot.fleet.guests.ids().rev().for_each(|guest| placement.put(guest, None));
        Seating(placement)
    }
}

/// Who is where.
pub(super) struct Seating<'a>(Placement<'a>);

impl Seating<'_> {
    /// Puts VMs on a host or on none, whatever the rules say.
    pub(super) fn put(&mut self, vms: &[usize], host: Option<usize>) {
        vms.iter().for_each(|&vm| self.0.put(GuestId(vm), host.map(HostId)));
    }

    /// Whether these VMs, which are not on it, may go to a host. If not, the rule that forbids it.
    pub(super) fn admits(&self, host: usize, vms: &[usize]) -> Result<(), Rule> {
        self.0.admits(HostId(host), &vms.iter().copied().map(GuestId).collect::<Vec<_>>()).map_err(Refusal::rule)
    }

    /// Whether the hosts suffice for a load of `cores`, with quorum and spares.
    pub(super) fn suffices(&self, cores: f64) -> bool {
        self.0.suffices(None, cores).is_ok()
    }

    /// The first rule that is broken at a load of `cores`, in words.
    pub(super) fn fault(&self, cores: f64) -> Option<String> {
        self.0.broken(cores).first().map(|violation| violation.words(self.0.snapshot))
    }
}
