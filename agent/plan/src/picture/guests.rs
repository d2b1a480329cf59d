//! The guests as a survey found them.

use std::collections::BTreeMap;

use plimsoll_data::cluster::{GuestKind, VmSpec};
use plimsoll_site::{Guest, Survey};

use super::{Entry, Readings, Sources, position};
use crate::{Glimpse, GuestStatus, Location, Stopped};

/// Those that run, by id, and then those that are stopped.
pub(super) fn surveyed(sources: Sources<'_>, survey: &Survey, readings: &Readings<'_>) -> Vec<Entry> {
    // A migrating guest may be listed on both its hosts.
    let mut sightings = BTreeMap::<&str, Vec<&Guest>>::new();
    survey.guests.iter().for_each(|guest| sightings.entry(&guest.id).or_default().push(guest));
    let running = sightings.values().map(|seen| {
        let (spec, status) = entry(sources, seen[0]);
        (spec, GuestStatus { location: location(sources, seen), glimpse: glimpse(seen[0], readings), ..status })
    });
    // A VM may be defined on several hosts, and run on one.
    let mut stopped = BTreeMap::new();
    for guest in survey.stopped.iter().filter(|guest| !sightings.contains_key(&*guest.id)) {
        let Some(host) = position(sources.cluster, &guest.host) else { continue };
        let (spec, status) = entry(sources, guest);
        let kept = Stopped { host, is_template: guest.is_template };
        stopped.entry(&guest.id).or_insert((spec, GuestStatus { stopped: Some(kept), ..status }));
    }
    running.chain(stopped.into_values()).collect()
}

fn entry(sources: Sources<'_>, guest: &Guest) -> Entry {
    let id = |host: &str| position(sources.cluster, host);
    let spec = VmSpec {
        id: Some(guest.id.clone()),
        kind: guest.kind,
        memory_gib: Some(guest.memory_gib),
        host: id(&guest.host).map(|_| guest.host.clone()),
        disk_gib: guest.disk_gib,
        disk_used_gib: guest.disk_used_gib,
        tags: guest.tags.clone(),
        pool: guest.pool.clone(),
        ..VmSpec::new(&guest.name, guest.vcpus)
    };
    let status = GuestStatus {
        location: Location::Absent,
        stuck: guest.stuck.clone(),
        barred: guest.barred.iter().filter_map(|(host, why)| Some((id(host)?, why.clone()))).collect(),
        cannot_restart: guest.cannot_restart.iter().filter_map(|host| id(host)).collect(),
        uptime_seconds: guest.uptime_seconds,
        memory_used_gib: guest.memory_used_gib,
        local_disk_gib: guest.local_disk_gib,
        takes: guest.takes.clone(),
        hides_memory: guest.hides_memory,
        ..GuestStatus::default()
    };
    (spec, status)
}

fn location(sources: Sources<'_>, seen: &[&Guest]) -> Location {
    let guest = seen[0];
    let id = |host: &str| position(sources.cluster, host);
    let ours = sources.standing.handovers.get(&guest.id).filter(|_| guest.migrating).map(|handover| &handover.route);
    let ends = ours.map(|route| (&route.from, &route.to)).or(seen.get(1).map(|other| (&guest.host, &other.host)));
    let moving = ends.and_then(|(from, to)| Some(Location::Moving { from: id(from)?, to: id(to)? }));
    // A hypervisor may not say where someone else is moving a VM.
    let at_home = id(&guest.host).map(if guest.migrating { Location::Leaving } else { Location::On });
    moving.or(at_home).unwrap_or(Location::Absent)
}

fn glimpse(guest: &Guest, readings: &Readings<'_>) -> Option<Glimpse> {
    // An agent measures a container as part of its host's own load.
    let is_measured = matches!(readings.agents.get(&guest.host), Some(Ok(agent)) if agent.capacity.is_some());
    let minute = readings.minute.and_then(|minute| minute.get(&guest.id)).map(|&cores| Glimpse::Minute(cores));
    let hosts_own = (guest.kind == GuestKind::Container && is_measured).then_some(Glimpse::HostsOwn);
    hosts_own.or(minute).or(guest.cores.map(Glimpse::Instant))
}
