//! Reads the simulated cluster's load as a hypervisor would.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_site::DriverError;
use plimsoll_site::meter::{GuestLoad, HostLoad, Loads, Meter, Past};

use super::{Guest, Simulated};

/// What a host takes for itself.
const OWN_GIB: f64 = 4.0;

impl Meter for Simulated {
    fn interval(&self) -> Duration {
        Duration::from_secs(20)
    }

    fn read(&mut self, _: &BTreeSet<String>) -> Result<Loads, DriverError> {
        let now = self.now();
        let machines = self.with_world(|world| world.machines.clone());
        let mut residents = BTreeMap::<String, Vec<Guest>>::new();
        self.guests().into_iter().for_each(|guest| residents.entry(guest.host.clone()).or_default().push(guest));
        let mut loads = Loads::default();
        for (name, machine) in machines {
            if !machine.answers() {
                loads.hosts.insert(name, Err("it does not answer".into()));
                continue;
            }
            let guests = residents.remove(&name).unwrap_or_default();
            let fullness = guests.iter().map(|guest| (self.load)(&guest.id, now)).sum::<f32>() / machine.cpus as f32;
            let measured = |guest: Guest| measure((self.load)(&guest.id, now), guest, fullness);
            let guests: Vec<GuestLoad> = guests.into_iter().map(measured).collect();
            let used: f64 = guests.iter().filter_map(|guest| guest.used_gib).map(f64::from).sum();
            let busy = Some(fullness.min(1.0));
            let memory_gib = Some(machine.memory_gib);
            loads.hosts.insert(
                name,
                Ok(HostLoad { busy, cpus: Some(machine.cpus), memory_gib, used_gib: Some(used + OWN_GIB) }),
            );
            loads.guests.extend(guests);
        }
        Ok(loads)
    }

    fn past(&self, _: &GuestLoad, _: Duration) -> Result<Past, DriverError> {
        Ok(Past::default())
    }
}

/// A full host serves its guests in proportion. They wait for the rest, and a little before it is full.
fn measure(wanted: f32, Guest { id, name, host, vcpus, memory_gib, .. }: Guest, fullness: f32) -> GuestLoad {
    let cores = wanted / fullness.max(1.0);
    let waited = wanted - cores + 0.1 * cores * fullness.min(1.0).powi(3);
    let used_gib = Some(memory_gib as f32 * (0.55 + 0.3 * wanted / vcpus as f32));
    GuestLoad {
        cores: Some(cores),
        ready: Some(100.0 * waited / vcpus as f32),
        used_gib,
        uptime_seconds: None,
        id,
        name,
        host,
        vcpus,
        memory_gib,
    }
}
