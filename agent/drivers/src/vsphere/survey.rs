//! The survey: the hosts and their VMs and, on a close look, what keeps each VM off each host.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::cluster::HostSpec;
use plimsoll_site::{Bar, DriverError, Duty, Examine, Facility, Guest, Host, Obstacle, Omission, Survey, gib};

use super::inventory::{Esxi, Vm, connected, named, unlisted};
use super::rules::Rules;
use super::session::Call;
use super::xml::Ref;

/// A host of the cluster file that vCenter knows.
type Member<'a> = (&'a HostSpec, &'a Esxi);

pub(super) fn take(call: &Call, specs: &[HostSpec], examine: Examine) -> Result<Survey, DriverError> {
    let all = call.hosts()?;
    let mut survey = Survey::default();
    let members = Vec::from_iter(specs.iter().filter_map(|spec| Some((spec, named(&all, &spec.name).ok()?))));
    let names = Vec::from_iter(specs.iter().map(|spec| &*spec.name));
    survey.omissions.extend(unlisted(&all, &names).into_iter().map(|host| Omission::UnlistedHost(host.0.name())));
    for name in names {
        let state = connected(&all, name)
            .map_or_else(|why| Host::Silent(DriverError::unconfirmed(why)), |host| Host::Up(host.hardware()));
        survey.hosts.insert(name.into(), state);
    }
    let mut clusters = BTreeMap::new();
    for (HostSpec { name, .. }, host) in &members {
        if let Entry::Vacant(entry) = clusters.entry(host.parent()) {
            entry.insert(Rules::read(call, &host.parent())?);
        }
        survey.maintenance.extend(host.is_in_maintenance().then(|| name.clone()));
        let used = host.figure("overallMemoryUsage").filter(|_| host.silence().is_none());
        survey.memory_used_gib.extend(used.map(|mib| (name.clone(), mib / 1024.0)));
        survey.duties.extend(clusters[&host.parent()].has_vsan().then(|| (name.clone(), Duty::Storage("vSAN".into()))));
    }
    survey.standstill = clusters.values().find_map(Rules::standstill);

    let vms = call.vms(members.iter().map(|(_, host)| *host), examine.is_close())?;
    let migrating = call.migrating()?;
    let labels =
        if examine.is_close() { call.find(&[("Datastore", &["name"]), ("Network", &["name"])])? } else { Vec::new() };
    let labels = BTreeMap::from_iter(labels.iter().map(|object| (object.reference.clone(), object.name())));
    for vm in &vms {
        let home = members.iter().find(|(_, host)| host.0.reference == vm.host());
        let (Some(id), Some(&home)) = (vm.id(), home) else {
            if vm.may_run() && vm.id().is_none() {
                note_hidden(&mut survey, vm, home.copied());
            }
            continue;
        };
        let mut guest = Guest { migrating: migrating.contains(&vm.0.reference), ..guest(vm, id, home) };
        if examine.vm(&guest.id) {
            let rules = &clusters[&home.1.parent()];
            obstacle(vm).or_else(|| rules.obstacle(vm)).into_iter().for_each(|obstacle| guest.hold(obstacle));
            members
                .iter()
                .filter(|other| other.0.name != home.0.name)
                .for_each(|&target| judge(&mut guest, vm, [home, target], rules, &labels));
        }
        if vm.may_run() { &mut survey.guests } else { &mut survey.stopped }.push(guest);
    }
    let ids = BTreeMap::from_iter(vms.iter().filter_map(|vm| Some((vm.0.reference.clone(), vm.id()?))));
    for rules in clusters.values() {
        survey.together.extend(rules.groups("ClusterAffinityRuleSpec", &ids));
        survey.apart.extend(rules.groups("ClusterAntiAffinityRuleSpec", &ids));
    }
    Ok(survey)
}

/// A VM that cannot be read still takes its room, and keeps its host.
fn note_hidden(survey: &mut Survey, vm: &Vm, home: Option<Member>) {
    let id = vm.0.reference.id.clone();
    let remedy = "give the account Read-only on it, or see to its files in vCenter".into();
    survey.omissions.push(Omission::HiddenGuest { guest: id.clone(), remedy });
    let Some(home) = home else { return };
    survey.duties.insert(home.0.name.clone(), Duty::HiddenGuest(id.clone()));
    survey.guests.push(Guest { name: id.clone(), stuck: Some(Obstacle::Hidden), ..guest(vm, id, home) });
}

