//! Which VMs of a trace shared a host in each step, and what was measured of them.

use std::collections::BTreeSet;

use plimsoll_core::contention::{LONGEST_GAP, Reading, Ready};
use plimsoll_data::{Cluster, Occupancy, Presence, Trace, Vm};

/// What a trace holds for `vm` at `index`. A VM whose vCPUs are unknown counts as having one.
pub fn reading(vm: &Vm, index: usize) -> Reading {
    let ready = vm.ready.as_ref().and_then(|ready| ready.get(index)).filter(|ready| !ready.is_nan());
    Reading::new(vm.vcpus_at(index).unwrap_or(1), vm.sample(index), ready.copied().map(Ready::saturating))
}

/// Whether neither the trace nor the cluster file says where any VM ran, so that all are taken to share one host.
pub fn names_no_host(trace: &Trace, cluster: Option<&Cluster>) -> bool {
    Hosts::new(trace, cluster).names() == [""]
}

/// A trace's VMs by the host that they ran on.
#[derive(Debug)]
pub(crate) struct Hosts<'a> {
    trace: &'a Trace,
    occupancy: Occupancy<'a>,
    /// Sorted. Where nothing names any host, all VMs share one with an empty name.
    names: Vec<&'a str>,
    /// Per host, the position in the trace and the reading of each VM that is present.
    members: Vec<Vec<(usize, Reading)>>,
}

impl<'a> Hosts<'a> {
    pub(crate) fn new(trace: &'a Trace, cluster: Option<&'a Cluster>) -> Self {
        // The predictor gives up on a silent VM sooner than a forecast does, and would have no answer for its host.
        let occupancy = Occupancy::stale_after(trace, cluster, LONGEST_GAP as usize + 1);
        let recorded = trace.vms().iter().flat_map(|vm| vm.host.changes()).map(|(_, name)| name.as_str());
        let listed = (0..trace.vms().len()).filter_map(|vm| occupancy.host(vm, 0));
        let mut names: BTreeSet<_> = recorded.chain(listed).collect();
        names.extend(names.is_empty().then_some(""));
        Self { trace, occupancy, members: vec![Vec::new(); names.len()], names: names.into_iter().collect() }
    }

    pub(crate) fn names(&self) -> &[&'a str] {
        &self.names
    }

    /// Each host's VMs at the index that was last given to [`Self::advance`].
    pub(crate) fn members(&self) -> &[Vec<(usize, Reading)>] {
        &self.members
    }

    /// Moves on to `index`. A stale VM is a member, and leaves its host's load unknown.
    pub(crate) fn advance(&mut self, index: usize) {
        self.members.iter_mut().for_each(Vec::clear);
        for (at, vm) in self.trace.vms().iter().enumerate() {
            if self.occupancy.presence(at, index) != Presence::Absent
                && let Ok(host) = self.names.binary_search(&self.occupancy.ran_on(at, index).unwrap_or(""))
            {
                self.members[host].push((at, reading(vm, index)));
            }
        }
    }
}
