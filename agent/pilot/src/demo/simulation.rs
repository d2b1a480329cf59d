//! A simulated cluster as the pilot's world, with a meter that reads it as a hypervisor would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_act::meter::{GuestLoad, HostLoad, Loads, Meter, Past};
use plimsoll_act::simulated::{Guest, Simulated};
use plimsoll_act::{DriverError, Site, SiteError};
use plimsoll_data::Cluster;

use super::load;
use crate::World;

/// What a host takes for itself.
const OWN_GIB: f64 = 4.0;

/// A cluster whose guests ask for the demo's [`load`].
pub struct Simulation {
    /// Its hosts, guests and clock.
    pub simulated: Simulated,
    /// The state folder.
    pub folder: PathBuf,
    /// Its clock's pace, if that runs by itself.
    pub speed: Option<f64>,
}

impl World for Simulation {
    fn name(&self) -> String {
        "demo".into()
    }

    fn site(&self) -> Result<Site, SiteError> {
        Ok(self.simulated.site(&self.folder))
    }

    fn meter(&self, _: &Cluster) -> Result<Box<dyn Meter>, SiteError> {
        Ok(Box::new(Gauges(self.simulated.clone())))
    }

    fn now(&self) -> Timestamp {
        self.simulated.now()
    }

    fn speed(&self) -> Option<f64> {
        self.speed
    }
}

struct Gauges(Simulated);

impl Meter for Gauges {
    fn interval(&self) -> Duration {
        Duration::from_secs(20)
    }

    fn read(&mut self, _: &BTreeSet<String>) -> Result<Loads, DriverError> {
        let (now, machines) = (self.0.now(), self.0.with_world(|world| world.machines.clone()));
        let mut residents = BTreeMap::<String, Vec<Guest>>::new();
        self.0.guests().into_iter().for_each(|guest| residents.entry(guest.host.clone()).or_default().push(guest));
        let mut loads = Loads::default();
        for (name, machine) in machines {
            if !machine.answers() {
                loads.hosts.insert(name, Err("it does not answer".into()));
                continue;
            }
            let guests = residents.remove(&name).unwrap_or_default();
            let fullness = guests.iter().map(|guest| load(&guest.id, now)).sum::<f32>() / machine.cpus as f32;
            let guests: Vec<GuestLoad> = guests.into_iter().map(|guest| measure(guest, fullness, now)).collect();
            let used: f64 = guests.iter().filter_map(|guest| guest.used_gib).map(f64::from).sum();
            let (busy, memory_gib) = (Some(fullness.min(1.0)), Some(machine.memory_gib));
            loads.hosts.insert(name, Ok(HostLoad { busy, memory_gib, used_gib: Some(used + OWN_GIB) }));
            loads.guests.extend(guests);
        }
        Ok(loads)
    }

    fn past(&self, _: &GuestLoad, _: Duration) -> Result<Past, DriverError> {
        Ok(Past::default())
    }
}

/// A full host serves its guests in proportion. They wait for the rest, and a little before it is full.
fn measure(Guest { id, name, host, vcpus, memory_gib, .. }: Guest, fullness: f32, now: Timestamp) -> GuestLoad {
    let wanted = load(&id, now);
    let cores = wanted / fullness.max(1.0);
    let waited = wanted - cores + 0.1 * cores * fullness.min(1.0).powi(3);
    let used_gib = Some(memory_gib as f32 * (0.55 + 0.3 * wanted / vcpus as f32));
    GuestLoad {
        cores: Some(cores),
        ready: Some(100.0 * waited / vcpus as f32),
        used_gib,
        id,
        name,
        host,
        vcpus,
        memory_gib,
    }
}
