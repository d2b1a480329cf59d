//! Failures that users of similar tools have reported, and the rules next to them.

use plimsoll_core::model::Emission;
use plimsoll_data::Grid;
use plimsoll_data::cluster::Group;
use plimsoll_data::cluster::rules::Watts;
use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::{
    GuestId, HostId, Location, Move, Observer, PowerState, Reason, Rule, Settings, Snapshot, Step, plan,
};
use plimsoll_site::{Maintenance, Obstacle};

use crate::scene::{DAY, Scene, model, noise, sleepers, under};

/// Two hosts of 16 cores, each with `vms` idle VMs.
fn two_idle_hosts(vms: usize) -> Scene {
    let mut scene = Scene::of_days(2);
    for host in 0..2 {
        scene.host(16.0);
        (0..vms).for_each(|_| _ = scene.steady(host, 0.05));
    }
    scene
}

#[test]
fn allocated_memory_keeps_idle_hosts_on() {
    let mut scene = two_idle_hosts(2);
    scene.cluster.vms.iter_mut().for_each(|vm| vm.memory_gib = Some(24.0));
    let mut plan_with = |installed, reserve| {
        scene.cluster.hosts.iter_mut().for_each(|host| host.memory_gib = Some(installed));
        scene.cluster.rules.memory_reserve_gib = reserve;
        scene.plan()
    };
    let plan = plan_with(64.0, 0.0);
    assert_eq!(plan.steps, []);
    assert_eq!(plan.blockers.iter().map(|(_, blocker)| blocker.rule()).collect::<Vec<_>>(), [Rule::Memory; 2]);
    assert_eq!(sleepers(&plan_with(100.0, 4.0)).len(), 1);
    assert_eq!(plan_with(100.0, 5.0).steps, []);
}

fn ten_steady_vms_and_a_second_host() -> Scene {
    let mut scene = Scene::of_days(2);
    scene.host(16.0);
    scene.host(16.0);
    (0..10).for_each(|_| _ = scene.vm(Some(0), 2, |_| 1.98));
    scene
}

#[test]
fn relief_stops_at_the_first_safe_state() {
    let plan = ten_steady_vms_and_a_second_host().plan();
    let moves: Vec<&Move> = plan.moves().collect();
    assert_eq!((plan.steps.len(), moves.len()), (2, 2));
    assert!(moves.iter().all(|moved| (moved.from.0, moved.to.0, moved.reason) == (0, 1, Reason::Overload)));
    let (from, to) = (moves[1].from_risk, moves[1].to_risk);
    assert!(from.before > Some(0.99) && from.after == Some(0.0) && to.after == Some(0.0), "{from:?} {to:?}");
    assert!(plan.overloaded.is_empty());
}

#[test]
fn with_every_host_full_nothing_moves() {
    let mut scene = ten_steady_vms_and_a_second_host();
    (0..8).for_each(|_| _ = scene.vm(Some(1), 2, |_| 1.98));
    let plan = scene.plan();
    assert_eq!((plan.overloaded[0].0, plan.overloaded.len(), plan.steps), (HostId(0), 1, vec![]));
}

/// The moves of 288 cycles on a host whose true risk is 1 − 0.95³, beside an idle host. Halfway, all is forgotten.
fn moves_at_the_brink(limit: f32, model_share: f32, is_noisy: bool) -> Vec<usize> {
    let mut scene = Scene::of_days(6);
    let (centre, scale) = (2.0f32, 0.001);
    let brink = (centre + 1.645 * scale).exp() - 1.0;
    scene.host(f64::from(brink) + 1.0);
    scene.host(16.0).always_on = true;
    scene.vm(Some(0), 8, |index| if is_noisy && noise(0, index) < 0.05 { brink + 0.003 } else { centre.exp() - 1.0 });
    scene.set_model("v0", model(Emission { c: centre, a: 0.0, b: 0.0, s: scale }));
    scene.steady(0, 1.0);
    scene.cluster.hosts[0].always_on = true;
    let mut settings = Settings { risk: limit, ..Settings::default() };
    settings.tuning.model_share = model_share;
    let (trace, fleet, mut status, mut moved) = (scene.trace(), scene.fleet(), scene.status(), Vec::new());
    for half in [3 * DAY..9 * DAY / 2, 9 * DAY / 2..6 * DAY] {
        status.guests.iter_mut().for_each(|vm| vm.moved = None);
        let mut observer = Observer::new(&trace, &fleet, std::slice::from_ref(&settings));
        observer.use_models(Some(&scene.models)).unwrap();
        for at in half.step_by(3) {
            status.now = scene.grid.time(at);
            let plan = plan(&Snapshot::new(&fleet, &status, &observer.outlook(&status).unwrap(), &settings));
            moved.extend(plan.moves().map(|moved| moved.guest.0));
            plan.steps.iter().for_each(|step| status.apply(step));
        }
    }
    moved
}

