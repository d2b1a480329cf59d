//! Load under Proxmox: the whole cluster's latest figures in one request, and a guest's past from its RRD.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_site::meter::{GuestLoad, HostLoad, Loads, Mean, Meter, Past};
use plimsoll_site::{DriverError, gib, one_line};

use super::api::ProxmoxApi;
use super::replies::Resource;

/// The time between two passes of pvestatd.
const INTERVAL: Duration = Duration::from_secs(10);
/// The readings for which a node's uptime may stand still. Proxmox repeats a stalled node's figures for five minutes.
const MOST_REPEATS: u32 = 4;
const HOUR: u64 = 3600;

impl Resource {
    fn cores(&self) -> Option<f32> {
        Some((self.cpu?.0 * self.maxcpu.0) as f32).filter(|cores| *cores >= 0.0 && self.maxcpu.is_set())
    }
}

/// Whether a node's figures move.
#[derive(Default)]
struct Pulse {
    uptime: Option<f64>,
    /// Counted once the uptime has been seen to change.
    repeats: Option<u32>,
}

pub(crate) struct ProxmoxMeter {
    api: ProxmoxApi,
    nodes: BTreeMap<String, Pulse>,
    /// By guest, how many readings in a row have said that it uses no CPU at all.
    zeros: BTreeMap<String, u32>,
}

impl ProxmoxMeter {
    pub(crate) fn new(api: ProxmoxApi, nodes: Vec<String>) -> Self {
        Self { api, nodes: nodes.into_iter().map(|name| (name, Pulse::default())).collect(), zeros: BTreeMap::new() }
    }

    fn rows(&self, guest: &GuestLoad, timeframe: &str) -> Result<Past, DriverError> {
        let (kind, number) = guest.id.split_once('/').unwrap_or_default();
        let query = [("timeframe", timeframe), ("cf", "AVERAGE")];
        let rows: Vec<Resource> = self.api.get(&["nodes", &guest.host, kind, number, "rrddata"], &query)?;
        let step_seconds = rows.windows(2).map(|pair| (pair[1].time.0 - pair[0].time.0) as u32).min().unwrap_or(60);
        let mean = |row: &Resource| {
            let end = Timestamp::from_second(row.time.0 as i64).ok()?;
            let used_gib = row.used_gib(&guest.id).map(|gib| gib as f32);
            let pressure = row.pressurecpusome.map(|it| it.0 as f32);
            Some(Mean { end, cores: row.cores()?, ready: None, pressure, used_gib })
        };
        Ok(Past { step_seconds, means: rows.iter().filter_map(mean).collect() })
    }
}

impl Meter for ProxmoxMeter {
    fn interval(&self) -> Duration {
        INTERVAL
    }

    fn read(&mut self, _: &BTreeSet<String>) -> Result<Loads, DriverError> {
        let ask = || self.api.get::<Vec<Resource>>(&["cluster", "resources"], &[]);
        let mut resources = ask()?;
        // A node that is cut off still answers, and lists all others as offline.
        let is_offline = |entry: &Resource| entry.kind == "node" && entry.status != "online";
        if resources.iter().any(is_offline) && self.api.finds_better() {
            resources = ask()?;
        }
        let mut loads = loads(&resources, &mut self.nodes);
        doubt_first_zeros(&mut loads.guests, &mut self.zeros);
        Ok(loads)
    }

    fn past(&self, guest: &GuestLoad, span: Duration) -> Result<Past, DriverError> {
        // Proxmox 8 keeps each timeframe in 70 steps, and 9 in up to 1,440. The next shorter one is taken where the
        // steps are too long for what is asked.
        let (wanted, longest_step, shorter) = match span.as_secs() {
            ..=HOUR => return self.rows(guest, "hour"),
            seconds if seconds <= 24 * HOUR => ("day", 300, "hour"),
            _ => ("month", 3 * HOUR as u32, "week"),
        };
        let past = self.rows(guest, wanted)?;
        if past.step_seconds <= longest_step { Ok(past) } else { self.rows(guest, shorter) }
    }
}

fn loads(resources: &[Resource], nodes: &mut BTreeMap<String, Pulse>) -> Loads {
    let entries: BTreeMap<&str, &Resource> =
        resources.iter().filter(|entry| entry.kind == "node").map(|entry| (&*entry.node, entry)).collect();
    let mut hosts: BTreeMap<_, _> =
        nodes.iter_mut().map(|(name, pulse)| (name.clone(), host(entries.get(&**name).copied(), pulse))).collect();
    for (name, entry) in entries.iter().filter(|(name, _)| !nodes.contains_key(**name)) {
        hosts.extend(host(Some(entry), &mut Pulse::default()).ok().map(|load| (one_line(name), Ok(load))));
    }
    let runs = |entry: &&Resource| {
        entry.is_guest() && entry.status != "stopped" && hosts.get(&entry.node).is_some_and(Result::is_ok)
    };
    let guest = |entry: &Resource| GuestLoad {
        id: entry.id.clone(),
        name: one_line(entry.name.as_deref().unwrap_or(&entry.id)),
        host: entry.node.clone(),
        vcpus: entry.vcpus(),
        memory_gib: gib(entry.maxmem.0),
        cores: entry.cores().filter(|_| !entry.is_new()),
        ready: None,
        used_gib: entry.used_gib(&entry.id).map(|gib| gib as f32),
        uptime_seconds: entry.uptime.map(|uptime| uptime.0 as u64).filter(|&seconds| seconds > 0),
    };
    Loads { guests: resources.iter().filter(runs).map(guest).collect(), hosts }
}

