//! What the cluster file says of hosts and guests, with every name resolved to an id.

use jiff::tz::TimeZone;
use plimsoll_data::cluster::rules::{Rules, Watts};
use plimsoll_data::cluster::{Domain, Group, HostSpec, Schedule, VmSpec};
use plimsoll_data::{Cluster, Directory};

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
    /// The names in rules that stand for no guest, perhaps because of a typing error.
    pub strangers: Vec<String>,
}

/// One host.
#[derive(Clone, Debug)]
pub struct Host {
    /// Its name.
    pub name: String,
    /// The cores that guests may use.
    pub cores: f64,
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
    /// Its UUID or Proxmox id, else its name.
    pub id: String,
    /// What people call it.
    pub name: String,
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
    fn new(spec: &HostSpec, rack: HostId, rules: &Rules) -> Self {
        let reserve = spec.memory_reserve_gib.unwrap_or(rules.memory_reserve_gib);
        Self {
            name: spec.name.clone(),
            cores: spec.cores,
            memory_gib: spec.memory_gib.map(|installed| (installed - reserve).max(0.0)),
            max_guests: spec.max_vms.or(rules.max_vms_per_host),
            rack,
            boot_minutes: spec.boot_minutes(),
            watts: spec.watts.or(rules.watts).unwrap_or(ASSUMED_WATTS),
            always_on: spec.always_on,
        }
    }
}

impl Guest {
    fn new(spec: &VmSpec) -> Self {
        Self {
            id: spec.id().to_owned(),
            name: spec.name.clone(),
            vcpus: spec.vcpus,
            memory_gib: spec.memory_gib.unwrap_or(0.0),
            pinned: false,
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
    /// The rules of `cluster`, applied to the guests `vms`: the file's own, a trace's, or those that really run.
    pub fn new(cluster: &Cluster, vms: &[VmSpec]) -> Self {
        let directory = Directory::new(vms.iter().map(VmSpec::key));
        let (mut vms, mut strangers) = (vms.to_vec(), Vec::new());
        let mut guests: PerGuest<Guest> = vms.iter().map(Guest::new).collect();
        for listed in &cluster.vms {
            let governed = directory.governed(listed.id(), &listed.name);
            strangers.extend((listed.pinned && governed.is_empty()).then(|| listed.name.clone()));
            for &vm in governed {
                guests[GuestId(vm)].pinned |= listed.pinned;
                vms[vm].tags.extend_from_slice(&listed.tags);
                vms[vm].pool = vms[vm].pool.take().or_else(|| listed.pool.clone());
            }
        }
        let members =
            |group: &Group| Vec::from_iter(group.select(&vms, &directory, &cluster.vms).into_iter().map(GuestId));
        for group in cluster.groups() {
            let unknown = group.vms.iter().filter(|word| Group::meant_by(word, &directory, &cluster.vms).is_empty());
            strangers.extend(unknown.cloned());
            if members(group).is_empty() {
                strangers.extend(group.patterns.iter().chain(&group.tags).chain(&group.pools).cloned());
            }
        }
        strangers.sort_unstable();
        strangers.dedup();

        let rack =
            |spec: &HostSpec| HostId(cluster.hosts.iter().position(|first| first.rack == spec.rack).unwrap_or(0));
        let hosts: PerHost<Host> =
            cluster.hosts.iter().map(|spec| Host::new(spec, rack(spec), &cluster.rules)).collect();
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
            strangers,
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

    pub(crate) fn mean_cores(&self) -> f32 {
        (self.hosts.iter().map(|host| host.cores).sum::<f64>() / self.hosts.len().max(1) as f64).max(0.001) as f32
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
