//! Makes one inventory of several vCenters' exports. Names are kept as they are unless two things share one, and then
//! each gets its vCenter after an `@`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Exports, Host, Place, Rule, RuleKind, Vm};
use crate::read::inventory::{Inventory, Namesake};
use crate::read::summary::Cases;
use crate::read::twins::{VM_PREFIX, qualified};
use crate::read::{ReadError, Summary};
use plimsoll_data::cluster::Group;
use plimsoll_data::folded;

impl Exports {
    /// Adds the hosts, VMs and rules of each vCenter's latest export.
    pub(in crate::read) fn list(self, inventory: &mut Inventory, summary: &mut Summary) -> Result<(), ReadError> {
        let mut hosts = Vec::new();
        let mut vms: Vec<Vm> = Vec::new();
        for export in self.latest(summary)? {
            // A VM keeps its UUID when it moves to another vCenter.
            let moved: HashSet<_> = export.vms.iter().map(|vm| (&vm.uuid, &vm.spec.name)).collect();
            vms.retain(|vm| vm.uuid.is_empty() || !moved.contains(&(&vm.uuid, &vm.spec.name)));
            hosts.extend(export.hosts);
            vms.extend(export.vms);
        }
        tell_hosts_apart(&mut hosts, &mut vms);
        tell_vms_apart(&mut vms, inventory);
        list_hosts(hosts, &vms, inventory, summary);
        list_rules(&mut vms, inventory, summary);

        let mut stopped = Cases::default();
        for vm in vms {
            if !vm.is_running {
                stopped.add(|| vm.spec.name.clone());
            }
            inventory.add_vm(vm.spec, vm.is_running);
        }
        summary.remark("templates and stopped VMs, which count only if they have a history", stopped);
        Ok(())
    }
}

/// The keys that come with more than one value.
fn shared<'a, T: Ord>(pairs: impl Iterator<Item = (&'a String, T)>) -> HashSet<String> {
    let mut values: HashMap<&String, BTreeSet<T>> = HashMap::new();
    for (key, value) in pairs {
        values.entry(key).or_default().insert(value);
    }
    values.into_iter().filter(|(_, values)| values.len() > 1).map(|(key, _)| key.clone()).collect()
}

fn tell_hosts_apart(hosts: &mut [Host], vms: &mut [Vm]) {
    let shared = shared(hosts.iter().map(|host| (&host.spec.name, &host.place.vcenter)));
    let listed = hosts.iter_mut().map(|host| (&mut host.spec.name, &host.place));
    let named = vms.iter_mut().filter_map(|vm| Some((vm.spec.host.as_mut()?, &vm.place)));
    for (name, place) in listed.chain(named).filter(|(name, _)| shared.contains(&**name)) {
        *name = qualified(name, &place.vcenter);
    }
}

/// Histories name a VM, so only namesakes get an id: the one that `Get-Stat` gives them.
fn tell_vms_apart(vms: &mut [Vm], inventory: &mut Inventory) {
    let names = shared(vms.iter().map(|vm| &vm.spec.name).zip(0..));
    let numbers = shared(vms.iter().map(|vm| &vm.number).zip(0..));
    let mut taken = HashSet::new();
    for vm in vms.iter_mut().filter(|vm| names.contains(&vm.spec.name)) {
        let plain = match &*vm.number {
            "" => format!("{} (row {})", vm.spec.name, vm.row),
            number => format!("{VM_PREFIX}{number}"),
        };
        let places = [&vm.place.vcenter].into_iter().chain(&vm.spec.host).filter(|place| !place.is_empty());
        let alone = Some(plain.clone()).filter(|_| vm.number.is_empty() || !numbers.contains(&vm.number));
        let numbered = (1..).map(|number: u32| qualified(&plain, &number.to_string()));
        let mut spellings = alone.into_iter().chain(places.map(|place| qualified(&plain, place))).chain(numbered);
        let id = spellings.find(|id| taken.insert(id.clone())).expect("the numbers do not end");
        let namesake = Namesake { vcenter: vm.place.vcenter.clone(), id: id.clone() };
        inventory.namesakes.entry((vm.spec.name.clone(), plain)).or_default().push(namesake);
        vm.spec.id = Some(id);
    }
}

