//! What the cluster file says of hosts and guests, with every name resolved to an id.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use plimsoll_data::cluster::rules::{Rules, Watts};
use plimsoll_data::cluster::{Domain, Group, GuestKind, HostSpec, Schedule, VmSpec};
use plimsoll_data::{Cluster, Directory};

use crate::settings::{LEAST_CORES, SPECK};
use crate::{GuestId, HostId, PerGuest, PerHost};

/// What a host is taken to draw if the cluster file does not say.
pub const ASSUMED_WATTS: Watts = Watts { idle: 150.0, full: 300.0, off: 0.0 };

/// A cluster's hosts, guests and rules: what stays the same from one plan to the next.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// The cluster file's hosts, in its order.
    pub hosts: PerHost<Host>,
    /// Every guest that may exist.
    pub guests: PerGuest<Guest>,
    /// How many hosts may fail while the rest still hold every guest.
    pub spare_hosts: u32,
    /// The limits on every plan.
    pub rules: Rules,
    /// When packing and shutdowns are allowed.
    pub schedule: Schedule,
    /// The zone of the schedule and, unless their models have another, of the guests' daily rhythm.
    pub zone: TimeZone,
    /// Groups of guests that share a host. No guest is in two.
    pub together: Vec<Vec<GuestId>>,
    /// Groups of guests that stay apart.
    pub apart: Vec<Apart>,
    /// The names of the clusters, if the hosts have any.
    pub clusters: Vec<String>,
    /// The one among several that is being planned.
    pub(crate) scope: Option<usize>,
}

/// One host.
#[derive(Clone, Debug)]
pub struct Host {
    /// Its name.
    pub name: String,
    /// Its position in [`Fleet::clusters`].
    pub cluster: usize,
    /// The cores that guests may use.
    pub cores: f64,
    /// How fast they are beside other hosts', unless `cores` and the loads have been weighed by that already.
    pub speed: Option<f64>,
    /// Its logical CPUs, by the cluster file.
    pub cpus: u32,
    /// The most vCPUs that its guests may have together.
    pub max_vcpus: Option<u32>,
    /// The memory that it offers, after its reserve. `None` is no limit.
    pub memory_gib: Option<f64>,
    /// The most guests that it holds.
    pub max_guests: Option<u32>,
    /// The first host of its rack.
    pub rack: HostId,
    /// From power-on until it can take guests.
    pub boot_minutes: f64,
    /// What it draws.
    pub watts: Watts,
    /// It is never switched off.
    pub always_on: bool,
}

/// One VM or container.
#[derive(Clone, Debug)]
pub struct Guest {
    /// The id that its hypervisor gives it, else its name.
    pub id: String,
    /// What people call it.
    pub name: String,
    /// Whether it is a VM or a container.
    pub kind: GuestKind,
    /// Its position in [`Fleet::clusters`], unless nothing says.
    pub cluster: Option<usize>,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// Its allocated memory, whatever it uses now.
    pub memory_gib: f64,
    /// It is never moved.
    pub pinned: bool,
    /// The hosts that a `[[host_rule]]` keeps it off.
    pub forbidden: Vec<HostId>,
    /// Its group in [`Fleet::together`].
    pub together: Option<usize>,
    /// Its groups in [`Fleet::apart`].
    pub apart: Vec<usize>,
}

/// Guests of which no two share a host, or a rack.
#[derive(Clone, Debug)]
pub struct Apart {
    /// The guests.
    pub members: Vec<GuestId>,
    /// What they do not share.
    pub by: Domain,
    /// It is a wish, and forbids nothing.
    pub soft: bool,
}

impl Host {
    pub(crate) fn watts_of(spec: &HostSpec, rules: &Rules) -> Watts {
        spec.watts.or(rules.watts).unwrap_or(ASSUMED_WATTS)
    }

    fn new(spec: &HostSpec, cluster: usize, rack: HostId, rules: &Rules) -> Self {
        let reserve = spec.memory_reserve_gib.unwrap_or(rules.memory_reserve_gib);
        Self {
            name: spec.name.clone(),
            cluster,
            cores: spec.capacity(),
            speed: spec.speed.filter(|_| spec.worth.is_none()),
            cpus: spec.cpus(),
            max_vcpus: rules.max_vcpus_per_core.map(|ratio| (ratio * spec.cores + SPECK) as u32),
            memory_gib: spec.memory_gib.map(|installed| (installed - reserve).max(0.0)),
            max_guests: spec.max_vms.or(rules.max_vms_per_host),
            rack,
            boot_minutes: spec.boot_minutes(),
            watts: Self::watts_of(spec, rules),
            always_on: spec.always_on,
        }
    }
}

impl Guest {
    fn new(spec: &VmSpec, cluster: Option<usize>) -> Self {
        Self {
            id: spec.id().to_owned(),
            name: spec.name.clone(),
            kind: spec.kind,
            cluster,
            vcpus: spec.vcpus,
            memory_gib: spec.memory_gib.unwrap_or(0.0),
            pinned: spec.pinned,
            forbidden: Vec::new(),
            together: None,
            apart: Vec::new(),
        }
    }

