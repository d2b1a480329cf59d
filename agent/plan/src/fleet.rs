//! What the planner knows of a cluster at one moment: hosts, VMs, where they are, and the operator's rules.
//! Hosts and VMs are named by their position in these lists, here and in a [`Plan`](crate::Plan).

use std::collections::HashMap;

use jiff::Timestamp;
use plimsoll_data::Cluster;
use plimsoll_data::cluster::rules::{Rules, Watts};
use plimsoll_data::cluster::{Group, HostSpec, VmSpec};

use crate::rules::Ledger;
use crate::{Step, Violation};

/// What a host is taken to draw if the cluster file does not say.
pub const ASSUMED_WATTS: Watts = Watts { idle: 150.0, full: 300.0, off: 0.0 };

/// A cluster's state and rules.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// The time, against which cool-downs are measured.
    pub now: Timestamp,
    /// Every host, whatever its power.
    pub hosts: Vec<Host>,
    /// Every VM.
    pub vms: Vec<Vm>,
    /// How many hosts may fail while the rest still hold every VM.
    pub spare_hosts: u32,
    /// Quorum, the move budget, the cool-down and the Ready limit.
    pub rules: Rules,
    /// Groups of VMs that share a host.
    pub together: Vec<Vec<usize>>,
    /// Groups of VMs of which no two share a host.
    pub apart: Vec<Vec<usize>>,
}

/// Whether a host runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// Running.
    On,
    /// On its way up. A plan that needs it wakes it again, which only waits for it.
    Booting,
    /// Off, and ours to wake.
    Asleep,
    /// Silent, or off for reasons of its own: not empty, not a target, not ours to wake.
    Unknown,
}

/// One host.
#[derive(Clone, Debug)]
pub struct Host {
    /// Its name.
    pub name: String,
    /// The cores that VMs may use.
    pub cores: f64,
    /// The most vCPUs that one VM on it may have.
    pub widest_vm: u32,
    /// The memory that VMs may be allocated, after the host's reserve. `None` is no limit.
    pub memory_gib: Option<f64>,
    /// From power-on until it can take VMs.
    pub boot_minutes: f64,
    /// What it draws.
    pub watts: Watts,
    /// Whether it runs.
    pub power: Power,
    /// It is to be emptied, takes no VM, and is neither woken nor switched off.
    pub maintenance: bool,
    /// Why it is never switched off, such as "it is always on".
    pub stays_on: Option<String>,
    /// Its votes in the quorum.
    pub votes: u32,
    /// When it was last woken. It stays on for the cool-down.
    pub woken: Option<Timestamp>,
}

/// Where a VM is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Running on this host.
    On(usize),
    /// Migrating. Its memory counts on both hosts, and its load on the target.
    Moving {
        /// The host that it leaves.
        from: usize,
        /// The host that it goes to.
        to: usize,
    },
    /// In need of a host. Its first placement is no move.
    Unplaced,
    /// Stopped, gone or not yet created. It counts for nothing.
    Absent,
}

impl Location {
    /// The host that carries its load, now or once its move ends.
    pub fn host(self) -> Option<usize> {
        match self {
            Self::On(host) | Self::Moving { to: host, .. } => Some(host),
            Self::Unplaced | Self::Absent => None,
        }
    }
}

/// One VM.
#[derive(Clone, Debug)]
pub struct Vm {
    /// What its history and model are keyed on.
    pub id: String,
    /// What people call it.
    pub name: String,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// Its allocated memory, whatever it uses now.
    pub memory_gib: f64,
    /// Where it is.
    pub location: Location,
    /// Why it cannot move, such as "it is pinned" or "it has a passed-through device".
    pub stuck: Option<String>,
    /// The hosts that it cannot go to, each with the reason, such as "another CPU model".
    pub barred: Vec<(usize, String)>,
    /// When it last moved. It stays put for the cool-down.
    pub moved: Option<Timestamp>,
}

