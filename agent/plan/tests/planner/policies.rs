//! What sets the policies apart: foresight, joint history, the price of a move, and the paper's choices.

use plimsoll_plan::policy::{Balance, Fit, JointHistory, Order, Paper, PresentLoad, Risk, Static, Threshold};
use plimsoll_plan::{GuestId, HostId, PowerState, Settings, Snapshot, plan};

use crate::scene::{DAY, Scene, noise, sleepers, under};

/// Two VMs that are busy from 09:00 to 12:00, and hosts that hold one of them then.
fn morning_jobs(boot_minutes: f64) -> Scene {
    let mut scene = Scene::of_days(11);
    for _ in 0..2 {
        scene.host(8.0).boot_minutes = Some(boot_minutes);
        scene.vm(Some(0), 6, |index| if (109..145).contains(&(index % DAY)) { 5.0 } else { 0.1 });
    }
    scene
}

#[test]
fn a_host_is_up_before_the_daily_peak_and_asleep_at_night() {
    for boot_minutes in [0.0, 10.0, 40.0] {
        let scores = morning_jobs(boot_minutes).replay(8 * DAY, &[under(Risk), under(Threshold(0.8))]);
        assert_eq!(scores[0].unmet_percent(), 0.0, "booting for {boot_minutes} minutes");
        assert!(scores[0].hosts() < 1.6, "{} hosts", scores[0].hosts());
        // The rival loses at least the first sample of each peak: 2 of about 410 core-samples a day.
        assert!(scores[1].unmet_percent() > 0.48);
    }
}

#[test]
fn a_host_is_not_emptied_hours_before_it_is_needed() {
    let mut scene = morning_jobs(0.0);
    scene.cluster.vms[1].host = Some("h1".into());
    let drains_at = |hour: usize| {
        let mut status = scene.status();
        status.now = scene.grid.time(9 * DAY + hour * 12);
        sleepers(&scene.plan_for(&status, &Settings::default())).len()
    };
    assert_eq!((drains_at(7), drains_at(18)), (0, 1));
}

#[test]
fn vms_that_burst_together_are_placed_apart() {
    let mut scene = Scene::of_days(7);
    (0..2).for_each(|_| _ = scene.host(16.0));
    for vm in 0..4 {
        // Two jobs, on two VMs each, that never run at once.
        scene.vm(None, 12, |index| if (noise(0, index / 4) * 10.0) as usize == vm / 2 { 12.0 } else { 0.0 });
    }
    for settings in [under(Risk), under(JointHistory), under(Static)] {
        let mut status = scene.status();
        scene.plan_for(&status, &settings).steps.iter().for_each(|step| status.apply(step));
        let host = |vm: usize| status.guests[GuestId(vm)].location.host().unwrap();
        assert!(host(0) != host(1) && host(2) != host(3), "{}", settings.policy);
    }
}

#[test]
fn of_two_equal_loads_the_one_with_less_memory_moves() {
    for memories in [[64.0, 4.0], [4.0, 64.0]] {
        let mut scene = Scene::of_days(2);
        for memory in memories {
            scene.host(8.0);
            scene.steady(0, 5.0).memory_gib = Some(memory);
        }
        assert_eq!(scene.plan().moves().map(|moved| memories[moved.guest.0]).collect::<Vec<_>>(), [4.0]);
    }
}

#[test]
fn a_lower_ceiling_buys_a_lower_risk() {
    let mut scene = Scene::of_days(7);
    for vm in 0..2 {
        scene.host(8.0);
        // Together they overflow by a hair, which costs too little for the prices to care.
        scene.vm(Some(0), 5, |index| if vm == 0 && noise(0, index) < 0.01 { 4.01 } else { 3.995 });
    }
    let risk_under = |risk| {
        scene.plan_for(&scene.status(), &Settings { risk, ..Settings::default() }).risks[HostId(0)].after.unwrap()
    };
    assert!(risk_under(0.2) > 0.005 && risk_under(0.002) == 0.0);
}

