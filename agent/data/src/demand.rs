//! Demand: the CPU that a VM would have used on a host with room. Traces hold usage; this is the one place that turns
//! usage and Ready into demand.

use std::collections::HashMap;

use plimsoll_core::units::Cores;

use crate::{Cluster, Occupancy, Trace};

/// Below this share of a host's cores in use, waiting is scheduling noise, and the work still gets done.
const UNSATURATED: f32 = 0.8;
/// From this share on, a host is saturated: all waiting is work that it had no room for. A full one never reads 100 %.
pub const SATURATED: f32 = 0.95;

/// A VM's usage, plus its run-queue wait while the host is near saturation. All but `ready_percent` are in cores.
///
/// `host_usage` is the summed usage of the host's VMs. The wait is phased in between 80 % and 95 % of `host_cores`, so
/// that demand does not jump, and never lifts a VM above its vCPUs. Missing usage stays NaN; missing Ready adds nothing.
pub fn demand(usage: f32, ready_percent: f32, vcpus: u32, host_usage: f32, host_cores: f32) -> f32 {
    let saturation = ((host_usage / host_cores - UNSATURATED) / (SATURATED - UNSATURATED)).clamp(0.0, 1.0);
    let unmet = saturation * ready_percent / 100.0 * vcpus as f32;
    if unmet > 0.0 { usage + unmet.min((vcpus as f32 - usage).max(0.0)) } else { usage }
}

impl Trace {
    /// The same trace with demand in place of usage, for fitting, risk and planning.
    ///
    /// Samples with no Ready, or on a host that the
    /// cluster file does not list, stay as they are. Ready must never be predicted from the result, which contains it.
    pub fn into_demand(mut self, cluster: &Cluster) -> Self {
        if !self.has_ready() {
            return self;
        }
        let hosts: HashMap<&str, usize> = cluster.hosts.iter().map(|host| host.name.as_str()).zip(0..).collect();
        let occupancy = Occupancy::new(&self, Some(cluster));
        let mut demands: Vec<Vec<f32>> = self.vms.iter().map(|vm| vm.usage.clone()).collect();
        let mut host_of = vec![None; self.vms.len()];
        for index in 0..self.grid().len() {
            let mut host_usage = vec![0.0; cluster.hosts.len()];
            for (position, (vm, host)) in self.vms.iter().zip(&mut host_of).enumerate() {
                *host = occupancy.ran_on(position, index).and_then(|name| hosts.get(name).copied());
                if let (Some(host), Some(usage)) = (*host, vm.sample(index)) {
                    host_usage[host] += usage.get();
                }
            }
            for ((vm, host), demands) in self.vms.iter().zip(&host_of).zip(&mut demands) {
                if let (Some(host), Some(ready), Some(vcpus)) = (*host, &vm.ready, vm.vcpus_at(index)) {
                    let vcpus = vcpus.min(Cores::MAX.get() as u32);
                    let cores = cluster.hosts[host].capacity() as f32;
                    demands[index] = demand(vm.usage[index], ready[index], vcpus, host_usage[host], cores);
                }
            }
        }
        self.vms.iter_mut().zip(demands).for_each(|(vm, demands)| vm.usage = demands);
        self
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_core::units::Slot;

    use super::*;
    use crate::{Grid, Timeline, Vm};

    #[test]
    fn wait_counts_only_on_a_saturated_host() {
        assert_eq!(demand(1.0, 25.0, 4, 4.0, 8.0), 1.0);
        assert_eq!(demand(1.0, 25.0, 4, 8.0, 8.0), 2.0);
        assert!((demand(1.0, 25.0, 4, 7.0, 8.0) - 1.5).abs() < 1e-5);
        assert_eq!(demand(3.5, 25.0, 4, 8.0, 8.0), 4.0);
        assert_eq!(demand(4.2, 25.0, 4, 8.0, 8.0), 4.2);
        assert_eq!(demand(1.0, f32::NAN, 4, 8.0, 8.0), 1.0);
        assert!(demand(f32::NAN, 25.0, 4, 8.0, 8.0).is_nan());
    }

    #[test]
    fn a_trace_sums_each_hosts_own_vms() {
        let vm = |name, host: &str| Vm {
            vcpus: Some(2),
            ready: Some(vec![25.0; 2]),
            host: Timeline::constant(host.into()),
            ..Vm::new(name, vec![0.5, 1.0])
        };
        let grid = Grid::new(Slot(0), 300, 2).unwrap();
        let trace = Trace::new(grid, vec![vm("a", "h1"), vm("b", "h1"), vm("c", "h2")]).unwrap();
        let cluster = "host = [{ name = 'h1', cores = 2 }, { name = 'h2', cores = 2 }]".parse().unwrap();
        let demand: Vec<_> = trace.into_demand(&cluster).into_vms().into_iter().map(|vm| vm.usage).collect();
        assert_eq!(demand, [[0.5, 1.5], [0.5, 1.5], [0.5, 1.0]]);
    }
}
