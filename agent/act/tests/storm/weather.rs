//! The faults: what befalls a call, what breaks and is mended, and what an operator does meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use plimsoll_drivers::simulated::{Call, Guest, Mishap, Supply, Weather, World};
use plimsoll_site::Route;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::checker::Checker;

const MOST_GUESTS: usize = 12;

/// A bug that is planted between the pilot and its cluster, for the checker to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    /// The last look before a shutdown sees no guest.
    BlindLastLook,
    /// The state is not saved.
    NoJournal,
    /// The pilot does not hear of the anti-affinity rule.
    NoAntiAffinity,
}

pub(crate) struct Storm {
    pub(crate) random: Xoshiro256PlusPlus,
    /// The chance that a call goes wrong. None does once it is zero.
    pub(crate) strength: f64,
    pub(crate) bug: Option<Bug>,
    pub(crate) checker: Checker,
    /// The faults so far, by kind.
    pub(crate) faults: BTreeMap<&'static str, u64>,
    dead: BTreeSet<String>,
    disk_full: bool,
    started: u64,
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<Storm>>);

impl Shared {
    pub(crate) fn new(seed: u64, strength: f64, bug: Option<Bug>, checker: Checker) -> Self {
        let (random, faults, dead) = (Xoshiro256PlusPlus::seed_from_u64(seed), BTreeMap::new(), BTreeSet::new());
        Self(Arc::new(Mutex::new(Storm { random, strength, bug, checker, faults, dead, disk_full: false, started: 0 })))
    }

    pub(crate) fn get(&self) -> MutexGuard<'_, Storm> {
        self.0.lock().unwrap()
    }
}

impl Weather for Shared {
    fn befall(&mut self, world: &mut World, call: Call) -> Option<Mishap> {
        self.get().befall(world, call)
    }

    fn witness(&mut self, world: &World, call: Call) {
        self.get().checker.witness(world, call);
    }
}

impl Storm {
    pub(crate) fn count(&mut self, kind: &'static str) {
        *self.faults.entry(kind).or_default() += 1;
    }

