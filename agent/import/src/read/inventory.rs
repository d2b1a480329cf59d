//! What sources say of hosts and VMs as they are now, beside any history: sizes, speeds, and who runs where.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Part, identity};
use plimsoll_data::cluster::{Group, HostSpec, VmSpec};
use plimsoll_data::{Cluster, Directory, Trace, TraceError};

/// The hosts and VMs that sources list.
#[derive(Debug, Default)]
pub struct Inventory {
    pub(super) hosts: BTreeMap<String, HostSpec>,
    pub(super) vms: Vec<VmSpec>,
    /// The ids of templates and of VMs that do not run.
    pub(super) stopped: HashSet<String>,
    /// Each host's cluster, also of hosts whose size is not known.
    pub(super) clusters: BTreeMap<String, String>,
    pub(super) affinity: Vec<Group>,
    pub(super) anti_affinity: Vec<Group>,
    /// The VMs whose name is not unique, by that name and by the id that their vCenter gave them.
    pub(super) namesakes: HashMap<(String, String), Vec<Namesake>>,
}

#[derive(Debug)]
pub(super) struct Namesake {
    /// Empty if it is not known.
    pub(super) vcenter: String,
    /// What it is listed under.
    pub(super) id: String,
}

impl Inventory {
    /// Whether nothing is listed.
    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.vms.is_empty()
    }

    pub(super) fn add_vm(&mut self, vm: VmSpec, is_running: bool) {
        if is_running {
            self.stopped.remove(vm.id());
        } else {
            self.stopped.insert(vm.id().to_owned());
        }
        self.vms.push(vm);
    }

    /// The cluster of each host that is in one.
    pub fn clusters(&self) -> &BTreeMap<String, String> {
        &self.clusters
    }

    /// The number of rules about VMs.
    pub fn rules(&self) -> usize {
        self.affinity.len() + self.anti_affinity.len()
    }

    /// Keeps one entry of a VM that several sources list: the last.
    pub(super) fn forget_repeats(&mut self) {
        let mut seen = HashSet::new();
        self.vms.reverse();
        self.vms.retain(|vm| seen.insert(vm.id().to_owned()));
        self.vms.reverse();
    }

    /// The numbers of hosts and of running VMs.
    pub fn counts(&self) -> [usize; 2] {
        [self.hosts.len(), self.vms.iter().filter(|vm| !self.stopped.contains(vm.id())).count()]
    }

    /// Adds the hosts, the running VMs and the rules that `cluster` does not list yet.
    pub fn add_to(&self, cluster: &mut Cluster) {
        let hosts: Vec<_> = self.hosts.values().filter(|host| cluster.host(&host.name).is_none()).cloned().collect();
        cluster.hosts.extend(hosts);
        let running: Vec<_> = self.vms.iter().filter(|vm| !self.stopped.contains(vm.id())).collect();
        let paired = Directory::new(cluster.vms.iter().map(VmSpec::key)).pair(running.iter().map(|vm| vm.key()));
        cluster.vms.extend(running.into_iter().zip(paired).filter(|(_, at)| at.is_none()).map(|(vm, _)| vm.clone()));
        for (known, listed) in
            [(&mut cluster.affinity, &self.affinity), (&mut cluster.anti_affinity, &self.anti_affinity)]
        {
            for rule in listed {
                if !known.iter().any(|known| known.vms == rule.vms) {
                    known.push(rule.clone());
                }
            }
        }
    }

    /// Gives the part of each VM that shares its name the id that it is listed under.
    pub(super) fn identify(&self, parts: &mut [Part]) {
        for part in parts {
            let Some(namesakes) = self.namesakes.get(&(part.name.clone(), part.key().to_owned())) else { continue };
            let meant = match &namesakes[..] {
                [only] if only.vcenter.is_empty() || part.vcenter.is_none() => Some(only),
                all => all.iter().find(|namesake| Some(&*namesake.vcenter) == part.vcenter.as_deref()),
            };
            if let Some(namesake) = meant {
                part.id = Some(namesake.id.clone());
            }
        }
    }

    /// Gives each part the name and size of its listed VM, and the speed of that VM's host.
    pub(super) fn describe(&self, parts: &mut [Part]) {
        let core_mhz = |host: &str| self.hosts.get(host)?.speed;
        let (slowest, fastest) = self
            .hosts
            .values()
            .filter_map(|host| host.speed)
            .fold((f64::MAX, 0.0), |(low, high), mhz| (mhz.min(low), mhz.max(high)));
        // Hosts of one model report speeds a few MHz apart.
        let common = (fastest > 0.0 && fastest < 1.01 * slowest).then_some(slowest);
        for (spec, part) in identity::describe(parts, &self.vms).into_iter().zip(parts) {
            part.core_mhz = spec.and_then(|spec| core_mhz(spec.host.as_ref()?)).or(common);
            for setting in &mut part.settings {
                setting.core_mhz = setting.core_mhz.or_else(|| core_mhz(setting.host.as_deref()?));
            }
        }
    }

    /// Puts each listed VM on its host at its last sample. Where it is now says nothing of where it was.
    pub(super) fn place(&self, trace: Trace) -> Result<Trace, TraceError> {
        let paired = trace.directory().pair(self.vms.iter().map(VmSpec::key)).into_iter().zip(&self.vms);
        let placed = paired.filter_map(|(at, spec)| Some((at?, spec.host.clone()?)));
        let placed: Vec<_> = placed.collect();
        if placed.is_empty() {
            return Ok(trace);
        }
        let (grid, mut vms) = (trace.grid(), trace.into_vms());
        for (at, host) in placed {
            if let Some(life) = vms[at].lifetime() {
                vms[at].host.set(life.end - 1, host);
            }
        }
        Trace::new(grid, vms)
    }
}
