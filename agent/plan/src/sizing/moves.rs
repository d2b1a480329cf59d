//! The migrations from today's placement to another, in an order in which each finds room.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{GuestKind, VmSpec};

use super::Case;
use super::stage::Stage;
use crate::{GuestId, HostId, Placement};

/// One migration. VMs and hosts go by their names.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Transfer {
    /// The VM.
    pub vm: String,
    /// Its id.
    pub id: String,
    /// The host that it leaves.
    pub from: String,
    /// The host that it goes to.
    pub to: String,
    /// It must be stopped until the other moves are done: it is a container, or no order has room for it.
    pub stopped: bool,
}

impl Transfer {
    fn new(vm: &VmSpec, from: &str, to: &str, stopped: bool) -> Self {
        Self { vm: vm.name.clone(), id: vm.id().into(), from: from.into(), to: to.into(), stopped }
    }
}

#[derive(Clone, Copy)]
struct Route {
    vm: GuestId,
    home: HostId,
    /// Where it is now, which is elsewhere once it has stepped aside.
    from: HostId,
    to: HostId,
}

/// `goal` has the case's VMs, each on a host. VMs that have no host today do not move.
pub(super) fn transfers(case: &Case, goal: &Cluster) -> Vec<Transfer> {
    let new = goal.hosts.iter().filter(|host| case.cluster.host(&host.name).is_none());
    let mut both = Stage::new(case, case.cluster.hosts.iter().chain(new).cloned().collect());
    // A group that cannot be kept apart may be uneven on the way.
    let spreads = both.picture.fleet.apart.iter_mut().zip(&case.parts[0].spreads);
    spreads.for_each(|(group, spread)| group.soft |= spread.is_some());
    let snapshot = both.snapshot();
    let fleet = snapshot.fleet;
    let mut placement = Placement::new(&snapshot);
    let route = |vm: GuestId| {
        let home = placement.host_of(vm)?;
        let to = fleet.host(goal.vms[vm.0].host.as_deref()?)?;
        (home != to).then_some(Route { vm, home, from: home, to })
    };
    let (mut stopped, mut left): (Vec<Route>, Vec<Route>) =
        fleet.guests.ids().filter_map(route).partition(|route| fleet.guests[route.vm].kind == GuestKind::Container);
    stopped.iter().for_each(|route| placement.put(route.vm, None));
    // Hosts that stay make room first, and then the others are emptied one by one.
    left.sort_by_key(|route| (goal.host(&fleet.hosts[route.from].name).is_none(), route.from));

    let mut done: Vec<Route> = Vec::new();
    while !left.is_empty() {
        let before = left.len();
        left.retain(|&route| {
            let has_room = placement.admits(route.to, &[route.vm]).is_ok();
            if has_room {
                placement.put(route.vm, Some(route.to));
                done.push(route);
            }
            !has_room
        });
        if left.len() < before {
            continue;
        }
        // Each waits for another. One that is in the way steps aside to any host with room, or else is stopped.
        let in_the_way = |&at: &usize| left.iter().any(|other| other.to == left[at].from);
        let detour = (0..left.len()).filter(|&at| left[at].from == left[at].home).filter(in_the_way).find_map(|at| {
            let mut hosts = fleet.hosts.ids().filter(|&host| left.iter().all(|route| route.to != host));
            Some((at, hosts.find(|&host| host != left[at].from && placement.admits(host, &[left[at].vm]).is_ok())?))
        });
        if let Some((at, host)) = detour {
            placement.put(left[at].vm, Some(host));
            done.push(Route { to: host, ..left[at] });
            left[at].from = host;
        } else {
            let route = left.remove((0..left.len()).find(in_the_way).unwrap_or(0));
            placement.put(route.vm, None);
            // It is stopped from the start, so it need not step aside.
            done.retain(|earlier| earlier.vm != route.vm);
            stopped.push(Route { from: route.home, ..route });
        }
    }
    let name = |host: HostId| &fleet.hosts[host].name;
    let routes = done.iter().map(|route| (route, false)).chain(stopped.iter().map(|route| (route, true)));
    routes.map(|(it, stopped)| Transfer::new(&goal.vms[it.vm.0], name(it.from), name(it.to), stopped)).collect()
}

/// Where the stopped guests and templates of the hosts that go can be kept: on those of `kept` that could start
/// them, in turns.
pub(super) fn rehoused(case: &Case, kept: &[&str]) -> Vec<Transfer> {
    let mut transfers = Vec::new();
    for shelved in &case.shelved {
        let Some(from) = shelved.spec.host.as_deref().filter(|host| !kept.contains(host)) else { continue };
        let could_start = |host: &&str| shelved.elsewhere.iter().any(|one| one == host);
        let taken = |host: &&str| transfers.iter().filter(|earlier: &&Transfer| earlier.to == *host).count();
        let rank = |host: &&str| (!could_start(host), case.resting.iter().any(|it| it == host), taken(host));
        let to = kept.iter().copied().min_by_key(rank).expect("some host stays");
        transfers.push(Transfer::new(&shelved.spec, from, to, true));
    }
    transfers
}
