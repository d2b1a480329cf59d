//! The replay: it sees no future, plans as a live cluster would, and counts what happened.

use plimsoll_plan::{Detector, Fit, Order, Policy, Replay, Score, Settings};

use crate::scene::{DAY, Scene, noise, under};

/// Twelve unplaced VMs that burst at random. From index `turn` on, they do so at other times.
fn bursty(turn: usize) -> Scene {
    let mut scene = Scene::of_days(4);
    (0..6).for_each(|_| _ = scene.host(8.0));
    for vm in 0..12 {
        let stream = |index| if index < turn { vm } else { vm + 100 };
        scene.vm(None, 4, |index| if noise(stream(index), index / 20) < 0.3 { 3.0 + noise(vm, index) } else { 0.1 });
    }
    scene
}

#[test]
fn only_the_oracle_sees_the_future() {
    let blind = [Policy::Risk, Policy::History, Policy::Threshold(0.8), Policy::NSigma(2.0)];
    let classic = [Policy::Paper(Order::Largest, Fit::First), Policy::CloudSim(Detector::Lr)];
    let settings: Vec<Settings> = blind.into_iter().chain(classic).chain([Policy::Oracle]).map(under).collect();
    let turn = 3 * DAY + 1;
    let before_the_turn =
        |score: &Score| score.placements.iter().copied().filter(|at| at.after < turn).collect::<Vec<_>>();
    let (one, other) = (bursty(usize::MAX).replay(2 * DAY, &settings), bursty(turn).replay(2 * DAY, &settings));
    for (one, other) in one.iter().zip(&other) {
        let policy = one.settings.policy;
        assert_eq!(before_the_turn(one) == before_the_turn(other), policy != Policy::Oracle, "{policy}");
        assert_ne!(one.placements, other.placements, "{policy}");
    }
}

#[test]
fn a_policy_scores_the_same_alone_as_among_others() {
    let (scene, settings) = (bursty(0), [Policy::Risk, Policy::Static, Policy::NSigma(2.0), Policy::Oracle].map(under));
    for together in scene.replay(3 * DAY, &settings) {
        assert_eq!(scene.replay(3 * DAY, std::slice::from_ref(&together.settings)), [together]);
    }
}

#[test]
fn the_first_plan_of_a_replay_is_the_live_plan() {
    let scene = bursty(0);
    let mut fleet = scene.fleet();
    fleet.now = scene.grid.time(3 * DAY);
    scene.plan_for(&fleet, &Settings::default()).steps.iter().for_each(|step| fleet.apply(step));
    let placements = &scene.replay(3 * DAY, &[Settings::default()])[0].placements[..12];
    assert!(placements.iter().all(|first| fleet.vms[first.vm].location.host() == Some(first.host)));
}

/// Two VMs on one of two 8-core hosts go from 1 to 5 cores each, just after the plan at noon on the second day.
fn surprise() -> Scene {
    let mut scene = Scene::of_days(2);
    for _ in 0..2 {
        scene.host(8.0);
        scene.vm(Some(0), 6, |index| if index > DAY + 144 { 5.0 } else { 1.0 });
    }
    scene
}

#[test]
fn the_figures_of_one_surprise_are_those_worked_out_by_hand() {
    let score = &surprise().replay(DAY, &[under(Policy::Threshold(0.8))])[0];
    // Two cores go unmet for the three samples until the next plan, which wakes the second host.
    let host_samples = 288.0 + 141.0;
    assert_eq!(score.hosts(), host_samples / 288.0);
    assert_eq!(score.unmet_percent(), 100.0 * 6.0 / (144.0 * 2.0 + 144.0 * 10.0));
    assert_eq!(score.overflow_percent(), 100.0 * 3.0 / host_samples);
    assert_eq!((score.moves_per_day(), score.active_moves_per_day(), score.wakes), (1.0, 1.0, 1));
}

#[test]
fn booting_and_moving_prolong_an_overflow() {
    let mut scene = surprise();
    scene.cluster.hosts[1].boot_minutes = Some(20.0);
    let score = &scene.replay(DAY, &[Settings { move_minutes: 10.0, ..under(Policy::Threshold(0.8)) }])[0];
    assert_eq!(score.unmet.iter().filter(|&&cores| cores > 0.0).count(), 3 + 4 + 2);
    assert_eq!(score.hosts(), (288.0 + 141.0) / 288.0, "a booting host draws power");
}

#[test]
fn a_silent_vm_keeps_its_room_only_if_the_cluster_file_lists_it() {
    let mut scene = Scene::of_days(3);
    (0..2).for_each(|_| _ = scene.host(8.0));
    scene.steady(0, 5.0);
    scene.vm(None, 6, |index| if (DAY + 50..DAY + 100).contains(&index) { 5.0 } else { f32::NAN });
    let first_and_last = |scene: &Scene| {
        let hosts = scene.replay(DAY, &[under(Policy::History)]).remove(0).hosts_on;
        (hosts[0], hosts[60], hosts[hosts.len() - 1])
    };
    assert_eq!(first_and_last(&scene), (1, 2, 2));
    scene.cluster.vms.pop();
    assert_eq!(first_and_last(&scene), (1, 2, 1));
}

#[test]
fn it_says_first_what_there_is_to_save() {
    let mut scene = Scene::of_days(1);
    (0..4).for_each(|_| scene.host(8.0).memory_gib = Some(64.0));
    (0..5).for_each(|_| scene.steady(0, 1.0).memory_gib = Some(32.0));
    scene.cluster.spare_hosts = 1;
    let needs = Replay::new(&scene.trace(), &scene.cluster, 0, 15).unwrap().needs;
    let expected = "Memory needs 3 hosts, N+1 makes it 4, CPU needs 1 on average and 1 at the peak. \
        With 4 hosts there is next to nothing to save.";
    assert_eq!(needs.to_string(), expected);
}
