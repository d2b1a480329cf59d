//! Unknown is neither idle nor busy, and an agent's word counts.

use plimsoll_plan::{Glimpse, GuestId, HostId, Reason, Settings, StatedRisk, Status};

use crate::scene::{DAY, Scene, moves, noise, sleepers};

/// Three hosts of 16 cores, the first with four VMs of about 3 cores, and the others with one small VM each.
fn one_busy_host() -> Scene {
    let mut scene = Scene::of_days(2);
    (0..3).for_each(|_| scene.host(16.0).always_on = true);
    (0..4).for_each(|vm| _ = scene.vm(Some(0), 8, |index| 3.0 + 0.1 * noise(vm, index)));
    (1..3).for_each(|host| _ = scene.steady(host, 0.5));
    scene
}

fn with_agent(scene: &Scene, host: usize, probability: f32, is_guess: bool) -> Status {
    let mut status = scene.status();
    status.hosts[HostId(host)].risk = Some(StatedRisk { probability, is_guess });
    status
}

#[test]
fn a_plan_never_states_less_than_the_agent_and_acts_on_its_word() {
    let scene = one_busy_host();
    assert_eq!(scene.plan().steps, []);
    for (said, expected_moves) in [(0.1, 0), (0.6, 1), (0.99, 1)] {
        let plan = scene.plan_for(&with_agent(&scene, 0, said, false), &Settings::default());
        assert!(plan.risks[HostId(0)].before >= Some(said), "{plan:?}");
        assert_eq!(plan.moves().filter(|moved| moved.reason == Reason::Overload).count(), expected_moves, "{said}");
    }
}

#[test]
fn a_risk_that_rests_on_a_guess_or_contradicts_the_samples_moves_nothing_and_bars_arrivals() {
    let mut scene = one_busy_host();
    assert_eq!(scene.plan_for(&with_agent(&scene, 0, 0.99, true), &Settings::default()).steps, []);
    (scene.cluster.hosts[0].maintenance, scene.cluster.hosts[2].cores) = (true, 32.0);
    for is_guess in [false, true] {
        let plan = scene.plan_for(&with_agent(&scene, 1, 0.99, is_guess), &Settings::default());
        assert_eq!(plan.risks[HostId(1)].before, Some(0.99));
        assert!(moves(&plan).len() == 4 && moves(&plan).iter().all(|&(guest, to)| guest < 4 && to == 2), "{plan:?}");
    }
}

#[test]
fn a_hosts_own_load_takes_from_its_cores() {
    let (scene, settings) = (one_busy_host(), Settings::default());
    let mut status = scene.status();
    status.hosts[HostId(0)].capacity = Some(7.0);
    assert_eq!(scene.plan_for(&status, &settings).moves().count(), 2);
}

#[test]
fn guests_with_no_history_drive_no_neighbour_away() {
    for glimpse in [None, Some(Glimpse::Instant(0.01)), Some(Glimpse::HostsOwn)] {
        let mut scene = one_busy_host();
        (0..6).for_each(|_| _ = scene.vm(Some(0), 8, |_| f32::NAN));
        let mut status = scene.status();
        status.guests.iter_mut().skip(6).for_each(|guest| guest.glimpse = glimpse);
        let plan = scene.plan_for(&status, &Settings::default());
        assert_eq!((plan.steps, plan.overloaded), (vec![], vec![]));
        assert_eq!(plan.risks[HostId(0)].before, glimpse.map(|_| 0.0));
    }
}

#[test]
fn a_vm_that_has_just_started_drives_no_neighbour_away() {
    let mut scene = one_busy_host();
    scene.vm(Some(0), 16, |index| if index > 2 * DAY - 3 { 0.2 } else { f32::NAN });
    scene.models.vms.remove("v6");
    assert_eq!(scene.plan().steps, []);
}

#[test]
fn old_samples_make_a_host_unknown_and_stop_every_shutdown() {
    let mut scene = Scene::of_days(2);
    (0..3).for_each(|_| _ = scene.host(16.0));
    scene.steady(0, 0.5);
    for (minutes, is_known) in [(15, true), (30, false), (110, false), (100_000, false)] {
        let mut status = scene.status();
        status.now += jiff::SignedDuration::from_mins(minutes);
        let plan = scene.plan_for(&status, &Settings::default());
        assert_eq!(
            (plan.risks[HostId(0)].before.is_some(), sleepers(&plan).len()),
            (is_known, 2 * usize::from(is_known)),
            "{minutes}"
        );
    }
}

#[test]
fn a_host_that_the_hypervisor_sees_busy_is_unknown_and_one_that_is_saturated_is_relieved() {
    let scene = one_busy_host();
    let mut status = scene.status();
    status.guests[GuestId(4)].glimpse = Some(Glimpse::Instant(12.0));
    assert_eq!(scene.plan_for(&status, &Settings::default()).risks[HostId(1)].before, None);

    status.guests.iter_mut().take(4).for_each(|guest| guest.glimpse = Some(Glimpse::Minute(3.9)));
    status.hosts[HostId(0)].saturated = true;
    assert_eq!(moves(&scene.plan_for(&status, &Settings::default())), [(0, 2)]);
}

#[test]
fn a_high_risk_that_rests_on_a_guess_stops_every_shutdown() {
    let mut scene = one_busy_host();
    scene.host(16.0);
    let asleep = |said| sleepers(&scene.plan_for(&with_agent(&scene, 1, said, true), &Settings::default()));
    assert_eq!((asleep(0.3), asleep(0.98)), (vec![3], vec![]));
}

#[test]
fn one_reading_of_a_booting_vm_drives_no_neighbour_away() {
    let mut scene = one_busy_host();
    scene.vm(Some(0), 8, |_| f32::NAN);
    let mut status = scene.status();
    for (uptime, expected) in [(30, 0), (7200, 1)] {
        let guest = &mut status.guests[GuestId(6)];
        (guest.glimpse, guest.uptime_seconds) = (Some(Glimpse::Instant(6.0)), Some(uptime));
        assert_eq!(scene.plan_for(&status, &Settings::default()).moves().count(), expected);
    }
}

#[test]
fn one_reading_near_a_hosts_cores_is_no_ground_for_a_risk_of_zero() {
    let mut scene = Scene::of_days(2);
    scene.host(16.0);
    scene.vm(Some(0), 16, |_| f32::NAN);
    let mut status = scene.status();
    for (cores, risk) in [(8.0, Some(0.0)), (15.0, None), (17.0, Some(1.0))] {
        status.guests[GuestId(0)].glimpse = Some(Glimpse::Minute(cores));
        let stated = scene.plan_for(&status, &Settings::default()).risks[HostId(0)].before;
        assert_eq!(stated.map(f32::round), risk, "{cores}");
    }
}
