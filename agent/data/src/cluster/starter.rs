//! A first cluster file for a trace: its VMs as they are at its end, on the hosts that are known or that it names, or
//! else on enough made-up ones. Whatever had to be guessed is said at the top of the file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use super::{Cluster, HostSpec, VmSpec};
use crate::evidence::{Standing, standings};
use crate::{Trace, Vm, limits, printable, some_of};

/// The least share of its memory that a host keeps for itself and for QEMU, unless its own keys say otherwise.
pub const OWN_MEMORY_SHARE: f64 = 1.0 / 16.0;

const GUESSED_CORES: f64 = 32.0;
/// Made-up hosts are this full at the fleet's peak, as in a cluster that nobody has packed yet.
const PEAK_LOAD: f64 = 0.5;
const MEMORY_LOAD: f64 = 0.75;

/// The size of hosts that no source gave one for.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostSize {
    /// The cores that VMs may use.
    pub cores: Option<f64>,
    /// Installed memory.
    pub memory_gib: Option<f64>,
}

/// A guess at the memory that a host needs for itself, its caches and its guests' emulators: a sixteenth, or 2 GiB.
pub fn usual_reserve_gib(installed_gib: f64) -> f64 {
    (installed_gib * OWN_MEMORY_SHARE).ceil().max(2.0).min(installed_gib / 4.0)
}

/// The text of a cluster file that holds all of `known`, and the VMs and hosts that `trace` adds to it.
/// `clusters` has the cluster of each host for which a source names one.
pub fn starter(
    trace: Option<&Trace>,
    known: Cluster,
    clusters: &BTreeMap<String, String>,
    size: HostSize,
) -> io::Result<String> {
    let mut cluster = known;
    let mut remarks =
        vec!["Check each host's `cores`: it is what VMs may use, without what the host keeps.".to_owned()];
    if cluster.hosts.iter().any(|host| host.threads_per_core.is_some()) {
        remarks.push(
            "Check `threads_per_core` too. Where a source counts only threads, two are taken to make a core.".into(),
        );
    }
    if let Some(trace) = trace {
        add_vms(&mut cluster, trace, &mut remarks);
    }
    for host in &mut cluster.hosts {
        host.cluster = host.cluster.take().or_else(|| clusters.get(&host.name).cloned());
    }
    add_hosts(&mut cluster, trace, clusters, size, &mut remarks);
    separate_strays(&mut cluster, &mut remarks);
    if cluster.hosts.iter().any(|host| host.memory_gib.is_none()) {
        remarks
            .push("Give hosts their `memory_gib`. Without it memory is no limit, and savings are overstated.".into());
    }
    if reserve_memory(&mut cluster) {
        remarks.push("Each `memory_reserve_gib` is a guess at what the host keeps. Raise it for ZFS or Ceph.".into());
    }
    if pin_containers(&mut cluster) {
        remarks.push("Containers are pinned, since they cannot move while they run.".into());
    }
    cluster.check().map_err(io::Error::other)?;
    let comment: String = remarks.iter().map(|remark| format!("# {remark}\n")).collect();
    Ok(format!("{comment}\n{}", cluster.to_toml()?))
}

/// A VM that is listed already keeps its entry, and takes from the trace only what that leaves open.
fn add_vms(cluster: &mut Cluster, trace: &Trace, remarks: &mut Vec<String>) {
    let standings = standings(trace);
    let paired = trace.directory().pair(cluster.vms.iter().map(VmSpec::key)).into_iter().zip(0..);
    let listed: HashMap<usize, usize> = paired.filter_map(|(position, at)| Some((position?, at))).collect();
    let (mut guessed, mut gone) = (0, 0);
    let unmeasured = cluster.vms.len() - listed.len();
    for (position, vm) in trace.vms().iter().enumerate() {
        if let Some(&at) = listed.get(&position) {
            let spec = &mut cluster.vms[at];
            spec.host = spec.host.take().or_else(|| vm.host.last().cloned());
            spec.memory_gib = spec.memory_gib.or(vm.memory_gib);
        } else if matches!(standings[position], Standing::Gone | Standing::Unmeasured) {
            gone += 1;
        } else {
            guessed += usize::from(vm.vcpus.is_none());
            cluster.vms.push(vm_spec(vm));
        }
    }
    for (count, what) in [
        (guessed, "VMs whose `vcpus` are a guess from their highest usage"),
        (gone, "VMs left out for having gone silent before the history's end"),
        (unmeasured, "VMs that are listed, but have no history"),
    ] {
        remarks.extend((count > 0).then(|| format!("{what}: {count}.")));
    }
}