#[test]
fn sampling_noise_at_the_limit_moves_nothing() {
    let true_risk = 1.0 - 0.95f32.powi(3);
    assert_eq!(moves_at_the_brink(true_risk, 1.0, false).len(), 0);
    assert_eq!(moves_at_the_brink(true_risk - 0.05, 1.0, false).len(), 1);
}

#[test]
fn a_real_load_at_the_limit_bounces_no_vm() {
    let moved = moves_at_the_brink(1.0 - 0.95f32.powi(3), Settings::default().tuning.model_share, true);
    assert!(moved.len() <= 1, "{moved:?}");
}

#[test]
fn a_narrow_host_is_never_the_target_of_a_wide_vm() {
    let mut scene = Scene::of_days(2);
    scene.host(16.0).maintenance = true;
    scene.host(4.0).always_on = true;
    scene.vm(Some(0), 16, |_| 0.01);
    let plan = scene.plan();
    assert_eq!(plan.steps, []);
    assert_eq!(scene.words(&scene.status()).0[0], "v0 cannot move: no other host is wide enough for 16 vCPUs");
    assert_eq!(plan.unmet[0].rule(), Rule::Maintenance);
    scene.cluster.vms[0].vcpus = 4;
    assert_eq!(scene.plan().moves().count(), 1);
}

#[test]
fn a_move_under_way_holds_its_memory() {
    let mut scene = Scene::of_days(2);
    for host in 0..2 {
        scene.host(16.0).maintenance = true;
        scene.steady(host, 0.1).memory_gib = Some(24.0);
    }
    scene.host(16.0).memory_gib = Some(32.0);
    let (mut status, second) =
        (scene.status(), Step::Move(Move::new(GuestId(1), HostId(1), HostId(2), Reason::Maintenance)));
    let check = |status: &_| {
        scene.ask(status, &Settings::default(), |snapshot| snapshot.check(&second).map_err(|no| no.words(snapshot)))
    };
    assert_eq!(check(&status), Ok(()));
    status.guests[GuestId(0)].location = Location::Moving { from: HostId(0), to: HostId(2) };
    assert_eq!(check(&status).unwrap_err(), "v1 cannot go to h2: it needs 24 GiB of memory, and 8.0 GiB are free");
    assert_eq!(scene.plan_for(&status, &Settings::default()).steps, []);
}

#[test]
fn one_stuck_vm_stops_the_whole_drain_and_is_named() {
    let mut scene = two_idle_hosts(4);
    scene.cluster.hosts[1].always_on = true;
    for maintenance in [false, true] {
        let mut status = scene.status();
        status.hosts[HostId(0)].maintenance = maintenance.then_some(Maintenance::Drain);
        assert_eq!(scene.plan_for(&status, &Settings::default()).moves().count(), 4);
        status.guests[GuestId(2)].stuck = Some(Obstacle::Device("device".into()));
        let plan = scene.plan_for(&status, &Settings::default());
        assert_eq!(plan.steps, []);
        assert_eq!(scene.words(&status).0[0], "v2 cannot move: it has a passed-through device");
    }
}

/// The `planning` benchmark times this size.
#[test]
fn a_cluster_of_15_769_vms_is_consolidated() {
    let mut scene = Scene::of_days(1);
    (0..113).for_each(|_| scene.host(64.0).memory_gib = Some(1024.0));
    for vm in 0..15_769 {
        scene.vm(Some(vm % 113), 2, |index| 0.3 * noise(vm, index)).memory_gib = Some(6.5);
    }
    (scene.cluster.spare_hosts, scene.cluster.rules.packing_pause_minutes) = (1, 0.0);
    let plan = scene.plan();
    // 157 of these VMs fill a host's memory, so 101 hosts hold them all and one more is spare.
    assert_eq!((sleepers(&plan).len(), plan.unmet), (113 - 102, vec![]));
}

