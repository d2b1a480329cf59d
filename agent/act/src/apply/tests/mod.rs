//! `apply` through every failure, and killed at every moment.

mod rig;

use std::panic::{self, AssertUnwindSafe};

use plimsoll_core::units::Probability;
use plimsoll_drivers::simulated::{Supply, World};
use plimsoll_site::PowerState;

use self::rig::{Fate, Rig, start_guest};
use super::*;
use crate::Request;

#[test]
fn killed_at_any_moment_a_second_run_finishes_and_repeats_nothing() {
    for fuse in 0.. {
        let rig = Rig::new();
        rig.world(|world| world.guests.remove("c"));
        rig.apply(&rig.plan("-h3")).unwrap();
        let plan = rig.plan("+h3 a>h3 b>h1 -h2");
        if !rig.apply_and_die(&plan, fuse) {
            println!("killed at each of {fuse} moments");
            return assert!(fuse > 80, "the run had only {fuse} moments");
        }
        rig.apply(&plan).unwrap_or_else(|error| panic!("killed at {fuse}: {error}"));
        assert_eq!(
            rig.requests(),
            "off h3, on h3, move a, hand over a, move b, hand over b, off h2",
            "killed at {fuse}"
        );
        let state = rig.state();
        assert_eq!((state.sleepers.keys().collect::<Vec<_>>(), state.moved.len()), (vec![&"h2".to_owned()], 2));
    }
}

#[test]
fn killed_at_any_moment_of_a_shutdown_wake_brings_every_host_back() {
    for fuse in 0.. {
        let rig = Rig::new();
        let plan = rig.plan("-h3");
        let died = rig.apply_and_die(&plan, fuse);
        assert_eq!(rig.wake(1).problems, [""; 0]);
        rig.pass(60);
        assert!(rig.is_on("h3") && rig.state().sleepers.is_empty(), "killed at {fuse}");
        rig.fails(&rig.plan("-h3"), "`plimsoll wake` keeps every host on");
        if !died {
            break;
        }
    }
}

#[test]
fn a_button_that_may_have_been_pressed_is_never_pressed_again() {
    for fuse in 0.. {
        let rig = Rig::new();
        let plan = rig.plan("-h3");
        rig.machine("h3", |it| it.has_button_only = true);
        rig.machine("h3", |it| it.ignores_shutdown = true);
        rig.script().fuse = Some(fuse);
        drop(panic::catch_unwind(AssertUnwindSafe(|| rig.apply(&plan))));
        let pressed = !rig.requests().is_empty();
        rig.fails(&plan, "it is still on");
        assert!(rig.script().requests.len() <= 1, "killed at {fuse}");
        if pressed {
            break;
        }
    }
}

#[test]
fn an_ha_task_that_ends_well_is_no_proof_of_a_move() {
    let rig = Rig::new();
    rig.script().fates.insert("c".into(), Fate::HaFails);
    let plan = rig.plan("a>h1 b>h1 c>h1 -h2");
    rig.fails(&plan, "failed to move c from h2 to h1: its task ended well, but it is still on h2");
    assert!(rig.requests().ends_with("move c") && rig.is_on("h2"));
    assert!(rig.site.now().as_second() >= plan.made.as_second() + 110, "it gave up before the real move ended");
}

#[test]
fn a_move_that_times_out_and_lands_late_is_not_repeated() {
    let rig = Rig::new();
    rig.script().fates.insert("b".into(), Fate::LandsAfter(40 * 60));
    let plan = rig.plan("a>h1 b>h1 c>h1 -h2");
    rig.fails(&plan, "failed to move b from h2 to h1: it had not landed after 30m");
    rig.fails(&rig.plan("-h4"), "b is migrating");
    rig.pass(20 * 60);
    rig.fails(&plan, "failed to move b");
    rig.fails(&rig.plan("b>h4"), "it is quarantined until");
    assert_eq!(rig.requests(), "move a, hand over a, move b, hand over b");

    rig.pass(24 * 3600);
    rig.script().fates.clear();
    rig.apply(&rig.plan("b>h4")).unwrap();
    assert!(rig.requests().ends_with("move b, hand over b, move b"));
}

#[test]
fn only_one_of_five_voters_sleeps() {
    let rig = Rig::new();
    rig.world(|world| world.votes = true);
    rig.fails(&rig.plan("-h3 -h4"), "will not switch off h4: without it, quorum would not survive a failure");
    assert_eq!(rig.requests(), "off h3");
}