    /// Its id and its name, as a [`Directory`] takes them.
    pub fn key(&self) -> (&str, &str) {
        (&self.id, &self.name)
    }
}

impl Fleet {
    /// The rules of `cluster`, applied to its VMs.
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let directory = Directory::new(cluster.vms.iter().map(VmSpec::key));
        let names = cluster.clusters();
        let position = |name: Option<&str>| names.iter().position(|known| Some(*known) == name);
        let cluster_of = |vm: &VmSpec| {
            let of_host = || cluster.host(vm.host.as_deref()?)?.cluster.as_deref();
            if names.len() > 1 { position(of_host().or(vm.cluster.as_deref())) } else { Some(0) }
        };
        let mut guests: PerGuest<Guest> = cluster.vms.iter().map(|vm| Guest::new(vm, cluster_of(vm))).collect();
        let members =
            |group: &Group| Vec::from_iter(group.select(&cluster.vms, &directory, &[]).into_iter().map(GuestId));
        let rack =
            |spec: &HostSpec| HostId(cluster.hosts.iter().position(|first| first.rack == spec.rack).unwrap_or(0));
        let hosts: PerHost<Host> = cluster
            .hosts
            .iter()
            .map(|spec| Host::new(spec, position(spec.cluster.as_deref()).unwrap_or(0), rack(spec), &cluster.rules))
            .collect();
        for rule in &cluster.host_rules {
            let forbidden: Vec<HostId> = hosts.ids().filter(|&host| !rule.admits(&hosts[host].name)).collect();
            members(rule).into_iter().for_each(|guest| guests[guest].forbidden.extend(&forbidden));
        }
        let apart = |group: &Group| Apart { members: members(group), by: group.by, soft: group.soft };
        let apart: Vec<Apart> = cluster.anti_affinity.iter().map(apart).collect();
        for (index, group) in apart.iter().enumerate() {
            group.members.iter().for_each(|&guest| guests[guest].apart.push(index));
        }
        let together = merged(cluster.affinity.iter().map(members));
        for (index, group) in together.iter().enumerate() {
            group.iter().for_each(|&guest| guests[guest].together = Some(index));
        }
        let (rules, schedule) = (cluster.rules.clone(), cluster.schedule.clone());
        Self {
            hosts,
            guests,
            spare_hosts: cluster.spare_hosts,
            rules,
            schedule,
            zone: cluster.zone(),
            together,
            apart,
            clusters: names.iter().map(|&name| name.to_owned()).collect(),
            scope: None,
        }
    }

    /// The host with this name.
    pub fn host(&self, name: &str) -> Option<HostId> {
        self.hosts.ids().find(|&host| self.hosts[host].name == name)
    }

    /// The guest with this id. This searches the list.
    pub fn guest(&self, id: &str) -> Option<GuestId> {
        self.guests.ids().find(|&guest| self.guests[guest].id == id)
    }

    /// What fails together with a host: itself, or the first host of its rack.
    pub(crate) fn domain(&self, host: HostId, by: Domain) -> HostId {
        if by == Domain::Rack { self.hosts[host].rack } else { host }
    }

    /// How many of those some hosts make up.
    pub(crate) fn domains(&self, by: Domain, hosts: impl Iterator<Item = HostId>) -> usize {
        hosts.map(|host| self.domain(host, by)).collect::<BTreeSet<_>>().len()
    }

    /// The hosts of the cluster that is being planned.
    pub(crate) fn members(&self) -> impl Iterator<Item = HostId> + Clone {
        self.hosts.ids().filter(|&host| self.scope.is_none_or(|cluster| self.hosts[host].cluster == cluster))
    }

    /// The mean of a figure over those.
    pub(crate) fn mean(&self, of: impl Fn(&Host) -> f64) -> f64 {
        self.members().map(|host| of(&self.hosts[host])).sum::<f64>() / self.members().count().max(1) as f64
    }

    /// Whether a guest belongs, or may come to belong, to the cluster that is being planned.
    pub(crate) fn includes(&self, guest: GuestId) -> bool {
        self.scope.zip(self.guests[guest].cluster).is_none_or(|(ours, its)| ours == its)
    }

    pub(crate) fn mean_cores(&self) -> f32 {
        self.mean(|host| host.cores).max(LEAST_CORES) as f32
    }
}

/// Groups that share a guest are one group.
fn merged(groups: impl Iterator<Item = Vec<GuestId>>) -> Vec<Vec<GuestId>> {
    let mut merged: Vec<Vec<GuestId>> = Vec::new();
    for mut group in groups {
        let overlapping: Vec<_> =
            merged.extract_if(.., |old| group.iter().any(|guest| old.binary_search(guest).is_ok())).collect();
        group.extend(overlapping.into_iter().flatten());
        group.sort_unstable();
        group.dedup();
        merged.push(group);
    }
    merged
}
