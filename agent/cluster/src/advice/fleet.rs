//! Puts the live inventory, the stored state and the cluster file together as the planner's [`Fleet`].

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_plan::{Fleet, Host, Location, Power};

use crate::inventory::{Guest, Hardware, Inventory, Votes};
use crate::plan::HostState;
use crate::site::Site;
use crate::state::State;

/// The least share of its memory that a host keeps for itself and for QEMU, unless its own keys say otherwise.
const OWN_MEMORY: f64 = 1.0 / 16.0;

/// The cluster as the planner sees it. Its first hosts are the cluster file's, in the same order.
pub(super) struct Live {
    /// The cluster file, with the VMs that really run.
    pub(super) cluster: Cluster,
    pub(super) fleet: Fleet,
}

impl Live {
    /// `unmeasured` are the hosts whose agent has stopped reporting.
    pub(super) fn new(
        site: &Site,
        inventory: &Inventory,
        state: &State,
        unmeasured: &BTreeMap<String, String>,
    ) -> Self {
        let hardware = |name: &str| inventory.up(name).or(state.sleepers.get(name).map(|sleeper| &sleeper.hardware));
        let mut cluster = site.cluster.clone();
        for host in &mut cluster.hosts {
            host.maintenance = site.in_maintenance(&host.name, state);
            if let (None, Some(hardware)) = (host.memory_gib, hardware(&host.name)) {
                host.memory_gib = Some(hardware.memory_gib);
                let reserve = cluster.rules.memory_reserve_gib.max(hardware.memory_gib * OWN_MEMORY);
                host.memory_reserve_gib.get_or_insert(reserve);
            }
        }
        let mut sightings = BTreeMap::<&str, Vec<&Guest>>::new();
        inventory.guests.iter().for_each(|guest| sightings.entry(&guest.id).or_default().push(guest));
        let pinned = site.cluster.vms.iter().filter(|vm| vm.pinned).map(VmSpec::id).collect();
        cluster.vms = sightings.values().map(|seen| spec(seen[0], &pinned)).collect();

        let mut live = Self { fleet: Fleet::new(&cluster, site.clock.now()), cluster };
        for host in &mut live.fleet.hosts {
            host.power = match site.host_state(&host.name, inventory, state) {
                HostState::On if !unmeasured.contains_key(&host.name) => Power::On,
                HostState::On | HostState::Unknown => Power::Unknown,
                HostState::Asleep => Power::Asleep,
                HostState::Booting => Power::Booting,
            };
            host.widest_vm = hardware(&host.name).map_or(host.widest_vm, |Hardware { cpus, .. }| *cpus);
            let blind = || unmeasured.keys().next().map(|other| format!("the load on {other} is unknown"));
            // The planner wakes a sleeping host that must stay on, and these reasons only forbid a shutdown.
            if host.power == Power::On && host.stays_on.is_none() {
                host.stays_on = site.must_stay_on(&host.name, inventory, state).or_else(blind);
            }
        }
        let mut adrift = Vec::new();
        for (vm, seen) in sightings.values().enumerate() {
            adrift.extend(live.place(vm, seen, state).then_some(seen[0]));
        }
        adrift.iter().for_each(|guest| live.reserve_everywhere(guest, inventory));
        inventory.votes.iter().for_each(|votes| live.count(votes));
        live
    }

    pub(super) fn host(&self, name: &str) -> Option<usize> {
        self.cluster.hosts.iter().position(|host| host.name == name)
    }

    /// Fills in what holds a VM and where it is. Returns whether it is migrating to a host that we cannot name.
    fn place(&mut self, index: usize, seen: &[&Guest], state: &State) -> bool {
        let guest = seen[0];
        let ours = state.handovers.get(&guest.id).filter(|_| guest.migrating).map(|handover| &handover.route);
        let ends = ours.map(|route| (&route.from, &route.to)).or(seen.get(1).map(|other| (&guest.host, &other.host)));
        let moving = ends.and_then(|(from, to)| Some(Location::Moving { from: self.host(from)?, to: self.host(to)? }));
        let location = moving.or(self.host(&guest.host).map(Location::On)).unwrap_or(Location::Absent);
        let barred = guest.barred.iter().filter_map(|(host, why)| Some((self.host(host)?, why.clone()))).collect();
        let vm = &mut self.fleet.vms[index];
        (vm.location, vm.barred, vm.moved) = (location, barred, state.moved.get(&guest.id).copied());
        vm.stuck = vm.stuck.take().or_else(|| guest.stuck.clone());
        guest.migrating && moving.is_none()
    }

    /// Proxmox does not say where someone else is moving a VM, so its memory is kept free on every host that has it.
    fn reserve_everywhere(&mut self, guest: &Guest, inventory: &Inventory) {
        for host in self.fleet.hosts.iter_mut().filter(|host| host.name != guest.host) {
            let allocated: f64 = inventory.on(&host.name).map(|guest| guest.memory_gib).sum();
            host.memory_gib = host.memory_gib.map(|memory| (memory - guest.memory_gib).max(allocated.min(memory)));
        }
    }

    /// A cluster that votes must keep its quorum, whatever the cluster file says.
    fn count(&mut self, votes: &Votes) {
        self.fleet.rules.quorum = true;
        self.fleet.hosts.iter_mut().for_each(|host| host.votes = 0);
        for (name, &weight) in &votes.members {
            match self.host(name) {
                Some(host) => self.fleet.hosts[host].votes = weight,
                None if votes.present.contains(name) => self.fleet.rules.outside_votes += weight,
                None => {
                    let absent = Host::new(&HostSpec::new(name, 1.0), &self.cluster.rules);
                    self.fleet.hosts.push(Host { power: Power::Unknown, votes: weight, ..absent });
                }
            }
        }
    }
}

fn spec(guest: &Guest, pinned: &BTreeSet<&str>) -> VmSpec {
    VmSpec {
        id: Some(guest.id.clone()),
        memory_gib: Some(guest.memory_gib),
        host: Some(guest.host.clone()),
        pinned: pinned.contains(&*guest.id) || pinned.contains(&*guest.name),
        ..VmSpec::new(&guest.name, guest.vcpus)
    }
}
