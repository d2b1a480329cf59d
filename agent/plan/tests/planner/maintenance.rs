//! What leaves a host in maintenance, and where it goes.

use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::{Goal, GuestId, HostId, Rule};
use plimsoll_site::{Facility, Need};

use crate::scene::{Scene, moves, under};

/// Three VMs of 8 GiB on the first of three hosts, which is in maintenance.
fn draining() -> Scene {
    let mut scene = Scene::of_days(3);
    scene.cluster.spare_hosts = 0;
    for host in 0..3 {
        scene.host(16.0).maintenance = host == 0;
        scene.steady(0, 0.5).memory_gib = Some(8.0);
    }
    scene
}

#[test]
fn huge_pages_are_counted_across_a_plan_and_not_again_as_memory() {
    let scene = draining();
    let (mut status, pages) = (scene.status(), Need { gib: 8.0, ..Need::new(Facility::HugePages, "2048 KiB") });
    status.goal = Goal::Maintain;
    for id in 0..3 {
        status.guests[GuestId(id)].takes = vec![pages.clone()];
        status.hosts[HostId(id)].memory_free_gib = Some(2.0);
        status.hosts[HostId(id)].offers.measure(pages.facility, Ok::<_, String>([(pages.name.clone(), 12.0)]));
    }
    let plan = scene.plan_for(&status, &under(JointHistory));
    let mut targets: Vec<usize> = moves(&plan).into_iter().map(|(_, to)| to).collect();
    targets.sort_unstable();
    assert_eq!(targets, [1, 2]);
    assert_eq!(Vec::from_iter(plan.left_behind.iter().map(|(_, why)| why.rule())), [Rule::Stock]);
}

#[test]
fn a_guest_that_may_go_down_gets_only_the_room_that_the_others_leave() {
    let mut scene = draining();
    scene.cluster.hosts.iter_mut().for_each(|host| host.memory_gib = Some(12.0));
    for dispensable in 0..3 {
        let mut status = scene.status();
        status.goal = Goal::Maintain;
        status.guests[GuestId(dispensable)].is_dispensable = true;
        let plan = scene.plan_for(&status, &under(JointHistory));
        assert_eq!(Vec::from_iter(plan.left_behind.iter().map(|(guest, _)| guest.0)), [dispensable]);
    }
}

#[test]
fn a_guest_needs_more_cores_on_a_slower_host() {
    for (speed, moved) in [(3000.0, 1), (1500.0, 0)] {
        let mut scene = Scene::of_days(3);
        let fast = scene.host(16.0);
        fast.maintenance = true;
        fast.speed = Some(3000.0);
        scene.host(16.0).speed = Some(speed);
        scene.steady(0, 6.0);
        scene.steady(1, 6.0);
        assert_eq!(moves(&scene.plan()).len(), moved);
    }
}
