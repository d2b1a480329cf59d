//! When the planner acts and how fast, and the operator's own rules.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::rules::Watts;
use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::{Goal, Score, Settings};

use crate::scene::{DAY, Scene, counts, moves, sleepers, under};

/// Five hosts of 16 cores with six idle VMs each, for four days from a Monday, under these keys of a cluster file.
fn idle_cluster(keys: &str) -> Scene {
    let mut scene = Scene::of_days(4);
    for host in 0..5 {
        scene.host(16.0).rack = Some(format!("r{}", host / 2));
        (0..6).for_each(|_| _ = scene.steady(host, 0.1));
    }
    let hosts: String = (0..5).map(|host| format!("[[host]]\nname = 'h{host}'\ncores = 1\nrack = 'r'\n")).collect();
    let file: Cluster = format!("spare_hosts = 0\n{keys}\n{hosts}").parse().unwrap();
    scene.cluster = Cluster { hosts: scene.cluster.hosts, vms: scene.cluster.vms, ..file };
    scene
}

/// A replay from Tuesday noon, and the index after which each move was made.
fn replayed(scene: &Scene) -> (Score, Vec<usize>) {
    let score = scene.replay(DAY + 144, &[under(JointHistory)]).remove(0);
    let moves = score.placements[scene.cluster.vms.len()..].iter().map(|arrival| arrival.after).collect();
    (score, moves)
}

#[test]
fn packing_empties_one_host_an_hour_and_no_vm_moves_twice_for_it() {
    let (score, mut moves) = replayed(&idle_cluster(""));
    assert_eq!((score.first_packing_moves, score.later_moves_per_day(), score.hosts_on.last()), (24, 0.0, Some(&1)));
    moves.dedup();
    assert_eq!(moves, [0, 12, 24, 36].map(|later| DAY + 144 + later));
    assert_eq!(sleepers(&idle_cluster("[rules]\npacking_pause_minutes = 0").plan()).len(), 4);
}

#[test]
fn a_drain_spans_plans_within_the_window_and_the_hourly_limit() {
    let (score, moves) = replayed(&idle_cluster(
        "[rules]\nmax_moves_per_hour = 4\nmin_hosts = 2\n[schedule]\npacking = ['22:00-02:00']",
    ));
    assert!(moves.iter().all(|after| !(24..264).contains(&(after % DAY))), "{moves:?}");
    assert!(moves.windows(5).all(|five| five[4] - five[0] >= 12), "{moves:?}");
    assert_eq!((moves.len(), score.hosts_on.last()), (18, Some(&2)));
    assert_eq!(idle_cluster("[rules]\nmax_moves = 2").plan().moves().count(), 2);
}

#[test]
fn an_emptied_host_waits_for_the_power_window_and_a_freeze_stops_both() {
    let (score, moves) = replayed(&idle_cluster("[schedule]\npower = ['Wed 09:00-17:00']"));
    let nine = DAY - 144 + 9 * 12;
    assert_eq!((moves.len(), score.hosts_on[nine - 1], score.hosts_on[nine]), (24, 5, 1));
    let (score, moves) = replayed(&idle_cluster("[[schedule.freeze]]\nfrom = 2026-03-03\nuntil = 2026-03-06"));
    assert_eq!((moves.len(), score.hosts()), (0, 5.0));
}

#[test]
fn relief_runs_outside_the_window_unless_forbidden() {
    for (anytime, expected) in [(true, 1), (false, 0)] {
        let mut scene = idle_cluster(&format!("[schedule]\npacking = ['Sun']\nrelief_anytime = {anytime}"));
        (0..2).for_each(|_| _ = scene.steady(0, 9.0));
        assert_eq!(scene.plan().moves().count(), expected);
    }
}

#[test]
fn keep_packs_at_once_and_switches_nothing_off() {
    let scene = idle_cluster("[rules]\nmax_moves_per_hour = 1\n[schedule]\npacking = []");
    let mut status = scene.status();
    status.goal = Goal::Keep(2);
    let plan = scene.plan_for(&status, &Settings::default());
    assert_eq!((plan.moves().count(), plan.idle.len(), sleepers(&plan).len()), (18, 3, 0));
}

#[test]
fn limits_on_vms_and_vcpus_hold_hosts_on() {
    for keys in ["max_vms_per_host = 10", "max_vcpus_per_core = 0.625"] {
        assert_eq!(replayed(&idle_cluster(&format!("[rules]\n{keys}"))).0.hosts_on.last(), Some(&3), "{keys}");
    }
}

