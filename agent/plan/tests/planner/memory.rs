//! Memory: overcommit, hosts that run short, and making room.

use plimsoll_data::MEMORY_USED;
use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::{GuestId, HostId, Reason, Rule, Settings, Step};

use crate::scene::{DAY, Scene, counts, moves, sleepers, under};

/// Hosts of 100 GiB, each with idle VMs of these sizes.
fn holding(days: usize, hosts: &[&[f64]]) -> Scene {
    let mut scene = Scene::of_days(days);
    for (host, sizes) in hosts.iter().enumerate() {
        scene.host(16.0).memory_gib = Some(100.0);
        sizes.iter().for_each(|&gib| scene.steady(host, 0.1).memory_gib = Some(gib));
    }
    scene
}

/// Two hosts with two VMs of 40 GiB each, which use what `used` says at each index.
fn overcommitted(days: usize, ratio: f64, used: impl Fn(usize) -> f32) -> Scene {
    let mut scene = holding(days, &[&[40.0; 2], &[40.0; 2]]);
    scene.cluster.rules.memory_overcommit = ratio;
    scene
        .histories
        .iter_mut()
        .for_each(|vm| _ = vm.extra.insert(MEMORY_USED.into(), (0..=days * DAY).map(&used).collect()));
    scene
}

#[test]
fn overcommit_packs_by_the_peak_with_a_margin_and_within_its_ratio() {
    let packs = |scene: Scene| !sleepers(&scene.plan()).is_empty();
    assert!(packs(overcommitted(4, 2.0, |_| 22.0)));
    assert!(!packs(overcommitted(4, 2.0, |_| 23.0)), "four times 23 GiB and a tenth are over 100");
    assert!(!packs(overcommitted(4, 2.0, |index| if index == 7 { 30.0 } else { 5.0 })), "one old peak counts");
    assert!(!packs(overcommitted(4, 1.5, |_| 5.0)) && !packs(overcommitted(4, 1.0, |_| 5.0)));
}

#[test]
fn a_vm_with_little_history_none_lately_or_a_fresh_start_counts_at_its_full_size() {
    let peak = |scene: &Scene, uptime_seconds| {
        let mut status = scene.status();
        status.guests[GuestId(0)].uptime_seconds = uptime_seconds;
        scene.outlook(&status, &Settings::default()).loads[GuestId(0)].memory_peak_gib
    };
    assert_eq!(peak(&overcommitted(2, 2.0, |_| 5.0), None), None);
    assert_eq!(peak(&overcommitted(5, 2.0, |index| if index < 4 * DAY { 5.0 } else { f32::NAN }), None), None);
    let mut scene = overcommitted(4, 2.0, |_| 5.0);
    assert_eq!(peak(&scene, Some(60)), Some(5.0), "a migration restarts the uptime");
    scene.histories[0].usage[4 * DAY - 50..4 * DAY - 10].fill(f32::NAN);
    assert_eq!((peak(&scene, Some(3000)), peak(&scene, None), peak(&scene, Some(900_000))), (None, None, Some(5.0)));
}

#[test]
fn a_replay_counts_the_samples_short_of_memory_and_relieves_the_host() {
    let scene = overcommitted(6, 2.0, |index| if index > 5 * DAY { 30.0 } else { 10.0 });
    let score = &scene.replay(4 * DAY, &[under(JointHistory)])[0];
    assert_eq!((score.samples_short_of_memory, score.wakes, score.hosts_on[10]), (Some(3), 1, 1));
}

#[test]
fn a_host_that_runs_short_is_relieved_first_and_takes_no_guest() {
    let mut scene = holding(2, &[&[4.0, 16.0, 40.0], &[8.0], &[8.0]]);
    scene.cluster.hosts.iter_mut().for_each(|host| host.always_on = true);
    let mut status = scene.status();
    (status.hosts[HostId(0)].memory_free_gib, status.hosts[HostId(1)].memory_free_gib) = (Some(-6.0), Some(10.0));
    status.guests[GuestId(1)].moved = Some(status.now);
    assert_eq!(moves(&scene.plan_for(&status, &Settings::default())), [(1, 2)]);
}

