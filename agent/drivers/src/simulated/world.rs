//! The truth of a simulated cluster: its machines, its guests, and the migrations and boots under way.
//! Times are true seconds since the Unix epoch, whatever the clock that Plimsoll reads may say.

use std::collections::BTreeMap;

use plimsoll_data::Cluster;
use plimsoll_site::{Duty, Route};

const KEPT_STEPS: u32 = 24;
const SHUTDOWN_SECONDS: i64 = 40;
/// A migration copies a GiB a second, as on a 10 Gbit/s network, and takes this long beside.
const MIGRATION_SECONDS: i64 = 5;

/// Everything that is true of a simulated cluster.
#[derive(Clone, Debug, Default)]
pub struct World {
    /// The true time.
    pub now: i64,
    /// How far ahead Plimsoll's clock is.
    pub skew: i64,
    /// The hosts, by name.
    pub machines: BTreeMap<String, Machine>,
    /// The running VMs, by id.
    pub guests: BTreeMap<String, Guest>,
    /// The recent migrations, by the number of their task.
    pub migrations: BTreeMap<u64, Migration>,
    /// Whether each host has a vote in a quorum.
    pub votes: bool,
    /// The steps of history that an agent keeps.
    pub kept_steps: u32,
    /// The CPU Ready that the agents measure for every guest, in percent.
    pub ready: Option<f32>,
}

/// A simulated host.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Its logical CPUs.
    pub cpus: u32,
    /// Its installed memory.
    pub memory_gib: f64,
    /// How long it takes to boot.
    pub boot_seconds: i64,
    /// Whether it runs.
    pub power: Supply,
    /// What the cluster needs it for beside its guests.
    pub duty: Option<Duty>,
    /// Whether its switch can tell on from off.
    pub has_status: bool,
    /// Its switch is a button, so a second request could undo the first.
    pub has_button_only: bool,
    /// The host whose UUID its switch reports, if it reports one.
    pub switch_belongs_to: Option<String>,
    /// It takes requests to shut down, and does nothing.
    pub ignores_shutdown: bool,
    /// Every migration to it fails.
    pub refuses_guests: bool,
    /// Its agent does not answer.
    pub agent_down: bool,
    /// Its agent takes changes, but gives no report.
    pub agent_mute: bool,
    /// Its switch does not answer.
    pub switch_down: bool,
}

/// A machine's power.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Supply {
    /// It runs.
    #[default]
    On,
    /// It still answers, and is off at this time.
    Stopping(i64),
    /// It is off.
    Off,
    /// It answers from this time on.
    Booting(i64),
}

/// A simulated VM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guest {
    /// Its stable id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Where it runs.
    pub host: String,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// Its allocated memory.
    pub memory_gib: f64,
}

/// A request to move a VM.
#[derive(Clone, Debug)]
pub struct Migration {
    /// The VM and its two hosts.
    pub route: Route,
    /// When the VM begins to stir.
    pub starts: i64,
    /// When it is at rest again.
    pub ends: i64,
    /// Why it fails, if it does.
    pub failure: Option<String>,
    /// Whether it has ended.
    pub is_over: bool,
}

impl Machine {
    /// Whether its hypervisor answers.
    #[must_use]
    pub fn answers(&self) -> bool {
        matches!(self.power, Supply::On | Supply::Stopping(_))
    }
}

impl World {
    /// The cluster file's hosts, all on, and those of its VMs that name a host.
    pub(super) fn new(cluster: &Cluster, now: i64) -> Self {
        let machines = cluster.hosts.iter().map(|host| {
            let machine = Machine {
                cpus: host.cpus(),
                memory_gib: host.memory_gib.unwrap_or(4096.0),
                boot_seconds: (host.boot_minutes() * 60.0) as i64,
                has_status: true,
                ..Machine::default()
            };
            (host.name.clone(), machine)
        });
        let guests = cluster.vms.iter().filter_map(|vm| {
            let id = vm.id().to_owned();
            let name = vm.name.clone();
            let host = vm.host.clone()?;
            let memory_gib = vm.memory_gib.unwrap_or(1.0);
            Some((id.clone(), Guest { id, name, host, vcpus: vm.vcpus, memory_gib }))
        });
        let votes = cluster.rules.quorum;
        Self {
            now,
            machines: machines.collect(),
            guests: guests.collect(),
            votes,
            kept_steps: KEPT_STEPS,
            ..Self::default()
        }
    }

    /// Whether a host's hypervisor answers.
    #[must_use]
    pub fn answers(&self, host: &str) -> bool {
        self.machines.get(host).is_some_and(Machine::answers)
    }

    /// The migrations that have been asked for and have not ended.
    pub fn pending(&self) -> impl Iterator<Item = &Migration> {
        self.migrations.values().filter(|migration| !migration.is_over)
    }

    /// The migrations that can be seen.
    pub fn under_way(&self) -> impl Iterator<Item = &Migration> {
        self.pending().filter(|migration| migration.starts <= self.now)
    }

    /// Starts a migration after `delay` seconds. Returns the number of its task.
    pub fn migrate(&mut self, route: &Route, delay: i64) -> u64 {
        let memory = self.guests.get(&route.vm).map_or(0.0, |guest| guest.memory_gib);
        let starts = self.now + delay;
        let task = self.migrations.last_key_value().map_or(0, |(last, _)| last + 1);
        let ends = starts + MIGRATION_SECONDS + memory as i64;
        let recent = self.now - 86_400;
        self.migrations.retain(|_, migration| migration.ends > recent);
        self.migrations.insert(task, Migration { route: route.clone(), starts, ends, failure: None, is_over: false });
        task
    }

    /// Asks a machine that is on to shut down, or one that is off to boot, after `delay` seconds.
    pub fn switch(&mut self, host: &str, on: bool, delay: i64) {
        let Some(machine) = self.machines.get_mut(host) else { return };
        machine.power = match (machine.power, on) {
            (Supply::Off, true) => Supply::Booting(self.now + delay + machine.boot_seconds),
            (Supply::On, false) if !machine.ignores_shutdown => Supply::Stopping(self.now + delay + SHUTDOWN_SECONDS),
            (unchanged, _) => unchanged,
        };
    }

    /// Lets time pass until `now`.
    pub fn advance(&mut self, now: i64) {
        self.now = now.max(self.now);
        for machine in self.machines.values_mut() {
            machine.power = match machine.power {
                Supply::Stopping(at) if at <= now => Supply::Off,
                Supply::Booting(at) if at <= now => Supply::On,
                unchanged => unchanged,
            };
        }
        for migration in self.migrations.values_mut().filter(|it| !it.is_over && it.ends <= now) {
            let Route { vm, from, to, .. } = &migration.route;
            let target = self.machines.get(to).filter(|target| target.answers());
            migration.is_over = true;
            match self.guests.get_mut(vm).filter(|guest| guest.host == *from) {
                _ if migration.failure.is_some() => {}
                None => migration.failure = Some(format!("it no longer runs on {from}")),
                Some(_) if target.is_none_or(|target| target.refuses_guests) => {
                    migration.failure = Some(format!("{TARGET_FAILED} {to}"));
                }
                Some(guest) => guest.host.clone_from(to),
            }
        }
    }
}

pub(super) const TARGET_FAILED: &str = "the VM could not be started on";