impl Host {
    /// A running host as the cluster file describes it.
    pub fn new(spec: &HostSpec, rules: &Rules) -> Self {
        let reserve = spec.memory_reserve_gib.unwrap_or(rules.memory_reserve_gib);
        Self {
            name: spec.name.clone(),
            cores: spec.cores,
            widest_vm: spec.cores.ceil() as u32,
            memory_gib: spec.memory_gib.map(|installed| (installed - reserve).max(0.0)),
            boot_minutes: spec.boot_minutes(),
            watts: spec.watts.or(rules.watts).unwrap_or(ASSUMED_WATTS),
            power: Power::On,
            maintenance: spec.maintenance,
            stays_on: spec.always_on.then(|| "it is always on".to_owned()),
            votes: spec.votes.unwrap_or(1),
            woken: None,
        }
    }
}

impl Vm {
    /// A VM as the cluster file describes it.
    pub fn new(spec: &VmSpec, location: Location) -> Self {
        Self {
            id: spec.id().to_owned(),
            name: spec.name.clone(),
            vcpus: spec.vcpus,
            memory_gib: spec.memory_gib.unwrap_or(0.0),
            location,
            stuck: spec.pinned.then(|| "it is pinned".to_owned()),
            barred: Vec::new(),
            moved: None,
        }
    }
}

impl Fleet {
    /// The cluster as its file describes it, in the file's order, with every host on. A VM with no host is unplaced.
    /// A group keeps those of its VMs that `cluster` lists; a name that several VMs share stands for them all.
    pub fn new(cluster: &Cluster, now: Timestamp) -> Self {
        let hosts: HashMap<&str, usize> = cluster.hosts.iter().map(|host| host.name.as_str()).zip(0..).collect();
        let location = |spec: &VmSpec| {
            spec.host.as_deref().and_then(|name| hosts.get(name)).map_or(Location::Unplaced, |&host| Location::On(host))
        };
        let ids: HashMap<&str, usize> = cluster.vms.iter().map(VmSpec::id).zip(0..).collect();
        let mut names = HashMap::<&str, Vec<usize>>::new();
        for (vm, spec) in cluster.vms.iter().enumerate() {
            names.entry(&spec.name).or_default().push(vm);
        }
        let members = |group: &Group| {
            let find = |key: &str| ids.get(key).map(std::slice::from_ref).or(names.get(key).map(Vec::as_slice));
            let mut members: Vec<usize> = group.vms.iter().filter_map(|key| find(key)).flatten().copied().collect();
            members.sort_unstable();
            members.dedup();
            members
        };
        Self {
            now,
            hosts: cluster.hosts.iter().map(|spec| Host::new(spec, &cluster.rules)).collect(),
            vms: cluster.vms.iter().map(|spec| Vm::new(spec, location(spec))).collect(),
            spare_hosts: cluster.spare_hosts,
            rules: cluster.rules.clone(),
            together: cluster.affinity.iter().map(members).collect(),
            apart: cluster.anti_affinity.iter().map(members).collect(),
        }
    }

    /// Whether the rules allow `step` now. This needs no forecast, so it leaves out all that depends on load. It also
    /// leaves out affinity and the move budget, which hold for a plan and not for one step of it.
    ///
    /// # Errors
    /// The first rule that the step would break.
    pub fn check(&self, step: &Step) -> Result<(), Violation> {
        Ledger::new(self).check(step)
    }

    /// Records that `step` is complete.
    pub fn apply(&mut self, step: &Step) {
        match *step {
            Step::Wake { host, .. } => (self.hosts[host].power, self.hosts[host].woken) = (Power::On, Some(self.now)),
            Step::Sleep { host } => self.hosts[host].power = Power::Asleep,
            Step::Place { vm, host } => self.vms[vm].location = Location::On(host),
            Step::Move(ref moved) => {
                (self.vms[moved.vm].location, self.vms[moved.vm].moved) = (Location::On(moved.to), Some(self.now));
            }
        }
    }

    pub(crate) fn mean_cores(&self) -> f32 {
        (self.hosts.iter().map(|host| host.cores).sum::<f64>() / self.hosts.len().max(1) as f64).max(0.001) as f32
    }

    /// Whether something that happened at `since` is still within the cool-down.
    pub(crate) fn cooling(&self, since: Option<Timestamp>) -> bool {
        since.is_some_and(|since| {
            ((self.now.as_second() - since.as_second()) as f64) < self.rules.cooldown_minutes * 60.0
        })
    }
}
