//! The cluster file's rules and the hypervisor's, brought to bear on the guests that there are.

use plimsoll_data::cluster::{Group, GuestKind, VmSpec};
use plimsoll_data::{Cluster, Directory};
use plimsoll_site::{Bar, Obstacle};

use super::{Picture, Sources};
use crate::{Goal, GuestId, HostId};

/// The cluster file with `vms` in place of its own. They take over the pins, tags and pools that it lists, and a rule
/// that knows one by another name gains its id. Also returns the names in rules that stand for no guest.
pub(super) fn adopt(sources: Sources<'_>, mut vms: Vec<VmSpec>) -> (Cluster, Vec<String>) {
    let file = sources.cluster;
    let directory = Directory::new(vms.iter().map(VmSpec::key));
    let mut strangers = Vec::new();
    for listed in &file.vms {
        let governed = directory.governed(listed.id(), &listed.name);
        strangers.extend((listed.pinned && governed.is_empty()).then(|| listed.name.clone()));
        for &vm in governed {
            let vm = &mut vms[vm];
            vm.pinned |= listed.pinned;
            vm.tags.extend(Vec::from_iter(listed.tags.iter().filter(|tag| !vm.tags.contains(tag)).cloned()));
            vm.pool = vm.pool.take().or_else(|| listed.pool.clone());
            vm.cluster = vm.cluster.take().or_else(|| listed.cluster.clone().filter(|_| vm.host.is_none()));
        }
    }
    let mut cluster = Cluster { vms: Vec::new(), ..file.clone() };
    for group in cluster.groups_mut() {
        let unknown = group.vms.iter().filter(|word| Group::meant_by(word, &directory, &file.vms).is_empty());
        strangers.extend(unknown.cloned());
        let members = group.select(&vms, &directory, &file.vms);
        let plain = group.select(&vms, &directory, &[]);
        if members.is_empty() {
            strangers.extend(group.patterns.iter().chain(&group.tags).chain(&group.pools).cloned());
        }
        let aliased = members.into_iter().filter(|vm| plain.binary_search(vm).is_err());
        group.vms.extend(aliased.map(|vm| vms[vm].id().to_owned()));
    }
    strangers.sort_unstable();
    strangers.dedup();
    if let Some(survey) = sources.survey() {
        let exists = |id: &&String| directory.find(id).iter().any(|&vm| vms[vm].id() == *id);
        let group = |ids: &Vec<String>| Group { vms: ids.iter().filter(exists).cloned().collect(), ..Group::default() };
        cluster.affinity.extend(survey.together.iter().map(group));
        cluster.anti_affinity.extend(survey.apart.iter().map(group));
    }
    (Cluster { vms, ..cluster }, strangers)
}

/// A running container moves only by a restart, which only maintenance may cause, and only where a rule allows it.
pub(super) fn hold_containers(picture: &mut Picture) {
    let Picture { cluster, status, .. } = picture;
    let directory = Directory::new(cluster.vms.iter().map(VmSpec::key));
    let allowed: Vec<usize> =
        cluster.may_restart.iter().flat_map(|rule| rule.select(&cluster.vms, &directory, &[])).collect();
    for (id, _) in cluster.vms.iter().enumerate().filter(|(_, spec)| spec.kind == GuestKind::Container) {
        let guest = &mut status.guests[GuestId(id)];
        let Some(host) = guest.location.host().filter(|_| guest.stuck != Some(Obstacle::Hidden)) else { continue };
        let is_due = status.hosts[host].is_draining() || guest.home.is_some_and(|home| home != host);
        if !(allowed.contains(&id) && (is_due || status.goal == Goal::Confirm)) {
            guest.stuck = Some(Obstacle::Container);
        }
    }
}

/// Without the hypervisor, a rule by tag or pool may hold for any of the `existing` guests that the file does not list.
pub(super) fn doubt_labels(picture: &mut Picture, file: &Cluster, existing: usize) {
    let by_label = |group: &&Group| !(group.soft || group.tags.is_empty() && group.pools.is_empty());
    let listed = Directory::new(file.vms.iter().map(VmSpec::key));
    for (id, spec) in picture.cluster.vms[..existing].iter().enumerate() {
        if !listed.governed(spec.id(), &spec.name).is_empty() {
            continue;
        }
        let guest = &mut picture.status.guests[GuestId(id)];
        if let Some(group) = file.affinity.iter().chain(&file.anti_affinity).find(by_label) {
            guest.stuck.get_or_insert(Obstacle::MayBeRuled { rule: group.title() });
        }
        // A rule that forbids the host that the guest is on is taken to be about others.
        let may_hold = |rule: &&Group| spec.host.as_deref().is_some_and(|host| rule.admits(host));
        for rule in file.host_rules.iter().filter(by_label).filter(may_hold) {
            for (host, _) in file.hosts.iter().enumerate().filter(|(_, host)| !rule.admits(&host.name)) {
                guest.barred.push((HostId(host), Bar::MayBeRuled(rule.title())));
                guest.cannot_restart.push(HostId(host));
            }
        }
    }
}
