//! Reads load from the hypervisor, so that a cluster can be planned for without an agent on any host.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::DriverError;

/// A source of load.
pub trait Meter: Send {
    /// The time to leave between readings.
    fn interval(&self) -> Duration;

    /// The load since the last reading. The hosts in `asleep` are not waited for.
    fn read(&mut self, asleep: &BTreeSet<String>) -> Result<Loads, DriverError>;

    /// What the hypervisor remembers of a guest, as finely as it has about `span` of it. Oldest first.
    fn past(&self, guest: &GuestLoad, span: Duration) -> Result<Past, DriverError>;

    /// The same for up to [`Self::batch`] guests, in their order.
    fn pasts(&self, guests: &[&GuestLoad], span: Duration) -> Vec<Result<Past, DriverError>> {
        guests.iter().map(|guest| self.past(guest, span)).collect()
    }

    /// How many guests' pasts one request gives.
    fn batch(&self) -> usize {
        1
    }

    /// The spans that together give all that is remembered, since less detail is kept the further back it lies.
    fn spans(&self) -> Vec<Duration> {
        vec![Duration::from_hours(24), Duration::from_hours(30 * 24)]
    }
}

/// One reading of the cluster. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loads {
    /// Each host of the cluster file, or why it gave no figures, and each other host of its cluster that gave some.
    pub hosts: BTreeMap<String, Result<HostLoad, String>>,
    /// The guests that run on the hosts that gave figures, each once.
    pub guests: Vec<GuestLoad>,
}

/// A whole machine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HostLoad {
    /// The share of all its CPUs that was busy, for guests or for itself.
    pub busy: Option<f32>,
    /// Its logical CPUs.
    pub cpus: Option<u32>,
    /// Its installed memory.
    pub memory_gib: Option<f64>,
    /// The part of that in use.
    pub used_gib: Option<f64>,
}

/// A VM or container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuestLoad {
    /// The id that its hypervisor gives it.
    pub id: String,
    /// The name that people use.
    pub name: String,
    /// Where it runs.
    pub host: String,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// Its allocated memory.
    pub memory_gib: f64,
    /// The CPU that it used.
    pub cores: Option<f32>,
    /// The percentage of time that a vCPU waited for a core.
    pub ready: Option<f32>,
    /// The memory that it takes on the host.
    pub used_gib: Option<f32>,
    /// How long it has run.
    pub uptime_seconds: Option<u64>,
}

/// A guest's history, as means over equal steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Past {
    /// The length of a step.
    pub step_seconds: u32,
    /// The steps that are known.
    pub means: Vec<Mean>,
}

/// One step of a guest's history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean {
    /// When the step ended.
    pub end: Timestamp,
    /// The CPU that it used.
    pub cores: f32,
    /// The percentage of time that a vCPU waited for a core.
    pub ready: Option<f32>,
    /// The percentage of time that any of its threads did, which is Linux's CPU pressure.
    pub pressure: Option<f32>,
    /// The memory that it took on the host.
    pub used_gib: Option<f32>,
}
