//! Where a history is capped: usage shows what a VM got, and on a full host it wanted more.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Cluster, Grid, Occupancy, Trace, Vm};

/// A host's VMs have all that it can give from this share of its cores on, since the hypervisor takes the rest.
const FULL: f32 = 0.9;
/// A capped total piles up just under its top: within this share of it.
const PLATEAU: f32 = 0.95;
/// The top is the total that only this share of the steps exceed, which may be glitches.
const GLITCH_SHARE: f64 = 0.001;
/// VMs that together used more than this share of a host's cores did not all run on it then.
const IMPOSSIBLE: f32 = 1.03;
/// A scheduler serves a VM that asks for less than this many cores in full, however busy its host is.
const MODEST_CORES: f32 = 0.25;
/// A VM whose vCPUs wait for this percentage of the time is short of CPU, whatever its host's total says.
const STARVED_READY: f32 = 10.0;
/// Less than this in a whole history is a boot or a migration.
const LASTING_SECONDS: usize = 3600;

pub(super) struct Starvation {
    /// The hosts that were full for long.
    pub(super) hosts: Vec<String>,
    /// For each VM, the steps in which it got less than it asked for.
    pub(super) steps: Vec<Vec<usize>>,
}

pub(super) fn is_lasting(steps: usize, grid: Grid) -> bool {
    steps * grid.step_seconds() as usize >= LASTING_SECONDS
}

/// What the VMs of one host used together.
struct Total {
    cores: Vec<f32>,
    /// The history does not say that they ran there; only the cluster file does.
    is_presumed: bool,
}

pub(super) fn find(usage: &Trace, cluster: &Cluster, occupancy: &Occupancy) -> Starvation {
    let grid = usage.grid();
    let mut totals: HashMap<&str, Total> = HashMap::new();
    for (position, vm) in usage.vms().iter().enumerate() {
        for (steps, host) in stays(vm, position, occupancy) {
            let empty = || Total { cores: vec![0.0; grid.len()], is_presumed: false };
            let total = totals.entry(host).or_insert_with(empty);
            for index in steps.clone().filter(|&index| !vm.usage[index].is_nan()) {
                total.cores[index] += vm.usage[index];
                total.is_presumed |= vm.host.at(steps.start).is_none();
            }
        }
    }
    let full: HashMap<&str, Vec<bool>> = cluster
        .hosts
        .iter()
        .filter_map(|host| Some((&*host.name, totals.get(&*host.name)?.full_steps(host.capacity() as f32, grid)?)))
        .collect();
    let starved = |(position, vm): (usize, &Vm)| {
        let mut is_on_full_host = vec![false; grid.len()];
        for (steps, host) in stays(vm, position, occupancy) {
            if let Some(is_full) = full.get(host) {
                is_on_full_host[steps.clone()].copy_from_slice(&is_full[steps]);
            }
        }
        let is_waiting = |index: usize| vm.ready.as_ref().is_some_and(|ready| ready[index] >= STARVED_READY);
        let is_squeezed = |index: usize| is_on_full_host[index] && vm.usage[index] >= MODEST_CORES;
        (0..grid.len()).filter(|&index| is_waiting(index) || is_squeezed(index)).collect()
    };
    let hosts = cluster.hosts.iter().map(|host| host.name.clone()).filter(|name| full.contains_key(&**name));
    Starvation { hosts: hosts.collect(), steps: usage.vms().iter().enumerate().map(starved).collect() }
}

/// Each stretch of steps that a VM spent on one host.
fn stays<'a>(vm: &Vm, position: usize, occupancy: &Occupancy<'a>) -> Vec<(Range<usize>, &'a str)> {
    let len = vm.usage.len();
    let moves = || vm.host.changes().iter().map(|&(from, _)| from.min(len));
    let stretches = [0].into_iter().chain(moves()).zip(moves().chain([len]));
    stretches.filter_map(|(from, until)| Some((from..until, occupancy.ran_on(position, from)?))).collect()
}

impl Total {
    /// Whether the host was full in each step; none if it hardly ever was.
    fn full_steps(&self, host_cores: f32, grid: Grid) -> Option<Vec<bool>> {
        let glitches = (self.cores.len() as f64 * GLITCH_SHARE) as usize;
        let top = *self.cores.clone().select_nth_unstable_by(glitches, |a, b| b.total_cmp(a)).1;
        if self.is_presumed && top > IMPOSSIBLE * host_cores {
            return None;
        }
        let level = (FULL * host_cores).max(PLATEAU * top).min(host_cores);
        let is_full: Vec<bool> = self.cores.iter().map(|&cores| cores >= level).collect();
        is_lasting(is_full.iter().filter(|is_full| **is_full).count(), grid).then_some(is_full)
    }
}