#[test]
fn a_silent_host_is_not_empty_not_a_target_and_not_ours_to_wake() {
    let rig = Rig::new();
    rig.machine("h3", |it| it.power = Supply::Off);
    rig.fails(&rig.plan("-h3"), "it is not on");
    rig.fails(&rig.plan("a>h3"), "h3 is not on");
    rig.fails(&rig.plan("+h3"), "Plimsoll did not switch it off");
    rig.fails(&rig.plan("-h4"), "h3 is unknown, and its VMs may need room");
    assert_eq!(rig.wake(0).unrecorded, ["h3"]);
    assert_eq!(rig.requests(), "");
}

#[test]
fn a_shutdown_that_is_taken_and_ignored_fails_and_is_not_tried_again() {
    let rig = Rig::new();
    rig.machine("h3", |it| it.ignores_shutdown = true);
    rig.fails(&rig.plan("-h3 -h4"), "failed to switch off h3: it is still on, 10m after the shutdown was asked for");
    rig.fails(&rig.plan("-h3"), "it is kept on until");
    assert!(rig.requests() == "off h3" && rig.state().sleepers.is_empty());
}

#[test]
fn a_plan_is_stale_once_it_is_old_or_its_hosts_have_changed() {
    type Edit = fn(&mut World);
    let edits: [(Edit, &str); 4] = [
        (|world| world.advance(world.now + 16 * 60), "a plan keeps for 15 minutes"),
        (|world| start_guest(world, "new", "h1"), "new has come to h1"),
        (|world| drop(world.guests.remove("b")), "b no longer runs on h2"),
        (|world| world.machines.get_mut("h5").unwrap().power = Supply::Off, "h5 no longer answers"),
    ];
    for (edit, cause) in edits {
        let rig = Rig::new();
        let plan = rig.plan("a>h1");
        rig.world(edit);
        rig.fails(&plan, cause);
        assert_eq!(rig.requests(), "");
    }
}

#[test]
fn a_run_resumed_the_next_day_settles_its_move_and_begins_no_other() {
    let killed_in_a_move = |fuse| {
        let rig = Rig::new();
        let plan = rig.plan("a>h1 b>h1");
        assert!(rig.apply_and_die(&plan, fuse));
        (rig.requests() == "move a").then_some((rig, plan))
    };
    let (rig, plan) = (0..).find_map(killed_in_a_move).unwrap();
    rig.pass(20 * 3600);
    rig.fails(&plan, "the plan is stale: it was left at");
    assert_eq!(
        (rig.requests(), rig.site.status().unwrap().progress),
        ("move a, hand over a".into(), vec![Progress::Done, Progress::Waiting])
    );
}

#[test]
fn the_rules_are_checked_again_before_each_step() {
    let mut rig = Rig::new();
    rig.site.cluster.hosts[0].memory_gib = Some(12.0);
    rig.fails(&rig.plan("a>h1 b>h1"), "b from h2 to h1: it needs 8 GiB of memory, and 4.0 GiB are free");
    rig.site.cluster.hosts[0].memory_gib = None;
    rig.site.cluster.spare_hosts = 3;
    rig.fails(&rig.plan("-h3 -h4"), "it is needed for N+3");
    assert_eq!(rig.requests(), "move a, hand over a, off h3");
}

#[test]
fn a_host_is_not_shut_down_unless_it_is_empty_anothers_and_behind_its_own_switch() {
    let rig = Rig::new();
    rig.fails(&rig.plan("-h2"), "a is on it");
    rig.fails(&rig.plan("-h1"), "Plimsoll runs on it");
    rig.script().latecomer = Some("late");
    rig.fails(&rig.plan("-h3"), "late is on it");
    rig.machine("h4", |it| it.switch_belongs_to = Some("h2".into()));
    rig.fails(&rig.plan("-h4"), "its BMC reports the UUID of h2");
    assert_eq!(rig.requests(), "");
}

#[test]
fn a_failed_hand_over_stops_the_plan_until_it_succeeds() {
    let rig = Rig::new();
    let plan = rig.plan("a>h1 b>h1");
    rig.script().hand_overs_fail = true;
    rig.fails(&plan, "a is on h1, but its history and model are not");
    rig.script().hand_overs_fail = false;
    rig.apply(&plan).unwrap();
    assert_eq!(rig.requests(), "move a, hand over a, move b, hand over b");
}

#[test]
fn the_pilot_wakes_a_host_whose_controller_lost_the_delay() {
    let rig = Rig::new();
    rig.apply(&rig.plan("-h3 -h4")).unwrap();
    let tend = |minutes: i64| {
        rig.pass(minutes * 60);
        rig.tend("h3");
        rig.requests()
    };
    assert_eq!(tend(479), "off h3, off h4");
    assert_eq!(tend(5), "off h3, off h4, on h3");
}

#[test]
fn only_one_run_acts_at_a_time() {
    let rig = Rig::new();
    let _first = Session::open(&rig.site, &|_| {}).unwrap();
    rig.fails(&rig.plan("a>h1"), "only one may at a time");
}

