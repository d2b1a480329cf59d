//! The migrations from today's placement to another, in an order in which each finds room.

use plimsoll_data::Cluster;

use super::Case;
use super::rules::Inputs;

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
    /// No order was found in which there is room for it, so it must be stopped until the other moves are done.
    pub stopped: bool,
}

/// `goal` has the case's VMs, each on a host. VMs that have no host today do not move.
pub(super) fn transfers(case: &Case, goal: &Cluster) -> Vec<Transfer> {
    let mut both = case.cluster.clone();
    both.hosts.extend(goal.hosts.iter().filter(|host| case.cluster.host(&host.name).is_none()).cloned());
    // A group is apart while it moves, VM by VM.
    both.affinity.clear();
    let inputs = Inputs::new(case, &both);
    let picture = inputs.picture();
    let target = |vm: usize| both.hosts.iter().position(|host| Some(&host.name) == goal.vms[vm].host.as_ref());
    let mut seating = picture.empty();
    (0..both.vms.len()).for_each(|vm| seating.put(&[vm], picture.home(vm)));
    let route = |vm| Some(Route { vm, from: picture.home(vm)?, to: target(vm)?, is_parked: false });
    let mut left: Vec<Route> = (0..both.vms.len()).filter_map(route).filter(|route| route.from != route.to).collect();
    // Hosts that stay make room first, and then the others are emptied one by one.
    left.sort_by_key(|route| (goal.host(&both.hosts[route.from].name).is_none(), route.from));

    let (mut done, mut stopped) = (Vec::new(), Vec::new());
    let transfer = |route: &Route, to: usize, stopped| {
        let (vm, name) = (&both.vms[route.vm], |host: usize| both.hosts[host].name.clone());
        Transfer { vm: vm.name.clone(), id: vm.id().into(), from: name(route.from), to: name(to), stopped }
    };
    while !left.is_empty() {
        let before = left.len();
        left.retain(|route| {
            let has_room = seating.admits(route.to, &[route.vm]).is_ok();
            if has_room {
                seating.put(&[route.vm], Some(route.to));
                done.push(transfer(route, route.to, false));
            }
            !has_room
        });
        if left.len() < before {
            continue;
        }
        // Each waits for another. One that is in the way steps aside to any host with room, or else is stopped.
        let in_the_way = |&at: &usize| left.iter().any(|other| other.to == left[at].from);
        let detour = (0..left.len()).filter(|&at| !left[at].is_parked).filter(in_the_way).find_map(|at| {
            let mut hosts = (0..both.hosts.len()).filter(|&host| left.iter().all(|route| route.to != host));
            Some((at, hosts.find(|&host| host != left[at].from && seating.admits(host, &[left[at].vm]).is_ok())?))
        });
        if let Some((at, host)) = detour {
            seating.put(&[left[at].vm], Some(host));
            done.push(transfer(&left[at], host, false));
            (left[at].from, left[at].is_parked) = (host, true);
        } else {
            let route = left.remove((0..left.len()).find(in_the_way).unwrap_or(0));
            seating.put(&[route.vm], None);
            stopped.push(transfer(&route, route.to, true));
        }
    }
    done.extend(stopped);
    done
}

struct Route {
    vm: usize,
    from: usize,
    to: usize,
    is_parked: bool,
}