#[test]
fn the_papers_four_orders_and_two_fits_choose_as_it_says() {
    let mut scene = Scene::of_days(1);
    (0..3).for_each(|_| _ = scene.host(10.0));
    // Rounded up these are 4, 1, 3 and 3 cores: one too many.
    [3.5, 0.5, 2.5, 2.5].into_iter().for_each(|cores| _ = scene.steady(0, cores));
    scene.steady(1, 0.5);
    scene.steady(2, 5.5);
    let status = scene.status();
    let moves = |settings| {
        let outlook = scene.outlook(&status, &settings).with_activity(vec![0.5, 0.5, 0.9, 0.1, 0.5, 0.5]);
        crate::scene::moves(&plan(&Snapshot::new(&scene.fleet(), &status, &outlook, &settings)))
    };
    for (order, vm) in [(Order::Largest, 0), (Order::Smallest, 1), (Order::MostActive, 2), (Order::LeastActive, 3)] {
        assert_eq!(moves(under(Paper(order, Fit::First))), [(vm, 1)]);
    }
    assert_eq!(moves(under(Paper(Order::Largest, Fit::Best))), [(0, 2)]);
    assert_eq!(moves(under(PresentLoad(0.8))), [(0, 1)]);
}

#[test]
fn the_paper_merges_one_host_in_a_round_with_no_expansion() {
    let mut scene = Scene::of_days(1);
    for (host, cores) in [2.5, 0.5, 1.5].into_iter().enumerate() {
        scene.host(10.0);
        scene.steady(host, cores);
    }
    let (mut status, settings) = (scene.status(), under(Paper(Order::Largest, Fit::First)));
    (scene.cluster.rules.cooldown_minutes, scene.cluster.rules.packing_pause_minutes) = (0.0, 0.0);
    for expected in [1, 2] {
        let plan = scene.plan_for(&status, &settings);
        assert_eq!(sleepers(&plan), [expected]);
        plan.steps.iter().for_each(|step| status.apply(step));
    }
    assert_eq!(status.hosts[HostId(0)].power, PowerState::On);
}

#[test]
fn a_vm_that_has_just_moved_may_flee_a_saturated_host_but_only_once() {
    for (neighbour, has_fled, expected) in [(5.0, false, 1), (5.0, true, 0), (3.9, false, 0)] {
        let mut scene = Scene::of_days(2);
        (0..2).for_each(|_| scene.host(8.0).always_on = true);
        scene.steady(0, 4.0);
        scene.steady(0, neighbour).pinned = true;
        let mut status = scene.status();
        let (now, guest) = (status.now, &mut status.guests[plimsoll_plan::GuestId(0)]);
        (guest.moved, guest.moved_before) = (Some(now), has_fled.then_some(now));
        assert_eq!(scene.plan_for(&status, &under(PresentLoad(0.8))).moves().count(), expected, "{neighbour}");
    }
}

#[test]
fn a_second_host_is_woken_rather_than_a_crowd_of_idle_vms_moved() {
    let mut scene = Scene::of_days(2);
    for host in 0..2 {
        scene.host(16.0).always_on = true;
        scene.steady(host, 8.0).pinned = true;
        scene.steady(host, 6.0);
        (0..40).for_each(|_| _ = scene.steady(host, 0.1));
    }
    scene.host(16.0);
    scene.steady(2, 11.0).pinned = true;
    scene.host(7.0);
    scene.host(7.0);
    assert_eq!(scene.plan().moves().map(|moved| moved.guest.0).collect::<Vec<_>>(), [1, 43]);
}

#[test]
fn the_host_that_gathers_idle_vms_is_emptied_only_in_a_calm_fleet() {
    let sleepers_after_a_peak_of = |peak: f32| {
        let mut scene = Scene::of_days(4);
        scene.host(16.0);
        (0..100).for_each(|_| _ = scene.steady(0, 0.08));
        for host in 1..5 {
            scene.host(16.0);
            scene.steady(host, 10.0);
        }
        scene.host(16.0);
        scene.vm(Some(5), 16, |index| if index == DAY / 2 { peak } else { 15.9 });
        sleepers(&scene.plan())
    };
    assert_eq!((sleepers_after_a_peak_of(15.9), sleepers_after_a_peak_of(16.5)), (vec![0], vec![]));
}

#[test]
fn the_balancer_evens_out_hosts_that_differ_by_more_than_its_threshold() {
    let mut scene = Scene::of_days(1);
    (0..3).for_each(|_| _ = scene.host(10.0));
    [3.0, 3.0, 1.0].into_iter().for_each(|cores| _ = scene.steady(0, cores));
    scene.steady(1, 3.0);
    let steps = |imbalance| scene.plan_for(&scene.status(), &under(Balance(imbalance)));
    assert_eq!((crate::scene::moves(&steps(0.3)), sleepers(&steps(0.3))), (vec![(0, 2)], vec![]));
    assert_eq!(steps(0.75).steps, []);
}