    pub(crate) fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool((self.strength * share).min(1.0))
    }

    pub(crate) fn any<T: Clone>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| items[self.random.random_range(0..items.len())].clone())
    }

    /// The world changes whenever time passes, before each survey, and while a switch gets ready. It does not change
    /// between the last look and the request, since no program could be safe against that.
    fn befall(&mut self, world: &mut World, call: Call) -> Option<Mishap> {
        match call {
            Call::Wait | Call::Survey if self.chance(0.5) => self.stir(world),
            Call::Read(host) => {
                self.checker.claimed.insert(host.into());
                if world.machines[host].power == Supply::On && self.chance(0.4) {
                    self.start_guest(world, host);
                }
            }
            _ => {}
        }
        match (call, self.bug) {
            (Call::Wait, _) => return None,
            (Call::Occupants(_), Some(Bug::BlindLastLook)) | (Call::Write("state.json"), Some(Bug::NoJournal)) => {
                return Some(Mishap::Wrong);
            }
            (Call::Write(_), _) if self.disk_full => {
                self.count("writes to a full disk");
                return Some(Mishap::Refused);
            }
            _ => {}
        }
        // An order is written by the operator's own command, which is not the one that gets killed.
        if !matches!(call, Call::Write("orders.json")) && self.chance(0.06) {
            self.count("kills");
            return self.any([Mishap::KilledBefore, Mishap::KilledAfter]);
        }
        if matches!(call, Call::Write(_)) || !self.chance(1.0) {
            return None;
        }
        // A request that takes effect later than `settle_seconds` is beyond what Plimsoll promises.
        let late = Mishap::Late(self.random.random_range(1..if matches!(call, Call::Start(_)) { 50 } else { 15 }));
        let (mishap, kind) = self.any([
            (Mishap::Refused, "refused requests"),
            (Mishap::RequestLost, "lost requests"),
            (Mishap::ReplyLost, "lost replies"),
            (late, "late requests and replies"),
            (Mishap::Wrong, "wrong replies"),
        ])?;
        // A host's own list of its guests is the one answer that must be true.
        if matches!((call, mishap), (Call::Occupants(_) | Call::HandOver(_), Mishap::Wrong)) {
            return None;
        }
        self.count(kind);
        Some(mishap)
    }

    /// One thing breaks or is changed. Most of what is broken is mended first, or the pilot would never act.
    pub(crate) fn stir(&mut self, world: &mut World) {
        if self.random.random_bool(0.5) {
            self.mend(world);
        }
        let host = self.any(world.machines.keys().cloned()).expect("there are hosts");
        let vm =
            self.any(world.guests.keys().filter(|id| !self.checker.pinned.contains(id)).cloned().collect::<Vec<_>>());
        let machine = world.machines.get_mut(&host).expect("it was just picked");
        let is_on = machine.power == Supply::On;
        let kind = match self.random.random_range(0..20) {
            0 if is_on && self.dead.is_empty() => {
                self.kill_host(world, &host);
                "dead hosts"
            }
            1 => {
                machine.agent_down = true;
                "dead agents"
            }
            2 | 3 => {
                (machine.switch_down, machine.ignores_shutdown) = (self.random.random(), true);
                "broken switches"
            }
            4 | 5 => {
                machine.refuses_guests = true;
                "broken targets"
            }
            6 => {
                self.disk_full = true;
                return;
            }
            7 => {
                let size = self.any([90, 3600, 86_400, 365 * 86_400]).expect("there are sizes");
                world.skew = if self.random.random() { size } else { -size };
                "clock jumps"
            }
            8 | 9 if is_on => {
                machine.duty = Some(plimsoll_site::Duty::Storage("nas".into()));
                "operator's changes"
            }
            10..=13 if is_on => return self.start_guest(world, &host),
            14..=16 => {
                let Some(vm) = vm.filter(|vm| vm.starts_with("new") && world.pending().all(|it| it.route.vm != *vm))
                else {
                    return;
                };
                world.guests.remove(&vm);
                "operator's changes"
            }
            17 | 18 if is_on => {
                let Some(guest) = vm.map(|vm| world.guests[&vm].clone()) else { return };
                let is_free = world.pending().all(|it| it.route.vm != guest.id);
                if !is_free || guest.host == host || !has_room(world, &host, guest.memory_gib) {
                    return;
                }
                let task = world.migrate(&Route { vm: guest.id, name: guest.name, from: guest.host, to: host }, 0);
                self.checker.foreign.insert(task);
                "operator's changes"
            }
            19 if !is_on && !self.dead.contains(&host) => {
                world.switch(&host, true, 0);
                "operator's changes"
            }
            _ => return,
        };
        self.count(kind);
    }

    pub(crate) fn mend(&mut self, world: &mut World) {
        (self.disk_full, world.skew) = (false, 0);
        for machine in world.machines.values_mut() {
            (machine.agent_down, machine.switch_down, machine.duty) = (false, false, None);
            (machine.ignores_shutdown, machine.refuses_guests) = (false, false);
        }
        std::mem::take(&mut self.dead).iter().for_each(|host| world.switch(host, true, 0));
    }

    fn start_guest(&mut self, world: &mut World, host: &str) {
        let is_idle = |id: &&String| id.starts_with("new") && world.pending().all(|it| it.route.vm != **id);
        if let Some(oldest) = world.guests.keys().find(is_idle).filter(|_| world.guests.len() == MOST_GUESTS).cloned() {
            world.guests.remove(&oldest);
        }
        if world.guests.len() < MOST_GUESTS && has_room(world, host, 4.0) {
            self.started += 1;
            let id = format!("new{}", self.started);
            let guest = Guest { id: id.clone(), name: id.clone(), host: host.into(), vcpus: 1, memory_gib: 4.0 };
            world.guests.insert(id, guest);
            self.count("operator's changes");
        }
    }

    /// Its guests are started elsewhere, as HA would, or wait for it if there is no room.
    fn kill_host(&mut self, world: &mut World, host: &str) {
        world.machines.get_mut(host).expect("it is a host").power = Supply::Off;
        self.dead.insert(host.into());
        let orphans: Vec<Guest> = world.guests.values().filter(|guest| guest.host == host).cloned().collect();
        for guest in orphans.into_iter().filter(|guest| !self.checker.pinned.contains(&guest.id)) {
            let fits =
                |name: &&String| world.machines[*name].power == Supply::On && has_room(world, name, guest.memory_gib);
            if let Some(host) = world.machines.keys().find(fits).cloned() {
                world.guests.insert(guest.id.clone(), Guest { host, ..guest });
            }
        }
    }
}

/// The operator fills no host beyond what the pilot would.
fn has_room(world: &World, host: &str, memory_gib: f64) -> bool {
    let is_there =
        |guest: &&Guest| guest.host == host || world.pending().any(|it| it.route.vm == guest.id && it.route.to == host);
    world.guests.values().filter(is_there).map(|guest| guest.memory_gib).sum::<f64>() + memory_gib <= 56.0
}