fn add_hosts(
    cluster: &mut Cluster,
    trace: Option<&Trace>,
    clusters: &BTreeMap<String, String>,
    size: HostSize,
    remarks: &mut Vec<String>,
) {
    let largest = cluster.vms.iter().map(|vm| f64::from(vm.vcpus)).fold(GUESSED_CORES, f64::max);
    let sized = |name: String| {
        let own = clusters.get(&name).cloned();
        let has_peers = cluster.hosts.iter().any(|host| host.cluster == own);
        let alike = || cluster.hosts.iter().filter(|host| !has_peers || host.cluster == own);
        let cores = size.cores.or_else(|| alike().map(HostSpec::capacity).reduce(f64::min)).unwrap_or(largest);
        let memory_gib = size.memory_gib.or_else(|| alike().filter_map(|host| host.memory_gib).reduce(f64::min));
        HostSpec { memory_gib, cluster: own, ..HostSpec::new(name, cores) }
    };
    let mut missing: BTreeSet<String> = cluster.vms.iter().filter_map(|vm| vm.host.clone()).collect();
    missing.retain(|name| cluster.host(name).is_none());
    if cluster.hosts.is_empty() && missing.is_empty() {
        let count = hosts_needed(trace, &cluster.vms, &sized(String::new()));
        missing.extend((1..=count).map(|number| format!("host{number:0width$}", width = count.to_string().len())));
        remarks.push("The history names no hosts, so these are made up.".into());
    }
    if let Some(names) = some_of(missing.iter().map(String::as_str)).filter(|_| size.cores.is_none()) {
        remarks.push(format!("The size of these hosts is a guess: {}.", printable(&names)));
    }
    let added: Vec<HostSpec> = missing.into_iter().map(sized).collect();
    cluster.hosts.iter_mut().for_each(|host| host.memory_gib = host.memory_gib.or(size.memory_gib));
    cluster.hosts.extend(added);
}

/// Where some hosts are in clusters, no VM may be taken to move between those and the rest.
fn separate_strays(cluster: &mut Cluster, remarks: &mut Vec<String>) {
    const OTHERS: &str = "(others)";
    if cluster.clusters().is_empty() || cluster.hosts.iter().all(|host| host.cluster.is_some()) {
        return;
    }
    cluster.hosts.iter_mut().for_each(|host| _ = host.cluster.get_or_insert_with(|| OTHERS.into()));
    remarks.push(format!("No source says which cluster the hosts in {OTHERS:?} are in."));
}

/// Gives a reserve to each host that has none, and says whether there was such a host.
fn reserve_memory(cluster: &mut Cluster) -> bool {
    let mut is_guessed = false;
    for host in &mut cluster.hosts {
        if host.memory_reserve_gib.is_none() && cluster.rules.memory_reserve_gib == 0.0 {
            host.memory_reserve_gib = host.memory_gib.map(usual_reserve_gib);
            is_guessed |= host.memory_gib.is_some();
        }
    }
    is_guessed
}

/// Says whether there was a container to pin.
fn pin_containers(cluster: &mut Cluster) -> bool {
    let mut is_any = false;
    for vm in cluster.vms.iter_mut().filter(|vm| crate::is_container(vm.id()) && vm.host.is_some()) {
        (vm.pinned, is_any) = (true, true);
    }
    is_any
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
fn hosts_needed(trace: Option<&Trace>, vms: &[VmSpec], host: &HostSpec) -> usize {
    let mut total = vec![0.0; trace.map_or(0, |trace| trace.grid().len())];
    for vm in trace.into_iter().flat_map(Trace::vms) {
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
