//! A first cluster file for a trace: its VMs as they are at its end, on the hosts that it names or on enough made-up
//! ones. Whatever had to be guessed is said at the top of the file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use jiff::tz::TimeZone;

use super::{Cluster, HostSpec, VmSpec};
use crate::{Trace, Vm, limits};

const GUESSED_CORES: f64 = 32.0;
/// Made-up hosts are this full at the fleet's peak, as in a cluster that nobody has packed yet.
const PEAK_LOAD: f64 = 0.5;
const MEMORY_LOAD: f64 = 0.75;
/// A VM that has been silent for this long at the end of the trace is taken to be gone.
const GONE_SECONDS: usize = 86_400;

/// The size of hosts that no source gave one for.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostSize {
    /// The cores that VMs may use.
    pub cores: Option<f64>,
    /// Installed memory.
    pub memory_gib: Option<f64>,
}

/// The text of a cluster file for `trace`. `known` are the hosts whose size a source gave.
pub fn starter(trace: &Trace, known: &[HostSpec], size: HostSize, timezone: TimeZone) -> io::Result<String> {
    let grid = trace.grid();
    let recent = grid.len().saturating_sub(GONE_SECONDS.div_ceil(grid.step_seconds() as usize));
    let (present, gone): (Vec<&Vm>, Vec<&Vm>) =
        trace.vms().iter().partition(|vm| vm.usage[recent..].iter().any(|cores| !cores.is_nan()));
    let vms: Vec<VmSpec> = present.iter().map(|vm| vm_spec(vm)).collect();

    let mut remarks =
        vec!["Check each host's `cores`: it is what VMs may use, without what the host keeps.".to_owned()];
    let largest = vms.iter().map(|vm| f64::from(vm.vcpus)).fold(GUESSED_CORES, f64::max);
    let sized = |name| HostSpec { memory_gib: size.memory_gib, ..HostSpec::new(name, size.cores.unwrap_or(largest)) };
    let mut hosts: BTreeMap<String, HostSpec> = known.iter().map(|host| (host.name.clone(), host.clone())).collect();
    let mut missing: BTreeSet<String> = vms.iter().filter_map(|vm| vm.host.clone()).collect();
    missing.retain(|name| !hosts.contains_key(name));
    if hosts.is_empty() && missing.is_empty() {
        let count = hosts_needed(trace, &vms, &sized(String::new()));
        missing.extend((1..=count).map(|number| format!("host{number:0width$}", width = count.to_string().len())));
        remarks.push("The history names no hosts, so these are made up.".into());
    }
    if !missing.is_empty() && size.cores.is_none() {
        remarks.push(format!("The {largest} cores of a host are a guess."));
    }
    hosts.extend(missing.into_iter().map(|name| (name.clone(), sized(name))));
    if hosts.values().any(|host| host.memory_gib.is_none()) {
        remarks
            .push("Give hosts their `memory_gib`. Without it memory is no limit, and savings are overstated.".into());
    }
    let guessed = present.iter().filter(|vm| vm.vcpus.is_none()).count();
    if guessed > 0 {
        remarks.push(format!("VMs whose `vcpus` are a guess from their highest usage: {guessed}."));
    }
    if !gone.is_empty() {
        remarks.push(format!("VMs left out for having no sample in the history's last day: {}.", gone.len()));
    }
    let cluster = Cluster { timezone: Some(timezone), hosts: hosts.into_values().collect(), vms, ..Cluster::default() };
    cluster.check().map_err(io::Error::other)?;
    let comment: String = remarks.iter().map(|remark| format!("# {remark}\n")).collect();
    Ok(format!("{comment}\n{}", cluster.to_toml()?))
}

fn vm_spec(vm: &Vm) -> VmSpec {
    // A pinned VM runs a few percent above its vCPUs.
    let by_peak = || (vm.usage.iter().copied().fold(0.0, f32::max) / 1.1).ceil() as u32;
    VmSpec {
        id: (vm.id != vm.name).then(|| vm.id.clone()),
        memory_gib: vm.memory_gib,
        host: vm.host.last().cloned(),
        ..VmSpec::new(&vm.name, vm.vcpus.unwrap_or_else(|| by_peak().clamp(1, limits::VCPUS)))
    }
}

/// Enough hosts for the peak of usage and for the memory, and a spare.
fn hosts_needed(trace: &Trace, vms: &[VmSpec], host: &HostSpec) -> usize {
    let mut total = vec![0.0; trace.grid().len()];
    for vm in trace.vms() {
        total.iter_mut().zip(&vm.usage).for_each(|(total, cores)| *total += f64::from(cores.max(0.0)));
    }
    let for_cpu = total.into_iter().fold(0.0, f64::max) / (host.cores * PEAK_LOAD);
    let memory: f64 = vms.iter().filter_map(|vm| vm.memory_gib).sum();
    let for_memory = host.memory_gib.map_or(0.0, |each| memory / (each * MEMORY_LOAD));
    (for_cpu.max(for_memory).ceil() as usize).min(vms.len()).max(1) + 1
}

impl From<&Vm> for VmSpec {
    /// The VM as it is at the end of its history.
    fn from(vm: &Vm) -> Self {
        vm_spec(vm)
    }
}
