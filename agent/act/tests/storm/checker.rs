//! Judges each request as it reaches the simulated cluster, by the truth of that moment.
//! It knows the rules from the test that wrote them, and uses nothing of the planner or of `apply`.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_drivers::simulated::{Call, Supply, World};
use plimsoll_site::Route;

#[derive(Clone, Default)]
pub(crate) struct Checker {
    pub(crate) switchable: Vec<String>,
    pub(crate) pinned: Vec<String>,
    /// No two of these share a host.
    pub(crate) apart: Vec<String>,
    /// The most moves at once, in all and for one host.
    pub(crate) at_once: (usize, usize),
    pub(crate) maintenance: BTreeSet<String>,
    pub(crate) paused: bool,
    /// The hosts that the pilot has made ready to shut down, and has not filled since.
    pub(crate) claimed: BTreeSet<String>,
    /// The tasks of the operator's own migrations, whose target the pilot cannot see.
    pub(crate) foreign: BTreeSet<u64>,
    /// The requests for a change that arrived, by kind.
    pub(crate) changes: BTreeMap<&'static str, u64>,
    pub(crate) violations: Vec<String>,
}

impl Checker {
    pub(crate) fn witness(&mut self, world: &World, call: Call) {
        let (kind, faults) = match call {
            Call::Start(route) => {
                self.claimed.remove(&route.to);
                ("moves", self.against_move(world, route))
            }
            Call::ShutDown(host) => ("shutdowns", self.against_shutdown(world, host)),
            Call::SwitchOn(host) => ("requests for power", self.against_power(world, host)),
            _ => return,
        };
        *self.changes.entry(kind).or_default() += 1;
        let broken = faults.into_iter().filter(|(is_broken, _)| *is_broken);
        self.violations.extend(broken.map(|(_, rule)| format!("{rule}: {call:?} at {}", world.now)));
    }

    fn against_move(&self, world: &World, Route { vm, from, to, .. }: &Route) -> Vec<(bool, &'static str)> {
        let pending = || world.migrations.iter().filter(|(_, migration)| !migration.is_over);
        let ours: Vec<&Route> =
            pending().filter(|(task, _)| !self.foreign.contains(task)).map(|(_, it)| &it.route).collect();
        let arriving = ours.iter().filter(|route| route.to == *to).map(|route| &route.vm);
        let there: Vec<&String> =
            world.guests.values().filter(|it| it.host == *to).map(|it| &it.id).chain(arriving).collect();
        let memory: f64 =
            there.iter().chain([&vm]).filter_map(|id| world.guests.get(*id)).map(|it| it.memory_gib).sum();
        let busiest = [from, to].map(|end| ours.iter().filter(|it| it.from == *end || it.to == *end).count());
        vec![
            (pending().any(|(_, it)| it.route.vm == *vm), "done twice: the VM is moving already"),
            (world.guests.get(vm).is_none_or(|guest| guest.host != *from), "done twice: the VM is not there"),
            (world.machines[to].power != Supply::On, "the target is not on"),
            (self.maintenance.contains(to), "the target is in maintenance"),
            (memory > world.machines[to].memory_gib, "the target's memory is exceeded"),
            (self.pinned.contains(vm), "a pinned VM is moved"),
            (
                self.apart.contains(vm) && there.iter().any(|other| self.apart.contains(other)),
                "anti-affinity is broken",
            ),
            (ours.len() >= self.at_once.0 || busiest.iter().any(|&n| n >= self.at_once.1), "too many moves at once"),
            (self.paused, "a move during a pause"),
        ]
    }

    fn against_shutdown(&self, world: &World, host: &str) -> Vec<(bool, &'static str)> {
        let machine = &world.machines[host];
        let rest = world.machines.iter().filter(|(name, it)| *name != host && it.power == Supply::On);
        let rooms: Vec<f64> =
            rest.clone().filter(|(name, _)| !self.maintenance.contains(*name)).map(|(_, it)| it.memory_gib).collect();
        let room = rooms.iter().sum::<f64>() - rooms.iter().copied().fold(0.0, f64::max);
        let needed: f64 =
            world.guests.values().filter(|it| !self.maintenance.contains(&it.host)).map(|it| it.memory_gib).sum();
        vec![
            (world.guests.values().any(|guest| guest.host == host), "a host with a guest goes off"),
            (world.pending().any(|migration| migration.route.to == host), "a host that awaits a guest goes off"),
            (machine.duty.is_some(), "a host with a duty goes off"),
            (machine.power != Supply::On, "done twice: the host is going off already"),
            (!self.switchable.iter().any(|name| name == host), "power is not enabled for the host"),
            (self.maintenance.contains(host), "a host in maintenance goes off"),
            (
                world.votes && 2 * rest.count().saturating_sub(1) <= world.machines.len(),
                "one failure would end the quorum",
            ),
            (needed > room, "one failure would leave too little memory"),
            (self.paused, "a shutdown during a pause"),
        ]
    }

    fn against_power(&self, world: &World, host: &str) -> Vec<(bool, &'static str)> {
        let is_off = world.machines[host].power == Supply::Off;
        vec![
            (self.maintenance.contains(host), "a host in maintenance is switched on"),
            (is_off && !self.claimed.contains(host), "a host that may be under repair is switched on"),
        ]
    }
}
