//! The replay: it sees no future, plans as a live cluster would, and counts what happened.

use plimsoll_plan::policy::{CloudSim, Fit, JointHistory, NSigma, Oracle, Order, Paper, Risk, Static, Threshold};
use plimsoll_plan::{Replay, Score, Settings};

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
    let settings = [
        under(Risk),
        under(JointHistory),
        under(Threshold(0.8)),
        under(NSigma(2.0)),
        under(Paper(Order::Largest, Fit::First)),
        under(CloudSim::Lr),
        under(Oracle),
    ];
    let turn = 3 * DAY + 1;
    let before_the_turn =
        |score: &Score| score.placements.iter().copied().filter(|at| at.after < turn).collect::<Vec<_>>();
    let (one, other) = (bursty(usize::MAX).replay(2 * DAY, &settings), bursty(turn).replay(2 * DAY, &settings));
    for (one, other) in one.iter().zip(&other) {
        let policy = one.settings.policy.name();
        assert_eq!(before_the_turn(one) == before_the_turn(other), policy != "oracle", "{policy}");
        assert_ne!(one.placements, other.placements, "{policy}");
    }
}

#[test]
fn a_policy_scores_the_same_alone_as_among_others() {
    let (scene, settings) = (bursty(0), [under(Risk), under(Static), under(NSigma(2.0)), under(Oracle)]);
    for together in scene.replay(3 * DAY, &settings) {
        assert_eq!(scene.replay(3 * DAY, std::slice::from_ref(&together.settings)), [together]);
    }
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
    let score = &surprise().replay(DAY, &[under(Threshold(0.8))])[0];
    // Two cores go unmet for one sample, after which a plan for relief wakes the second host.
    let host_samples = 288.0 + 143.0;
    assert_eq!(score.hosts(), host_samples / 288.0);
    assert_eq!(score.unmet_percent(), 100.0 * 2.0 / (144.0 * 2.0 + 144.0 * 10.0));
    assert_eq!(score.overflow_percent(), 100.0 / host_samples);
    assert_eq!((score.moves_per_day(), score.active_moves_per_day(), score.wakes), (1.0, 1.0, 1));
}

#[test]
fn booting_and_moving_prolong_an_overflow() {
    let mut scene = surprise();
    scene.cluster.hosts[1].boot_minutes = Some(20.0);
    let score = &scene.replay(DAY, &[Settings { move_minutes: Some(10.0), ..under(Threshold(0.8)) }])[0];
    assert_eq!(score.unmet.iter().filter(|&&cores| cores > 0.0).count(), 1 + 4 + 2);
    assert_eq!(score.hosts(), (288.0 + 143.0) / 288.0, "a booting host draws power");
}

#[test]
fn a_silent_vm_keeps_its_room_only_if_the_cluster_file_lists_it() {
    let mut scene = Scene::of_days(3);
    (0..2).for_each(|_| _ = scene.host(8.0));
    scene.steady(0, 5.0);
    scene.vm(None, 6, |index| if (DAY + 50..DAY + 100).contains(&index) { 5.0 } else { f32::NAN });
    let first_and_last = |scene: &Scene| {
        let hosts = scene.replay(DAY, &[under(JointHistory)]).remove(0).hosts_on;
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

#[test]
fn a_move_takes_the_time_that_its_memory_needs() {
    let mut scene = surprise();
    scene.cluster.vms.iter_mut().for_each(|vm| vm.memory_gib = Some(100.0));
    let short_samples = |scene: &Scene| {
        scene.replay(DAY, &[Settings::under(Threshold(0.8))])[0].unmet.iter().filter(|&&cores| cores > 0.0).count()
    };
    // 100 GiB with a quarter on top are 1,074 Gbit: under 2 minutes at 10 Gbit/s, and 18 at 1.
    assert_eq!(short_samples(&scene), 1);
    scene.cluster.rules.migration_gbit = 1.0;
    assert_eq!(short_samples(&scene), 1 + 4);
}

#[test]
fn an_outage_of_the_monitoring_moves_nothing_and_is_left_out_of_the_score() {
    let mut scene = Scene::of_days(4);
    for host in 0..4 {
        scene.host(8.0);
        scene.vm(Some(host % 2), 8, |index| if (2 * DAY + 1..=3 * DAY).contains(&index) { f32::NAN } else { 3.0 });
    }
    for is_listed in [true, false] {
        if !is_listed {
            scene.histories.iter_mut().for_each(|vm| vm.vcpus = Some(8));
            scene.cluster.vms.clear();
        }
        let score = &scene.replay(DAY, &[under(JointHistory)])[0];
        assert_eq!((score.hosts(), score.moves_per_day(), score.unmet_percent()), (2.0, 0.0, 0.0));
        assert!((33.3..33.7).contains(&score.unmeasured_percent()), "{}", score.unmeasured_percent());
    }
}

#[test]
fn the_cluster_file_says_where_a_vm_starts_whatever_the_trace_says() {
    let mut scene = Scene::of_days(2);
    (0..2).for_each(|_| _ = scene.host(8.0));
    scene.steady(1, 1.0);
    scene.histories[0].host = plimsoll_data::Timeline::constant("h0".into());
    assert_eq!(scene.replay(DAY, &[under(Static)])[0].placements[0].host.0, 1);
}
