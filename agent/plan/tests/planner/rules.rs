//! On random clusters, under every policy, no step of a plan breaks a rule and what stays broken is reported.

use std::collections::BTreeSet;

use plimsoll_plan::policy::{
    Balance, CloudSim, Fit, JointHistory, NSigma, Oracle, Order, Paper, PresentLoad, Risk, Static, Threshold,
};
use plimsoll_plan::{GuestId, HostId, Location, Plan, Reason, Settings, Status};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::checker::{Checker, members};
use crate::random::random_cluster;
use crate::scene::{Scene, sleepers, under};

fn policies() -> [Settings; 12] {
    [
        under(Risk),
        under(JointHistory),
        under(Static),
        under(Threshold(0.8)),
        under(NSigma(2.0)),
        under(Oracle),
        under(Paper(Order::Largest, Fit::First)),
        under(Paper(Order::LeastActive, Fit::Best)),
        under(PresentLoad(0.7)),
        under(CloudSim::Mad),
        under(Balance(0.2)),
        under(plimsoll_plan::policy::Proxmox { threshold: 0.05, margin: 0.05 }),
    ]
}

/// Takes every step, and checks the plan as a whole.
fn check(scene: &Scene, start: &Status, plan: &Plan) {
    let (before, mut after) = (Checker { scene, status: start.clone() }, Checker { scene, status: start.clone() });
    plan.steps.iter().for_each(|step| after.take(step));
    let (cluster, rules) = (&scene.cluster, &scene.cluster.rules);
    assert!(rules.max_moves.is_none_or(|most| plan.moves().count() <= most as usize));
    assert_eq!(BTreeSet::from_iter(plan.moves().map(|moved| moved.guest)).len(), plan.moves().count());
    for moved in plan.moves().filter(|moved| start.guests[moved.guest].moved.is_some()) {
        assert!(start.hosts[moved.from].is_draining() || before.is_saturated(moved.from.0), "{moved:?} is too soon");
    }
    let is_draining = plan.moves().any(|moved| moved.reason == Reason::Maintenance);
    let hourly = rules.max_moves_per_hour.filter(|_| !is_draining && plan.moves().count() > 0);
    assert!(hourly.is_none_or(|most| start.recent_moves.len() + plan.moves().count() <= most as usize));
    for group in &cluster.affinity {
        let all_placed = members(group).iter().all(|&vm| start.guests[GuestId(vm)].location != Location::Unplaced);
        assert!(!(all_placed && before.is_together(group)) || after.is_together(group), "{group:?} is split");
    }
    for rule in after.broken() {
        assert!(plan.unmet.iter().any(|unmet| unmet.rule() == rule), "{rule} is broken and not reported");
    }
    for (guest, _) in after.status.guests.entries().filter(|(_, guest)| guest.location == Location::Unplaced) {
        assert!(
            plan.unmet.iter().any(|unmet| unmet.subject.guest() == Some(guest)),
            "{guest:?} has no host and is not reported"
        );
    }
    // Only a limit on moves leaves a host half emptied, and a pause allows one host at a time.
    let emptied =
        BTreeSet::from_iter(plan.moves().filter(|moved| moved.reason == Reason::Consolidation).map(|moved| moved.from));
    let is_limited = rules.max_moves.or(rules.max_moves_per_hour).is_some();
    assert!(is_limited || emptied.iter().all(|host| after.on(host.0).is_empty()), "{emptied:?} is emptied in vain");
    let may_be_emptied = |host: &HostId| start.packing.is_none_or(|last| last.host == *host);
    assert!(rules.packing_pause_minutes == 0.0 || emptied.len() <= 1 && emptied.iter().all(may_be_emptied));
}

#[test]
fn no_plan_breaks_a_rule_at_any_step() {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::with_cases(1500)
    };
    let (moves, sleeps) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let result = TestRunner::new(config).run(&(0..1usize << 30, 1..8usize, 1..20usize), |(seed, hosts, vms)| {
        let (scene, status) = random_cluster(seed, hosts, vms);
        // Checking every shortcut takes ten times as long.
        for settings in policies().map(|settings| Settings { verifies: seed % 10 == 0, ..settings }) {
            let (plan, policy) = (scene.plan_for(&status, &settings), settings.policy.name());
            let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&scene, &status, &plan)));
            prop_assert!(checked.is_ok(), "{policy}: {plan:?}\n{:?}\n{status:?}", scene.cluster);
            prop_assert!(policy != "static" || plan.moves().count() == 0);
            moves.update(|count| count + plan.moves().count());
            sleeps.update(|count| count + sleepers(&plan).len());
        }
        Ok(())
    });
    result.unwrap();
    assert!(
        moves.get() > 5000 && sleeps.get() > 1000,
        "the clusters give the planner too little to do: {moves:?}, {sleeps:?}"
    );
}