/// The first figure after a migration, or after a restart of pvestatd, is 0 whatever the load. It may be read twice.
fn doubt_first_zeros(guests: &mut [GuestLoad], zeros: &mut BTreeMap<String, u32>) {
    let before = std::mem::take(zeros);
    for guest in guests {
        let run = if guest.cores == Some(0.0) {
            before.get(&guest.id).map_or(u32::MAX, |run| run.saturating_add(1))
        } else {
            0
        };
        guest.cores.take_if(|_| (1..=2).contains(&run));
        zeros.insert(guest.id.clone(), run);
    }
}

fn host(entry: Option<&Resource>, pulse: &mut Pulse) -> Result<HostLoad, String> {
    let entry = entry.ok_or("Proxmox has no node of this name")?;
    if entry.status != "online" {
        return Err(format!("Proxmox reports it {}", one_line(&entry.status)));
    }
    let uptime = entry.uptime.map(|uptime| uptime.0);
    let has_moved = std::mem::replace(&mut pulse.uptime, uptime).is_some_and(|before| Some(before) != uptime);
    pulse.repeats = if has_moved { Some(0) } else { pulse.repeats.map(|repeats| repeats + 1) };
    if pulse.repeats > Some(MOST_REPEATS) {
        return Err("its figures have stopped changing; is pvestatd running?".into());
    }
    Ok(HostLoad {
        busy: entry.cpu.map(|share| share.0 as f32),
        cpus: entry.maxcpu.is_set().then_some(entry.maxcpu.0 as u32),
        memory_gib: entry.maxmem.is_set().then(|| gib(entry.maxmem.0)),
        used_gib: entry.mem.is_set().then(|| gib(entry.mem.0)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(nodes: &mut BTreeMap<String, Pulse>, uptime: u32) -> Loads {
        let gib = 1 << 30;
        let resources = json!([
            {"type": "node", "node": "a", "status": "online", "uptime": uptime, "cpu": 0.5},
            {"type": "qemu", "id": "qemu/1", "node": "a", "status": "running", "uptime": 900,
             "cpu": "0.25", "maxcpu": 4, "mem": gib},
            {"type": "lxc", "id": "lxc/2", "node": "a", "status": "running", "uptime": 900,
             "cpu": 0, "maxcpu": 0.5, "mem": gib, "memhost": 0},
            {"type": "qemu", "id": "qemu/3", "node": "a", "status": "running", "uptime": 4, "cpu": 0, "maxcpu": 2},
            {"type": "qemu", "id": "qemu/4", "node": "a", "status": "unknown"},
            {"type": "qemu", "id": "qemu/5", "node": "a", "status": "stopped", "cpu": 0, "maxcpu": 2},
        ]);
        loads(&serde_json::from_value::<Vec<Resource>>(resources).unwrap(), nodes)
    }

    #[test]
    fn a_new_or_unreported_guest_is_unknown_and_not_idle() {
        let guests = read(&mut [("a".into(), Pulse::default())].into(), 1).guests;
        let figures: Vec<_> = guests.iter().map(|guest| (guest.cores, guest.used_gib)).collect();
        assert_eq!(figures, [(Some(1.0), None), (Some(0.0), Some(1.0)), (None, None), (None, None)]);
    }

    #[test]
    fn a_zero_counts_only_once_it_has_lasted() {
        let (guest, mut zeros) =
            (read(&mut [("a".into(), Pulse::default())].into(), 1).guests.remove(0), BTreeMap::new());
        let believed = [1.0, 0.0, 1.0, 0.0, 0.0, 0.0].map(|cores| {
            let mut guests = [GuestLoad { cores: Some(cores), ..guest.clone() }];
            doubt_first_zeros(&mut guests, &mut zeros);
            guests[0].cores
        });
        assert_eq!(believed, [Some(1.0), None, Some(1.0), None, None, Some(0.0)]);
    }

    #[test]
    fn figures_that_a_stalled_node_repeats_are_not_taken() {
        let mut nodes = [("a".into(), Pulse::default())].into();
        let known = [10, 20, 20, 20, 20, 20, 20, 90].map(|uptime| !read(&mut nodes, uptime).guests.is_empty());
        assert_eq!(known, [true, true, true, true, true, true, false, true]);
    }
}