/// Every host has 40 GiB free, and one VM has 60.
fn no_gap_for_the_largest() -> Scene {
    let mut scene = holding(2, &[&[60.0], &[20.0; 3], &[20.0; 3], &[20.0; 3]]);
    scene.cluster.hosts.iter_mut().for_each(|host| host.always_on = true);
    scene
}

#[test]
fn one_move_mends_n_plus_1() {
    let mut scene = no_gap_for_the_largest();
    scene.cluster.spare_hosts = 1;
    let plan = scene.plan();
    assert_eq!(plan.moves().map(|moved| moved.reason).collect::<Vec<_>>(), [Reason::Rule(Rule::Spare)]);
    assert_eq!(plan.unmet, []);

    scene.cluster.vms.iter_mut().for_each(|vm| vm.pinned = true);
    let lack = "if h0 failed, v0 needs 60.0 GiB of memory, and no host that may run it would have more than 40.0 free";
    assert!(scene.words(&scene.status()).1[0].ends_with(lack));
}

#[test]
fn room_is_made_for_a_large_new_vm_and_for_a_drain() {
    let mut scene = no_gap_for_the_largest();
    scene.cluster.hosts[0].maintenance = true;
    assert_eq!(scene.plan().moves().map(|moved| moved.reason).collect::<Vec<_>>(), [Reason::Room, Reason::Maintenance]);
    scene.cluster.vms[0].host = None;
    assert!(matches!(scene.plan().steps[..], [Step::Move(_), Step::Place { .. }]));
}

#[test]
fn the_spare_gets_a_share_of_the_guests() {
    let mut scene = holding(2, &[&[10.0; 8], &[]]);
    scene.cluster.spare_hosts = 1;
    assert_eq!(counts(&scene.after(&scene.plan())), [5, 3]);
}

#[test]
fn a_guests_last_refuge_stays_on_and_one_that_has_none_is_exempt() {
    let mut scene = holding(2, &[&[8.0, 8.0], &[8.0], &[], &[]]);
    scene.cluster.spare_hosts = 1;
    let mut status = scene.status();
    status.guests[GuestId(0)].cannot_restart = vec![HostId(1), HostId(2)];
    status.guests[GuestId(1)].cannot_restart = vec![HostId(1), HostId(2), HostId(3)];
    let plan = scene.plan_for(&status, &Settings::default());
    assert!(sleepers(&plan).contains(&2) && !sleepers(&plan).contains(&3), "{plan:?}");
    assert_eq!((plan.exempt, plan.unmet), (vec![GuestId(1)], vec![]));
}

#[test]
fn used_memory_that_stops_coming_moves_nothing_and_is_reported() {
    let mut scene = overcommitted(4, 2.0, |index| if index < 4 * DAY - 30 { 5.0 } else { f32::NAN });
    scene.cluster.vms.iter_mut().for_each(|vm| vm.host = Some("h0".into()));
    assert_eq!(scene.plan().moves().count(), 0);
    assert!(scene.words(&scene.status()).1[0].contains("too little known of their used memory"));
}

#[test]
fn a_host_in_maintenance_that_cannot_be_emptied_still_loses_all_that_can_move() {
    let mut scene = holding(2, &[&[1.0, 60.0, 60.0], &[], &[]]);
    (scene.cluster.hosts[0].maintenance, scene.cluster.vms[0].pinned) = (true, true);
    (0..2).for_each(|_| _ = scene.steady(0, 9.0));
    assert_eq!(
        scene.plan().moves().map(|moved| moved.reason).collect::<Vec<_>>(),
        [Reason::Rule(Rule::Memory), Reason::Maintenance, Reason::Maintenance, Reason::Maintenance]
    );
}