fn guest(vm: &Vm, id: String, (spec, host): Member) -> Guest {
    let storage = vm.0.get("summary.storage");
    let is_seen = host.silence().is_none() && vm.may_run();
    let [committed, uncommitted] = ["committed", "uncommitted"].map(|part| storage.at(part).value::<f64>());
    let mut guest = Guest {
        id,
        name: vm.0.name(),
        is_template: vm.setting("template").is_true(),
        host: spec.name.clone(),
        vcpus: vm.vcpus(),
        memory_gib: vm.memory_gib(),
        uptime_seconds: vm.figure("uptimeSeconds").filter(|_| is_seen).map(|seconds| seconds as u64),
        cores: if vm.may_run() { vm.cores(host).filter(|_| is_seen) } else { Some(0.0) },
        memory_used_gib: vm.used_gib().filter(|_| is_seen),
        disk_gib: committed.map(|bytes| gib(bytes + uncommitted.unwrap_or(0.0))),
        disk_used_gib: committed.map(gib),
        ..Guest::default()
    };
    host.silence().into_iter().for_each(|_| guest.hold(Obstacle::Status("disconnected".into())));
    guest
}

/// Why vMotion would refuse a VM, whatever the target.
fn obstacle(vm: &Vm) -> Option<Obstacle> {
    let mut devices = vm.0.get("config.hardware.device").children.iter();
    let device = devices.find_map(|device| {
        let label = device.at("deviceInfo.label").title();
        let backing = &device.at("backing").kind;
        let is_of_the_host = backing.starts_with("VirtualCdromAtapi") || backing.starts_with("VirtualCdromPassthrough");
        match &*device.kind {
            "VirtualPCIPassthrough" | "VirtualSCSIPassthrough" | "VirtualSriovEthernetCard" => {
                Some(Obstacle::Device(label))
            }
            "VirtualCdrom" if is_of_the_host && device.at("connectable.connected").is_true() => {
                Some(Obstacle::LocalCd(label))
            }
            _ if device.at("sharedBus").text == "virtualSharing" => {
                Some(Obstacle::Tied("it shares a SCSI bus with VMs of this host".into()))
            }
            _ => None,
        }
    });
    let pinned = vm.0.get("config.cpuAffinity").at("affinitySet").exists().then_some(Obstacle::PinnedCpus);
    device.or(pinned).or(vm.setting("ftInfo").exists().then(|| Obstacle::Tied("it is under Fault Tolerance".into())))
}

/// Enters whether a VM could move to a target, and be restarted there.
fn judge(
    guest: &mut Guest,
    vm: &Vm,
    [(home_spec, home), (spec, target)]: [Member; 2],
    rules: &Rules,
    labels: &BTreeMap<Ref, String>,
) {
    let name = &spec.name;
    let (rule, is_mandatory) = rules.forbids(vm, target).unzip();
    // The planner keeps the file's clusters apart by itself. If it is asked to try them as one, only rules still hold.
    if home_spec.cluster != spec.cluster {
        guest.cannot_restart.extend((is_mandatory == Some(true)).then(|| name.clone()));
        rule.into_iter().for_each(|rule| guest.bar(name, Bar::Rule(rule)));
        return;
    }
    let lacking =
        [("datastore", Facility::Storage), ("network", Facility::Network)].into_iter().find_map(|(path, facility)| {
            let offered = BTreeSet::from_iter(target.0.references(path));
            let missing = vm.0.references(path).find(|needed| !offered.contains(needed))?;
            Some(Bar::Lacks { facility, name: labels.get(&missing).unwrap_or(&missing.id).clone() })
        });
    let foreign =
        (home.parent() != target.parent()).then(|| Bar::Objection(format!("{name} is in another cluster of vCenter")));
    if foreign.is_some() || lacking.is_some() || is_mandatory == Some(true) {
        guest.cannot_restart.insert(name.clone());
    }
    let off = [(home_spec, home), (spec, target)]
        .into_iter()
        .find(|(_, host)| !host.0.get("summary.config.vmotionEnabled").is_true());
    let off = off.map(|(spec, _)| Bar::Objection(format!("vMotion is not enabled on {}", spec.name)));
    let generation = |host: &Esxi| {
        let modes = ["summary.currentEVCModeKey", "summary.maxEVCModeKey"].map(|path| host.0.get(path).text.clone());
        modes.into_iter().find(|mode| !mode.is_empty()).unwrap_or(host.hardware().cpu_model)
    };
    let cpu =
        (vm.may_run() && generation(home) != generation(target)).then(|| Bar::OtherCpu(target.hardware().cpu_model));
    foreign.or(lacking).or(rule.map(Bar::Rule)).or(off).or(cpu).into_iter().for_each(|bar| guest.bar(name, bar));
}
