//! The built-in office fleet: simulated desktops, and a cluster that holds them.

use jiff::tz::TimeZone;
use plimsoll_core::sampler::vm_key;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Grid, Trace, TraceError, Vm};
use rayon::prelude::*;

use crate::simulate::simulate_desktop;

/// A Monday. A fixed start keeps the output the same from day to day.
pub const START: &str = "2026-01-05";

const DESKTOPS_PER_HOST: usize = 10;

/// The loads of so many desktops.
pub fn trace(desktops: usize, grid: Grid, zone: &TimeZone, seed: u64) -> Result<Trace, TraceError> {
    let moments = grid.moments(zone);
    let digits = desktops.to_string().len();
    let desktop = |number: usize| {
        let name = format!("desk-{:0digits$}", number + 1);
        let usage = simulate_desktop(&moments, seed ^ vm_key(&name));
        Vm { vcpus: Some(4), memory_gib: Some(4.0), ..Vm::new(name, usage) }
    };
    Trace::new(grid, (0..desktops).into_par_iter().map(desktop).collect())
}

/// Hosts that are nearly full at midday and nearly idle at night, with the desktops dealt out in order.
pub fn cluster(trace: &Trace, zone: &TimeZone) -> Cluster {
    // One host more than the desktops start on is the spare.
    let count = trace.vms().len().div_ceil(DESKTOPS_PER_HOST) + 1;
    let host = |number| HostSpec { memory_gib: Some(192.0), ..HostSpec::new(format!("host-{number}"), 14.0) };
    let hosts: Vec<_> = (1..=count).map(host).collect();
    let spec = |(at, vm): (usize, &Vm)| VmSpec {
        memory_gib: vm.memory_gib,
        host: Some(hosts[at / DESKTOPS_PER_HOST].name.clone()),
        ..VmSpec::new(&vm.name, vm.vcpus.unwrap_or(1))
    };
    let vms = trace.vms().iter().enumerate().map(spec).collect();
    Cluster { timezone: Some(zone.clone()), hosts, vms, ..Cluster::default() }
}
