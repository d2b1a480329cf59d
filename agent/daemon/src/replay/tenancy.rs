//! Which VMs count toward a host's risk at each sample of a replay.

use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Cluster, Trace, Vm};

/// A VM of the trace that is on a host at some time.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    /// Its position in the trace.
    pub(super) at: usize,
    vm: &'a Vm,
    listed: bool,
    /// The cluster file puts it here, whatever the trace says.
    placed: bool,
    first_sample: usize,
}

/// One host, and who may be on it.
pub struct Tenancy<'a> {
    pub host: &'a HostSpec,
    pub(super) members: Vec<Member<'a>>,
    /// VMs that the cluster file puts here, and of which the trace has no sample at all.
    pub(super) unmeasured: Vec<&'a str>,
}

impl Tenancy<'_> {
    /// The position in the trace of each VM that is on the host at some time.
    pub fn vms(&self) -> impl ExactSizeIterator<Item = usize> {
        self.members.iter().map(|member| member.at)
    }
}

impl Member<'_> {
    /// Whether the trace allows that the VM really ran on `host` then, so that its Ready belongs there.
    pub(super) fn ran_on(&self, host: &str, index: usize) -> bool {
        self.vm.host.at(index).map_or(self.placed, |name| name == host)
    }

    /// A VM counts from its first sample. After a long silence it has gone, unless the cluster file lists it.
    pub(super) fn is_present(&self, host: &str, index: usize, stale_steps: usize) -> bool {
        let heard_lately =
            || (index.saturating_sub(stale_steps - 1)..=index).rev().any(|at| self.vm.sample(at).is_some());
        index >= self.first_sample && (self.placed || self.ran_on(host, index)) && (self.listed || heard_lately())
    }
}

/// Each host's tenancy, and the VMs of the trace that are on none of the hosts.
/// A VM's host comes from the cluster file, so that an edited file asks "what if"; else from the trace.
pub fn tenancies<'a>(trace: &'a Trace, cluster: &'a Cluster) -> (Vec<Tenancy<'a>>, Vec<&'a str>) {
    let mut tenancies: Vec<_> =
        cluster.hosts.iter().map(|host| Tenancy { host, members: Vec::new(), unmeasured: Vec::new() }).collect();
    let host_at = |name: &str| cluster.hosts.iter().position(|host| host.name == name);
    let mut specs = vec![None; trace.vms().len()];
    for spec in &cluster.vms {
        match trace.position_of(spec).filter(|&at| trace.vms()[at].lifetime().is_some()) {
            Some(at) => specs[at] = Some(spec),
            None => {
                if let Some(host) = spec.host.as_deref().and_then(host_at) {
                    tenancies[host].unmeasured.push(&spec.name);
                }
            }
        }
    }

    let mut homeless = Vec::new();
    for (at, (vm, spec)) in trace.vms().iter().zip(specs).enumerate() {
        let Some(lifetime) = vm.lifetime() else { continue };
        let placed = spec.and_then(|spec| host_at(spec.host.as_deref()?));
        let mut hosts: Vec<_> = match placed {
            Some(host) => vec![host],
            None => vm.host.changes().iter().filter_map(|(_, name)| host_at(name)).collect(),
        };
        hosts.sort_unstable();
        hosts.dedup();
        if hosts.is_empty() {
            homeless.push(vm.name.as_str());
        }
        let member = Member { at, vm, listed: spec.is_some(), placed: placed.is_some(), first_sample: lifetime.start };
        hosts.into_iter().for_each(|host| tenancies[host].members.push(member));
    }
    (tenancies, homeless)
}
