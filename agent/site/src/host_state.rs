//! What state a host is in. It is decided here, once, for plans, for the check before a step and for the console.

use std::fmt;

use jiff::Timestamp;
use plimsoll_data::cluster::HostSpec;
use serde::{Deserialize, Serialize};

use crate::{Limits, Order, Phase, Standing, Survey};

/// A host at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct HostState {
    /// Whether it runs.
    pub condition: Condition,
    /// Who keeps it out of service.
    pub maintenance: Option<Maintenance>,
}

/// Whether a host runs, in full. Each time is when that began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// It answers.
    On,
    /// We have asked it to shut down.
    Stopping(Timestamp),
    /// We switched it off.
    Asleep(Timestamp),
    /// We have switched it on.
    Booting(Timestamp),
    /// And it should have come up by now.
    Overdue(Timestamp),
    /// We could not switch it on, for this reason.
    Unwakeable(String),
    /// It does not answer, for reasons of its own.
    Silent,
}

/// What a host is good for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PowerState {
    /// It runs.
    #[default]
    On,
    /// It is on its way up. A plan that needs it wakes it again, which only waits for it.
    Booting,
    /// It is off, and ours to wake.
    Asleep,
    /// Anything else: it is not empty, not a target, and not ours to wake.
    Unknown,
}

/// Who has taken a host out of service. It then takes no guest, is no spare, and is neither woken nor switched off.
#[derive(Clone, Debug, PartialEq)]
pub enum Maintenance {
    /// The cluster file.
    File,
    /// A person, through Plimsoll.
    Ordered(Order),
    /// Whoever asks for the plan in hand.
    Drain,
    /// A person, through the hypervisor.
    Hypervisor,
}

/// What has been seen of a host.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// It has answered.
    pub answers: bool,
    /// Its hypervisor holds it in maintenance.
    pub is_held: bool,
}

impl Condition {
    /// What the host is good for.
    pub fn power(&self) -> PowerState {
        match self {
            Self::On => PowerState::On,
            Self::Asleep(_) => PowerState::Asleep,
            Self::Booting(_) => PowerState::Booting,
            Self::Stopping(_) | Self::Overdue(_) | Self::Unwakeable(_) | Self::Silent => PowerState::Unknown,
        }
    }
}

impl Maintenance {
    /// Whether Plimsoll was asked to empty the host. Under the hypervisor's maintenance, nobody has asked.
    pub fn drains(&self) -> bool {
        *self != Self::Hypervisor
    }
}

impl Survey {
    /// What it has seen of a host.
    pub fn sighting(&self, host: &str) -> Sighting {
        Sighting { answers: self.up(host).is_some(), is_held: self.maintenance.contains(host) }
    }
}

impl Standing {
    /// The state of a host.
    pub fn host(&self, host: &HostSpec, seen: Sighting, limits: &Limits, now: Timestamp) -> HostState {
        let condition = match self.sleepers.get(&host.name) {
            None if seen.answers => Condition::On,
            None => Condition::Silent,
            Some(sleeper) => {
                let due = sleeper.since + limits.boot(host);
                match (&sleeper.fault, sleeper.phase) {
                    (Some(fault), _) => Condition::Unwakeable(fault.clone()),
                    (None, Phase::Stopping) => Condition::Stopping(sleeper.since),
                    (None, Phase::Asleep) => Condition::Asleep(sleeper.since),
                    (None, Phase::Waking) if now < due => Condition::Booting(sleeper.since),
                    (None, Phase::Waking) => Condition::Overdue(sleeper.since),
                }
            }
        };
        // A hypervisor may hold a host in maintenance just because it is on its way down or up.
        let is_held = seen.is_held && self.sleepers.get(&host.name).is_none_or(|it| it.phase == Phase::Asleep);
        HostState { condition, maintenance: self.maintenance(host).or(is_held.then_some(Maintenance::Hypervisor)) }
    }

    /// Who has asked Plimsoll to keep a host empty. That is known without asking any host.
    pub fn maintenance(&self, host: &HostSpec) -> Option<Maintenance> {
        let ordered = || self.orders.maintenance.get(&host.name).cloned().map(Maintenance::Ordered);
        host.maintenance.then_some(Maintenance::File).or_else(ordered)
    }
}

impl fmt::Display for PowerState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
