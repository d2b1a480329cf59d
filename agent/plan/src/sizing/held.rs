//! The hosts that cannot go, and why.

use std::collections::BTreeMap;

use plimsoll_data::cluster::Group;
use plimsoll_site::{Duty, Obstacle};

use super::Case;
use super::stage::Stage;
use super::today::units;
use crate::constraint::takes_over;
use crate::{HostId, Placement};

/// Why a host cannot go. Guests go by their names.
#[derive(Clone, Debug, PartialEq)]
pub enum Tie {
    /// The cluster file says so.
    AlwaysOn,
    /// The cluster needs it.
    Duty(Duty),
    /// This VM is pinned to it.
    Pinned(String),
    /// This guest cannot leave it.
    Stuck(String, Obstacle),
    /// It is one of the few that this VM may run on, or be restarted on.
    Few(String),
    /// No host that stays could start this stopped guest.
    Stopped(String),
    /// It is the last that the `[[host_rule]]` with this title allows.
    Rule(String),
}

/// Those of today's hosts in `order` that cannot go. Where any of several would do, the first are taken.
pub(super) fn held(case: &Case, today: &Stage, order: &[HostId]) -> BTreeMap<HostId, Tie> {
    let snapshot = today.snapshot();
    let mut held = BTreeMap::new();
    let (fleet, status) = (snapshot.fleet, snapshot.status);
    // On every host, `always_on` only says that the pilot is not to switch power.
    let is_choice = order.iter().any(|&host| !fleet.hosts[host].always_on);
    for &host in order {
        let always_on = (is_choice && fleet.hosts[host].always_on).then_some(Tie::AlwaysOn);
        let duty = status.hosts[host].duty.clone().filter(|duty| !matches!(duty, Duty::Door(_)));
        held.extend(duty.map(Tie::Duty).or(always_on).map(|tie| (host, tie)));
    }
    for (guest, spec) in fleet.guests.entries().filter(|(guest, _)| case.notes[guest.0].stays) {
        let name = spec.name.clone();
        let status = &status.guests[guest];
        let tie = match status.stuck.clone() {
            Some(obstacle) => Tie::Stuck(name, obstacle),
            None if spec.pinned => Tie::Pinned(name),
            None => Tie::Few(name),
        };
        if let Some(host) = status.location.host().filter(|host| order.contains(host)) {
            held.entry(host).or_insert(tie);
        }
    }
    for &host in order {
        if let Some(door) = status.hosts[host].duty.clone() {
            held.entry(host).or_insert(Tie::Duty(door));
        }
    }

    // Each of these needs so many of some hosts.
    let mut needs = BTreeMap::<(Vec<HostId>, usize), Tie>::new();
    let among = |is_one: &dyn Fn(HostId) -> bool| Vec::from_iter(order.iter().copied().filter(|&host| is_one(host)));
    let empty = Placement::empty(&snapshot);
    let name = |host: HostId| &fleet.hosts[host].name;
    let in_service = among(&|host| !case.resting.contains(name(host)));
    for unit in units(fleet) {
        let tie = || Tie::Few(fleet.guests[unit[0]].name.clone());
        let homes = among(&|host| empty.admits(host, &unit).is_ok());
        let refuges = among(&|host| takes_over(&empty, &unit, host).is_ok());
        if homes.len() < in_service.len() && unit.iter().all(|guest| !case.notes[guest.0].stays) {
            needs.entry((homes, 1)).or_insert_with(tie);
        }
        if refuges.len() < order.len() {
            needs.entry((refuges, 1 + fleet.spare_hosts as usize)).or_insert_with(tie);
        }
    }
    for shelved in &case.shelved {
        let could_start = |host| shelved.spec.host.iter().chain(&shelved.elsewhere).any(|one| one == name(host));
        needs.entry((among(&could_start), 1)).or_insert_with(|| Tie::Stopped(shelved.spec.name.clone()));
    }
    for rule in &case.cluster.host_rules {
        needs.entry((among(&|host| rule.admits(name(host))), 1)).or_insert_with(|| Tie::Rule(Group::title(rule)));
    }
    let mut needs = Vec::from_iter(needs.into_iter().filter(|((hosts, _), _)| hosts.len() < order.len()));
    needs.sort_by_key(|((hosts, _), _)| hosts.len());
    for ((hosts, count), tie) in needs {
        let (have, others): (Vec<HostId>, Vec<HostId>) = hosts.into_iter().partition(|host| held.contains_key(host));
        held.extend(others.into_iter().take(count.saturating_sub(have.len())).map(|host| (host, tie.clone())));
    }
    held
}