#[test]
fn host_rules_and_racks_are_mended() {
    let closed = "[schedule]\npacking = []\n";
    let plan = idle_cluster(&format!("{closed}[[host_rule]]\npatterns = ['V?']\nonly_on = ['h0', 'h4']")).plan();
    assert!(moves(&plan).len() == 4 && moves(&plan).iter().all(|&(guest, to)| (6..10).contains(&guest) && to % 4 == 0));
    let plan = idle_cluster(&format!("{closed}[[anti_affinity]]\nvms = ['v0', 'v6', 'v12']\nby = 'rack'")).plan();
    assert!(matches!(moves(&plan)[..], [(0 | 6, 4)]), "{plan:?}");
}

#[test]
fn a_soft_rule_is_met_where_it_can_be_and_keeps_no_host_on() {
    let soft = "[[anti_affinity]]\nvms = ['v0', 'v1', 'v2']\nsoft = true";
    let scene = idle_cluster(&format!("[rules]\nmin_hosts = 5\n{soft}"));
    assert_eq!(scene.plan().moves().count(), 2);
    assert_eq!(replayed(&idle_cluster(soft)).0.hosts_on.last(), Some(&1));
}

#[test]
fn a_group_with_more_vms_than_hosts_is_spread_evenly() {
    for (vms, expected) in [(4, [1, 1, 2]), (6, [2, 2, 2]), (8, [2, 3, 3])] {
        let mut scene = Scene::of_days(2);
        (0..3).for_each(|_| _ = scene.host(16.0));
        (0..vms).for_each(|_| _ = scene.steady(0, 0.1));
        scene.cluster.anti_affinity = "[[anti_affinity]]\npatterns = ['*']".parse::<Cluster>().unwrap().anti_affinity;
        let mut counts = counts(&scene.after(&scene.plan()));
        counts.sort_unstable();
        assert_eq!(counts, expected);
    }
}

#[test]
fn frugal_hosts_are_kept_whatever_their_order_and_wherever_the_vms_start() {
    for (frugal, starts) in [([0, 1], [0, 1, 2, 3]), ([2, 3], [0, 1, 2, 3]), ([2, 3], [0, 0, 1, 1])] {
        let mut scene = Scene::of_days(4);
        for (host, start) in starts.into_iter().enumerate() {
            let idle = if frugal.contains(&host) { 100.0 } else { 400.0 };
            scene.host(16.0).watts = Some(Watts { idle, full: idle, off: 0.0 });
            (0..2).for_each(|_| _ = scene.steady(start, 3.0));
        }
        let watts = 1000.0 * replayed(&scene).0.kwh / 60.0;
        assert!((200.0..210.0).contains(&watts), "{watts} W with {frugal:?} frugal, from {starts:?}");
    }
}

#[test]
fn a_vm_with_no_other_host_and_a_group_too_large_to_move_hold_only_their_own_host_on() {
    let mut scene = idle_cluster("[[host_rule]]\nvms = ['v0']\nonly_on = ['h0', 'h4']");
    (scene.cluster.spare_hosts, scene.cluster.hosts[4].maintenance) = (1, true);
    assert_eq!(replayed(&scene).0.hosts_on.last(), Some(&3), "h0, a spare, and the one in maintenance");
    let scene = idle_cluster("[rules]\nmax_moves = 2\n[[affinity]]\nvms = ['v0', 'v1', 'v2']");
    assert_eq!(replayed(&scene).0.hosts_on.last(), Some(&1));
}

#[test]
fn a_drain_reunites_a_split_group_outside_the_window_and_an_obstacle_is_named() {
    let mut scene = idle_cluster("[schedule]\npacking = []\nrelief_anytime = false\n[[affinity]]\nvms = ['v0', 'v6']");
    scene.cluster.hosts[0].maintenance = true;
    assert_eq!((moves(&scene.plan())[0], scene.plan().moves().count()), ((0, 1), 6));

    let plan = idle_cluster("[rules]\nmax_vms_per_host = 6\n[[host_rule]]\nvms = ['v0']\nnot_on = ['h0']").plan();
    assert_eq!(plan.obstacles.len() + plan.moves().filter(|moved| moved.guest.0 == 0).count(), 1, "{plan:?}");
}
