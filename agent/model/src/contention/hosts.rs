//! Which VMs of a trace shared a host in each step, and what was measured of them.

use std::collections::BTreeSet;

use plimsoll_core::contention::{LONGEST_GAP, Reading, Ready};
use plimsoll_data::{Cluster, Trace, Vm};

/// What a trace holds for `vm` at `index`. A VM whose vCPUs are unknown counts as having one.
pub fn reading(vm: &Vm, index: usize) -> Reading {
    let ready = vm.ready.as_ref().and_then(|ready| ready.get(index)).filter(|ready| !ready.is_nan());
    Reading::new(vm.vcpus_at(index).unwrap_or(1), vm.sample(index), ready.copied().map(Ready::saturating))
}

/// Whether neither the trace nor the cluster file says where any VM ran, so that all are taken to share one host.
pub fn names_no_host(trace: &Trace, cluster: Option<&Cluster>) -> bool {
    Hosts::new(trace, cluster).names() == [""]
}

/// Walks a trace forwards. A VM's host comes from the trace, else from the cluster file.
#[derive(Debug)]
pub(crate) struct Hosts<'a> {
    trace: &'a Trace,
    /// Sorted. Where nothing names any host, all VMs share one with an empty name.
    names: Vec<&'a str>,
    vms: Vec<Tenancy<'a>>,
    /// Per host, the position in the trace and the reading of each VM that is present.
    members: Vec<Vec<(usize, Reading)>>,
}

#[derive(Clone, Debug, Default)]
struct Tenancy<'a> {
    listed: bool,
    listed_host: Option<&'a str>,
    last_sample: Option<usize>,
}

impl<'a> Hosts<'a> {
    pub(crate) fn new(trace: &'a Trace, cluster: Option<&'a Cluster>) -> Self {
        let mut vms = vec![Tenancy::default(); trace.vms().len()];
        for spec in cluster.iter().flat_map(|cluster| &cluster.vms) {
            if let Some(at) = trace.position_of(spec) {
                vms[at] = Tenancy { listed: true, listed_host: spec.host.as_deref(), last_sample: None };
            }
        }
        let recorded = trace.vms().iter().flat_map(|vm| vm.host.changes()).map(|(_, name)| name.as_str());
        let mut names: BTreeSet<_> = recorded.chain(vms.iter().filter_map(|vm| vm.listed_host)).collect();
        if names.is_empty() {
            names.insert("");
            vms.iter_mut().for_each(|vm| vm.listed_host = Some(""));
        }
        Self { trace, members: vec![Vec::new(); names.len()], names: names.into_iter().collect(), vms }
    }

    pub(crate) fn names(&self) -> &[&'a str] {
        &self.names
    }

    /// Each host's VMs at the index that was last given to [`Self::advance`].
    pub(crate) fn members(&self) -> &[Vec<(usize, Reading)>] {
        &self.members
    }

    /// Moves on to `index`; call it for each in turn. A VM is present from its first sample. After a long silence it
    /// has gone, unless the cluster file lists it: then it stays, and leaves its host's load unknown.
    pub(crate) fn advance(&mut self, index: usize) {
        self.members.iter_mut().for_each(Vec::clear);
        for (at, (vm, tenancy)) in self.trace.vms().iter().zip(&mut self.vms).enumerate() {
            let reading = reading(vm, index);
            if reading.usage().is_some() {
                tenancy.last_sample = Some(index);
            }
            let present =
                tenancy.last_sample.is_some_and(|last| tenancy.listed || index - last <= LONGEST_GAP as usize);
            let name = vm.host.at(index).map(String::as_str).or(tenancy.listed_host).filter(|_| present);
            if let Some(host) = name.and_then(|name| self.names.binary_search(&name).ok()) {
                self.members[host].push((at, reading));
            }
        }
    }
}
