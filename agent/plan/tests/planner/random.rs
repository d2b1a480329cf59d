//! Small clusters with every kind of rule.

use std::collections::BTreeSet;

use plimsoll_data::MEMORY_USED;
use plimsoll_data::cluster::{Domain, Group};
use plimsoll_plan::{HostId, Location, Packing, PowerState, Status};
use plimsoll_site::Bar;

use crate::scene::{Scene, noise};

/// The share of its memory that each VM uses.
pub(crate) const USED: f64 = 0.5;

/// A cluster in any state, also one that breaks its rules, at midnight.
pub(crate) fn random_cluster(seed: usize, hosts: usize, vms: usize) -> (Scene, Status) {
    let mut draws = 0..;
    let mut below = |count: usize| (noise(seed, draws.next().unwrap()) * count as f32) as usize;
    let overcommit = [1.0, 1.0, 1.0, 1.0, 1.5, 3.0][below(6)];
    let mut scene = Scene::of_days(if overcommit > 1.0 { 3 } else { 1 });
    for _ in 0..hosts {
        let host = scene.host([4.0, 8.0, 16.0][below(3)]);
        (host.memory_gib, host.rack) = ([None, Some(34.0), Some(66.0)][below(3)], Some(format!("r{}", below(4))));
        (host.maintenance, host.always_on, host.votes) = (below(8) == 0, below(8) == 0, Some(1 + below(6) as u32 / 5));
    }
    let (busyness, len) = ([0.1, 0.4, 1.0][below(3)], scene.grid.len());
    for vm in 0..vms {
        let (vcpus, samples) = ([1, 2, 4, 8][below(4)], [0, len - 100].get(below(24)).copied().unwrap_or(len));
        let load =
            |index| if index < samples { busyness * vcpus as f32 * noise(seed + vm, index / 30) } else { f32::NAN };
        let (spec, gib) = (scene.vm((below(8) > 0).then(|| below(hosts)), vcpus, load), [1.0, 4.0, 16.0][below(3)]);
        (spec.memory_gib, spec.pinned) = (Some(gib), below(12) == 0);
        scene.histories[vm].extra.insert(MEMORY_USED.into(), vec![(USED * gib) as f32; len]);
    }
    let cluster = &mut scene.cluster;
    cluster.spare_hosts = [0, 0, 1, 1, 2][below(5)];
    let rules = &mut cluster.rules;
    (rules.memory_reserve_gib, rules.quorum, rules.memory_overcommit) = (2.0, below(4) == 0, overcommit);
    rules.max_moves = [None, None, Some(1), Some(4)][below(4)];
    (rules.max_moves_per_hour, rules.min_hosts) = ((below(5) == 0).then_some(4), (below(6) == 0).then_some(3));
    (rules.max_vms_per_host, rules.max_vcpus_per_core) = ((below(5) == 0).then_some(5), (below(5) == 0).then_some(2.0));
    rules.packing_pause_minutes = [0.0, 60.0][below(2)];
    let by_day = || Some(vec!["08:00-18:00".parse().unwrap()]);
    (cluster.schedule.packing, cluster.schedule.power) =
        (by_day().filter(|_| below(6) == 0), by_day().filter(|_| below(6) == 0));
    cluster.schedule.relief_anytime = below(3) > 0;
    for (kind, groups) in
        [&mut cluster.affinity, &mut cluster.anti_affinity, &mut cluster.host_rules].into_iter().enumerate()
    {
        for _ in 0..below(3) {
            let vms = BTreeSet::from_iter((0..2 + below(2)).map(|_| format!("v{}", below(vms)))).into_iter().collect();
            let (some_hosts, is_only): (Vec<_>, _) =
                ((0..2).map(|_| format!("h{}", below(hosts))).collect(), below(2) == 0);
            groups.push(match kind {
                1 => Group {
                    vms,
                    soft: below(5) == 0,
                    by: if below(4) == 0 { Domain::Rack } else { Domain::Host },
                    ..Group::default()
                },
                2 if is_only => Group { vms, only_on: some_hosts, ..Group::default() },
                2 => Group { vms, not_on: some_hosts, ..Group::default() },
                _ => Group { vms, ..Group::default() },
            });
        }
    }

    let mut status = scene.status();
    for host in status.hosts.ids() {
        let is_empty = status.guests.iter().all(|guest| guest.location != Location::On(host));
        let states = if is_empty {
            [PowerState::Asleep, PowerState::Asleep, PowerState::Booting]
        } else {
            [PowerState::Unknown, PowerState::On, PowerState::On]
        };
        status.hosts[host].power = states.get(below(7)).copied().unwrap_or(PowerState::On);
        status.hosts[host].woken = (below(10) == 0).then_some(status.now);
    }
    status.recent_moves = vec![status.now; below(4)];
    status.packing = (below(6) == 0).then(|| Packing { at: status.now, host: HostId(below(hosts)) });
    for guest in status.guests.iter_mut() {
        let other = HostId(below(hosts));
        match (below(25), guest.location) {
            (0, _) => guest.location = Location::Absent,
            (1, _) => guest.moved = Some(status.now),
            (2, _) => guest.barred.push((other, Bar::OtherCpu("older".into()))),
            (3, _) => guest.cannot_restart.push(other),
            (4, Location::On(from)) if from != other && status.hosts[other].power == PowerState::On => {
                guest.location = Location::Moving { from, to: other };
            }
            _ => {}
        }
    }
    (scene, status)
}
