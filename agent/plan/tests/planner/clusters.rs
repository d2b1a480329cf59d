//! Several clusters in one file.

use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::{GuestId, HostId, Move, Reason, Rule, Step};

use crate::scene::{Scene, moves, sleepers, under};

/// Hosts of 8 cores, each in its cluster.
fn scene(clusters: &[&str]) -> Scene {
    let mut scene = Scene::of_days(3);
    clusters.iter().for_each(|&name| scene.host(8.0).cluster = Some(name.into()));
    scene.cluster.spare_hosts = 1;
    scene
}

#[test]
fn each_cluster_keeps_its_own_spare() {
    let mut scene = scene(&["a", "b", "a", "b", "a", "b"]);
    [0, 1].into_iter().for_each(|host| _ = scene.steady(host, 1.0));
    let mut asleep = sleepers(&scene.plan());
    asleep.sort_unstable();
    assert_eq!(asleep, [4, 5]);
}

#[test]
fn no_vm_leaves_its_cluster_in_a_plan_a_replay_or_the_check_before_a_step() {
    let mut scene = scene(&["a", "b", "b"]);
    [0, 0].into_iter().for_each(|host| _ = scene.steady(host, 6.0));
    let (plan, status, settings) = (scene.plan(), scene.status(), under(JointHistory));
    assert_eq!((moves(&plan), plan.overloaded.len()), (vec![], 1));
    assert!(scene.words(&status).1[0].starts_with("in a, the hosts in service cannot take over"));
    assert_eq!(scene.replay(2 * 288, std::slice::from_ref(&settings))[0].moves_per_day(), 0.0);
    let across = Step::Move(Move::new(GuestId(0), HostId(0), HostId(1), Reason::Overload));
    assert_eq!(scene.ask(&status, &settings, |snapshot| snapshot.check(&across)).unwrap_err().rule(), Rule::State);
}