#[test]
fn a_host_at_102_watts_takes_2_448_kwh_a_day_at_any_step() {
    for step in [60, 300, 900, 3600] {
        let steps = 86_400 / step as usize;
        let mut scene = Scene::on(Grid::starting("2026-03-02T00:00:00Z".parse().unwrap(), step, steps + 1).unwrap());
        scene.host(4.0).watts = Some(Watts { idle: 86.0, full: 118.0, off: 0.0 });
        scene.steady(0, 2.0);
        let kwh = scene.replay(0, &[under(JointHistory)])[0].kwh;
        assert!((kwh - 2.448).abs() < 1e-9, "{kwh} kWh at a step of {step} s");
    }
}

#[test]
fn quorum_and_spares_keep_hosts_awake() {
    let mut scene = Scene::of_days(2);
    (0..5).for_each(|_| _ = scene.host(16.0));
    scene.steady(0, 1.0);
    assert_eq!(sleepers(&scene.plan()).len(), 4);
    scene.cluster.spare_hosts = 2;
    assert_eq!(sleepers(&scene.plan()).len(), 2);
    scene.cluster.rules.quorum = true;
    assert_eq!(sleepers(&scene.plan()).len(), 1);
}

#[test]
fn a_silent_host_is_neither_a_target_nor_woken() {
    let scene = ten_steady_vms_and_a_second_host();
    let mut status = scene.status();
    status.hosts[HostId(1)].power = PowerState::Unknown;
    let plan = scene.plan_for(&status, &Settings::default());
    assert_eq!((plan.steps, plan.risks[HostId(1)].before, plan.overloaded[0].0), (vec![], None, HostId(0)));
}

#[test]
fn a_stale_vm_keeps_room_for_all_its_vcpus() {
    let drains = |silent_steps: usize| {
        let mut scene = Scene::of_days(2);
        for host in 0..2 {
            scene.host(16.0);
            scene.vm(Some(host), 12, |index| if index + silent_steps > 2 * DAY { f32::NAN } else { 0.1 });
        }
        sleepers(&scene.plan()).len()
    };
    assert_eq!((drains(3), drains(24)), (1, 0));
}

#[test]
fn groups_are_mended_or_reported() {
    let mut scene = two_idle_hosts(2);
    let group = |vms: [&str; 2]| vec![Group { vms: vms.map(String::from).into(), ..Group::default() }];
    (scene.cluster.anti_affinity, scene.cluster.affinity) = (group(["v0", "v1"]), group(["v1", "v2"]));
    let (mut status, plan) = (scene.status(), scene.plan());
    plan.steps.iter().for_each(|step| status.apply(step));
    let host = |vm: usize| status.guests[GuestId(vm)].location;
    assert!(host(0) != host(1) && host(1) == host(2) && plan.unmet.is_empty(), "{plan:?}");

    scene.cluster.vms.iter_mut().for_each(|vm| vm.pinned = true);
    let unmet: Vec<String> = scene.words(&scene.status()).1;
    assert_eq!(unmet, ["v0 and v1 must stay apart, but share h0", "v1 and v2 must share a host, but do not"]);
}

#[test]
fn where_each_host_replicates_to_the_next_moves_to_the_replicas_restore_the_spare() {
    let mut scene = Scene::of_days(1);
    scene.cluster.spare_hosts = 1;
    for host in 0..4 {
        let spec = scene.host(32.0);
        spec.memory_gib = Some(240.0);
        spec.always_on = true;
        for gib in [16.0, 16.0, 16.0, 8.0, 8.0, 8.0, 8.0].into_iter().chain([4.0; 15]) {
            scene.steady(host, 0.1).memory_gib = Some(gib);
        }
    }
    let mut status = scene.status();
    for guest in status.guests.iter_mut() {
        let home = guest.location.host().unwrap().0;
        guest.cannot_restart = [2, 3].map(|ahead| plimsoll_plan::HostId((home + ahead) % 4)).into();
        guest.barred = guest.cannot_restart.iter().map(|&host| (host, plimsoll_site::Bar::NotReplicated)).collect();
    }
    // One is on its replica already, and its way back would help nothing.
    status.guests[plimsoll_plan::GuestId(0)].location = plimsoll_plan::Location::On(plimsoll_plan::HostId(1));
    let settings = under(plimsoll_plan::policy::JointHistory);
    let lacks = |status: &_| scene.ask(status, &settings, |snapshot| snapshot.reserves()[0].lack.is_some());
    assert!(lacks(&status));
    let plan = scene.plan_for(&status, &settings);
    plan.steps.iter().for_each(|step| status.apply(step));
    assert!(!lacks(&status) && plan.steps.len() <= 16, "{:?}", plan.steps.len());
}
