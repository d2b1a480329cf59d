//! What a cluster file must satisfy beyond its types: sizes in range, names that are unique, references that resolve.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::{Cluster, HostSpec, VmSpec, cores, costs, drivers, groups, rules};
use crate::{folded, limits, suggestion};

impl Cluster {
    /// Says what is wrong with the first host, VM or rule that makes no sense.
    pub fn check(&self) -> Result<(), String> {
        if self.vms.len() > limits::VMS {
            return Err(format!("there are {} VMs, and the limit is {}", self.vms.len(), limits::VMS));
        }
        let mut hosts = HashSet::new();
        for host in &self.hosts {
            check_host(host).map_err(|problem| format!("host {:?}: {problem}", host.name))?;
            if !hosts.insert(host.name.as_str()) {
                return Err(format!("two hosts are named {:?}", host.name));
            }
        }
        let mut vms = HashSet::new();
        for vm in &self.vms {
            check_vm(vm).map_err(|problem| format!("VM {:?}: {problem}", vm.name))?;
            if !vms.insert(vm.id()) {
                return Err(format!("VM {:?} is listed twice; if these are two VMs, give each its own `id`", vm.id()));
            }
            if let Some(host) = vm.host.as_deref().filter(|host| !hosts.contains(host)) {
                let hint = suggestion(host, self.hosts.iter().map(|host| host.name.as_str()));
                return Err(format!("VM {:?} is on {host:?}, which is not a [[host]]{hint}", vm.name));
            }
        }
        check_clusters(self)?;
        groups::check(self)?;
        self.schedule.check()?;
        rules::check(self)?;
        cores::check(self)?;
        costs::check(self)?;
        drivers::check(self)
    }
}

fn check_clusters(file: &Cluster) -> Result<(), String> {
    let names = file.clusters();
    if let (Some(other), Some(host)) = (names.first(), file.hosts.iter().find(|host| host.cluster.is_none())) {
        return Err(format!(
            "host {:?} has no `cluster`, while others are in {other:?}; give every host one",
            host.name
        ));
    }
    for (at, name) in names.iter().enumerate() {
        check_name("cluster", name)?;
        if let Some(twin) = names[..at].iter().find(|other| folded(other.trim()) == folded(name.trim())) {
            return Err(format!("hosts are in the clusters {twin:?} and {name:?}; if those are one, spell it one way"));
        }
    }
    for (vm, name) in file.vms.iter().filter_map(|vm| Some((vm, vm.cluster.as_deref()?))) {
        let of_host = vm.host.as_deref().and_then(|host| file.host(host)?.cluster.as_deref());
        if !names.contains(&name) || of_host.is_some_and(|its| its != name) {
            let hint = suggestion(name, of_host.into_iter().chain(names));
            return Err(format!("VM {:?} is in the cluster {name:?}, but has no host there{hint}", vm.name));
        }
    }
    Ok(())
}

fn check_host(host: &HostSpec) -> Result<(), String> {
    check_name("name", &host.name)?;
    within("cores", host.cores, 0.01..=4096.0)?;
    within("memory_gib", host.memory_gib, 0.001..=1e6)?;
    within("memory_reserve_gib", host.memory_reserve_gib, 0.0..=host.memory_gib.unwrap_or(1e6))?;
    within("max_vms", host.max_vms.map(f64::from), 1.0..=1e6)?;
    within("boot_minutes", host.boot_minutes, 0.0..=1440.0)
}

fn check_vm(vm: &VmSpec) -> Result<(), String> {
    check_name("name", &vm.name)?;
    check_name("id", vm.id())?;
    within("vcpus", f64::from(vm.vcpus), 1.0..=f64::from(limits::VCPUS))?;
    within("disk_gib", vm.disk_gib, 0.0..=1e9)?;
    within("disk_used_gib", vm.disk_used_gib, 0.0..=1e9)?;
    within("memory_gib", vm.memory_gib, 0.0..=1e6)
}

fn check_name(key: &str, name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.len() > limits::NAME_BYTES {
        return Err(format!("`{key}` must have between 1 and {} bytes", limits::NAME_BYTES));
    }
    Ok(())
}

/// Refuses a number outside `range`, and NaN. A key that was left out passes.
pub(super) fn within(key: &str, value: impl Into<Option<f64>>, range: RangeInclusive<f64>) -> Result<(), String> {
    match value.into() {
        Some(value) if !range.contains(&value) => {
            Err(format!("`{key}` is {value}, but must be between {} and {}", range.start(), range.end()))
        }
        _ => Ok(()),
    }
}
