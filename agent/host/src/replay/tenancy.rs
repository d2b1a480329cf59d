//! Which VMs count toward a host's risk at each sample of a replay: [`Occupancy`], arranged by host.

use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Cluster, Occupancy, Presence, Trace};

/// One host, and who may be on it. VMs are positions in the trace.
pub struct Tenancy<'a> {
    pub host: &'a HostSpec,
    /// The VMs that are on it at some time.
    pub vms: Vec<usize>,
    /// The names of those that the cluster file puts here, and of which the trace has no sample at all.
    pub(super) unmeasured: Vec<&'a str>,
    occupancy: &'a Occupancy<'a>,
}

impl Tenancy<'_> {
    /// Whether a VM counts here. A stale one does, and makes the risk unknown.
    pub(super) fn holds(&self, vm: usize, index: usize) -> bool {
        self.occupancy.presence(vm, index) != Presence::Absent
            && self.occupancy.host(vm, index) == Some(&self.host.name)
    }

    /// Whether a VM really ran here, so that its Ready belongs here.
    pub(super) fn ran(&self, vm: usize, index: usize) -> bool {
        self.occupancy.ran_on(vm, index) == Some(&self.host.name)
    }
}

/// Each host's tenancy, and the names of the VMs of the trace that are on none of the hosts.
pub fn tenancies<'a>(
    trace: &'a Trace,
    cluster: &'a Cluster,
    occupancy: &'a Occupancy<'a>,
) -> (Vec<Tenancy<'a>>, Vec<&'a str>) {
    let vacant = |host: &'a HostSpec| {
        let unmeasured = occupancy.unmeasured().iter().filter(|spec| spec.host.as_ref() == Some(&host.name));
        Tenancy { host, vms: Vec::new(), unmeasured: unmeasured.map(|spec| spec.name.as_str()).collect(), occupancy }
    };
    let mut tenancies = cluster.hosts.iter().map(vacant).collect::<Vec<_>>();
    let mut homeless = Vec::new();
    for (at, vm) in trace.vms().iter().enumerate().filter(|(_, vm)| vm.lifetime().is_some()) {
        let changes = [0].into_iter().chain(vm.host.changes().iter().map(|&(from, _)| from));
        let hosts: Vec<_> = changes.filter_map(|index| occupancy.host(at, index)).collect();
        let mut homes = tenancies.iter_mut().filter(|tenancy| hosts.contains(&tenancy.host.name.as_str())).peekable();
        homeless.extend(homes.peek().is_none().then_some(vm.name.as_str()));
        homes.for_each(|tenancy| tenancy.vms.push(at));
    }
    (tenancies, homeless)
}