fn list_hosts(hosts: Vec<Host>, vms: &[Vm], inventory: &mut Inventory, summary: &mut Summary) {
    let mut places: BTreeMap<String, Place> =
        hosts.iter().map(|host| (host.spec.name.clone(), host.place.clone())).collect();
    let mut unlisted = Cases::default();
    for (name, vm) in vms.iter().filter(|vm| vm.is_running).filter_map(|vm| Some((vm.spec.host.as_ref()?, vm))) {
        if !places.contains_key(name) {
            // One of the two sheets may have been saved without its columns of places.
            let alike = places.values().find(|place| place.cluster == vm.place.cluster && vm.place.is_within(place));
            places.insert(name.clone(), alike.unwrap_or(&vm.place).clone());
            unlisted.add(|| name.clone());
        }
    }
    summary.warn("hosts that run VMs and are not in the sheet vHost, so that their size is a guess", unlisted);
    inventory.clusters = cluster_names(&places);
    for Host { spec, .. } in hosts {
        inventory.hosts.insert(spec.name.clone(), spec);
    }
}

impl Place {
    /// Whether nothing that both say differs.
    fn is_within(&self, other: &Self) -> bool {
        let agree = |one: &str, other: &str| one == other || one.is_empty() || other.is_empty();
        agree(&self.vcenter, &other.vcenter) && agree(&self.datacenter, &other.datacenter)
    }
}

/// Each host's cluster. Where others have one, a host that is in none stands alone.
fn cluster_names(places: &BTreeMap<String, Place>) -> BTreeMap<String, String> {
    if places.values().all(|place| place.cluster.is_empty()) {
        return BTreeMap::new();
    }
    // A cluster file takes names that differ only in letter case for a slip.
    let spellings: Vec<String> = places.values().map(|place| folded(&place.cluster)).collect();
    let in_vcenters = shared(spellings.iter().zip(places.values().map(|place| &place.vcenter)));
    let in_datacenters = shared(spellings.iter().zip(places.values().map(|place| &place.datacenter)));
    let name = |host: &String, place: &Place| {
        let mut name = place.cluster.clone();
        if name.is_empty() {
            return host.clone();
        }
        for (shared, within) in [(&in_datacenters, &place.datacenter), (&in_vcenters, &place.vcenter)] {
            if shared.contains(&folded(&place.cluster)) && !within.is_empty() {
                name = qualified(&name, within);
            }
        }
        name
    };
    places.iter().map(|(host, place)| (host.clone(), name(host, place))).collect()
}

fn list_rules(vms: &mut [Vm], inventory: &mut Inventory, summary: &mut Summary) {
    let mut members: BTreeMap<(Place, Rule), Vec<String>> = BTreeMap::new();
    let mut pinned = Cases::default();
    for vm in vms.iter_mut().filter(|vm| vm.is_running) {
        for rule in &vm.rules {
            members.entry((vm.place.clone(), rule.clone())).or_default().push(vm.spec.id().into());
            if rule.kind == RuleKind::Other {
                vm.spec.pinned = vm.spec.host.is_some();
                pinned.add(|| format!("{} by {}", vm.spec.name, rule.name));
            }
        }
    }
    summary.warn("VMs that are pinned, since RVTools does not say which hosts their DRS rule allows", pinned);
    for ((_, rule), vms) in members.into_iter().filter(|(_, vms)| vms.len() > 1) {
        let group = Group { name: Some(rule.name), vms, ..Group::default() };
        match rule.kind {
            RuleKind::Together => inventory.affinity.push(group),
            RuleKind::Apart => inventory.anti_affinity.push(group),
            RuleKind::Other => {}
        }
    }
}