#[test]
fn the_pilot_does_not_wake_a_host_in_maintenance() {
    let mut rig = Rig::new();
    rig.apply(&rig.plan("-h3")).unwrap();
    rig.site.cluster.hosts[2].maintenance = true;
    rig.pass(9 * 3600);
    rig.tend("h3");
    rig.fails(&rig.plan("+h3"), "it is in maintenance");
    assert_eq!(rig.requests(), "off h3");
}

#[test]
fn a_host_that_cannot_be_woken_is_planned_without_until_its_switch_is_back() {
    let rig = Rig::new();
    rig.apply(&rig.plan("-h3")).unwrap();
    rig.machine("h3", |it| it.has_button_only = true);
    rig.machine("h3", |it| it.switch_down = true);
    rig.fails(&rig.plan("+h3"), "failed to wake h3: no route to its switch");
    assert_eq!(rig.plan("a>h1").hosts[2].state, PowerState::Unknown);
    rig.machine("h3", |it| it.switch_down = false);
    rig.tend("h3");
    assert_eq!((rig.requests().as_str(), rig.plan("a>h1").hosts[2].state), ("off h3, on h3", PowerState::Booting));
}

#[test]
fn a_waiting_wake_stops_a_plan_before_its_next_step() {
    let rig = Rig::new();
    let _waiting = rig.site.folder.announce_wake().unwrap();
    rig.fails(&rig.plan("-h3"), "`plimsoll wake` has been run");
    assert_eq!(rig.requests(), "");
}

#[test]
fn release_lifts_every_named_hold_or_none() {
    let rig = Rig::new();
    rig.script().fates.insert("a".into(), Fate::HaFails);
    rig.machine("h3", |it| it.ignores_shutdown = true);
    rig.fails(&rig.plan("-h3"), "it is still on");
    rig.fails(&rig.plan("a>h1"), "still on h2");
    let release = |names: [&str; 2]| rig.session(|session| session.release(&names.map(String::from)));
    assert_eq!(release(["a", "b"]).unwrap_err(), "nothing was released: no VM or host called \"b\" is held");
    rig.fails(&rig.plan("a>h4"), "it is quarantined");

    release(["a", "h3"]).unwrap();
    rig.script().fates.clear();
    rig.machine("h3", |it| it.ignores_shutdown = false);
    rig.apply(&rig.plan("a>h4 -h3")).unwrap();
}

#[test]
fn a_step_is_refused_once_the_load_has_risen_or_is_unknown() {
    let mut rig = Rig::new();
    rig.site.cluster.hosts[0].cores = 1.9;
    rig.script().load = Some(0.05);
    let plan = Plan { risk_limit: Probability::saturating(0.5), ..rig.plan("a>h1 b>h1") };
    rig.script().load = Some(1.0);
    rig.fails(&plan, "will not move b from h2 to h1: h1's risk would now be");
    rig.script().load = Some(0.05);
    rig.machine("h1", |it| it.agent_mute = true);
    rig.fails(&plan, "the load on h1 is unknown");
    rig.machine("h1", |it| it.agent_mute = false);
    rig.apply(&plan).unwrap();
    assert_eq!(rig.requests(), "move a, hand over a, move b, hand over b");
}

#[test]
fn while_an_agent_is_silent_its_host_is_unknown_and_none_is_switched_off() {
    let rig = Rig::new();
    let request =
        Request { risk: Probability::saturating(0.2), seed: 1, drain: &[], power: None, ..Request::default() };
    rig.script().load = Some(0.05);
    assert!(rig.site.plan(request).unwrap().steps.iter().any(|step| step.action() == "sleep"));
    rig.machine("h2", |it| it.agent_mute = true);
    let plan = rig.site.plan(request).unwrap();
    assert_eq!((plan.steps, plan.hosts[1].state), (Vec::new(), PowerState::Unknown));
}

#[test]
fn a_move_shows_the_ready_that_the_agents_have_taught_and_never_a_made_up_zero() {
    let mut rig = Rig::new();
    let drain = &["h2".into()];
    let request = Request { risk: Probability::saturating(0.2), seed: 1, drain, power: None, ..Request::default() };
    let first_step = |rig: &Rig| rig.site.plan(request).map(|plan| plan.steps[0].to_string());
    rig.script().load = Some(0.5);
    assert!(first_step(&rig).unwrap().contains("; Ready unavailable; "));
    rig.site.cluster.rules.ready_limit = Some(5.0);
    assert!(first_step(&rig).unwrap_err().to_string().contains("no CPU Ready to learn from"));
    rig.world(|world| world.ready = Some(2.5));
    let step = first_step(&rig).unwrap();
    assert!(step.contains("; Ready 2.5 % now and 2.5 % after; "), "{step}");
}
