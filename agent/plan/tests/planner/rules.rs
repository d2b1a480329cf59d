//! On random clusters, under every policy, no step of a plan breaks a rule and what stays broken is reported. The
//! rules are written out again here, so that the planner is not its own judge.

use std::collections::BTreeSet;

use plimsoll_plan::{Detector, Fit, Fleet, Location, Order, Plan, Policy, Power, Rule, Settings, Step};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::scene::{Scene, noise};

const POLICIES: [Policy; 10] = [
    Policy::Risk,
    Policy::History,
    Policy::Static,
    Policy::Threshold(0.8),
    Policy::NSigma(2.0),
    Policy::Oracle,
    Policy::Paper(Order::Largest, Fit::First),
    Policy::Paper(Order::LeastActive, Fit::Best),
    Policy::PresentLoad(0.7),
    Policy::CloudSim(Detector::Mad),
];

/// A cluster in any state, also one that breaks its rules.
fn random_cluster(seed: usize, hosts: usize, vms: usize) -> (Scene, Fleet) {
    let mut draws = 0..;
    let mut below = |count: usize| (noise(seed, draws.next().unwrap()) * count as f32) as usize;
    let mut scene = Scene::of_days(1);
    for _ in 0..hosts {
        let host = scene.host([4.0, 8.0, 16.0][below(3)]);
        host.memory_gib = [None, Some(34.0), Some(66.0)][below(3)];
        (host.maintenance, host.always_on, host.votes) = (below(8) == 0, below(8) == 0, Some(1 + below(6) as u32 / 5));
    }
    let busyness = [0.1, 0.4, 1.0][below(3)];
    for vm in 0..vms {
        let (vcpus, samples) = ([1, 2, 4, 8][below(4)], [0, 200, 300, 300, 300, 300, 300, 300][below(8)]);
        let load =
            |index| if index < samples { busyness * vcpus as f32 * noise(seed + vm, index / 30) } else { f32::NAN };
        let spec = scene.vm((below(8) > 0).then(|| below(hosts)), vcpus, load);
        (spec.memory_gib, spec.pinned) = (Some([1.0, 4.0, 16.0][below(3)]), below(12) == 0);
    }
    scene.cluster.spare_hosts = [0, 0, 1, 2][below(4)];
    let rules = &mut scene.cluster.rules;
    (rules.memory_reserve_gib, rules.quorum) = (2.0, below(4) == 0);
    rules.max_moves = [None, None, Some(1), Some(4)][below(4)];

    let mut fleet = scene.fleet();
    for host in 0..hosts {
        let is_empty = on(&fleet, host).next().is_none();
        let states = if is_empty {
            [Power::Asleep, Power::Asleep, Power::Booting]
        } else {
            [Power::Unknown, Power::On, Power::On]
        };
        fleet.hosts[host].power = states.get(below(5)).copied().unwrap_or(Power::On);
        fleet.hosts[host].woken = (below(10) == 0).then_some(fleet.now);
    }
    for vm in &mut fleet.vms {
        let other = below(hosts);
        match (below(25), vm.location) {
            (0, _) => vm.location = Location::Absent,
            (1, _) => vm.moved = Some(fleet.now),
            (2 | 3, _) => vm.barred.push((other, "another CPU model".into())),
            (4, Location::On(from)) if from != other && fleet.hosts[other].power == Power::On => {
                vm.location = Location::Moving { from, to: other };
            }
            _ => {}
        }
    }
    for groups in [&mut fleet.together, &mut fleet.apart] {
        for _ in 0..below(3) {
            groups.push(BTreeSet::from_iter((0..2 + below(2)).map(|_| below(vms))).into_iter().collect());
        }
    }
    (scene, fleet)
}

/// The VMs that hold memory on a host.
fn on(fleet: &Fleet, host: usize) -> impl Iterator<Item = usize> {
    (0..fleet.vms.len()).filter(move |&vm| match fleet.vms[vm].location {
        Location::Moving { from, to } => from == host || to == host,
        location => location == Location::On(host),
    })
}

fn memory_fits(fleet: &Fleet, host: usize) -> bool {
    let allocated: f64 = on(fleet, host).map(|vm| fleet.vms[vm].memory_gib).sum();
    fleet.hosts[host].memory_gib.is_none_or(|memory| allocated <= memory)
}

fn serving(fleet: &Fleet) -> impl Iterator<Item = &plimsoll_plan::Host> {
    fleet.hosts.iter().filter(|host| host.power == Power::On && !host.maintenance)
}

fn keeps_quorum(fleet: &Fleet) -> bool {
    let (all, awake) =
        (fleet.hosts.iter().map(|host| host.votes).sum(), serving(fleet).map(|host| host.votes).sum::<u32>());
    !fleet.rules.quorum || awake > 0 && serving(fleet).all(|failed| 2 * (awake - failed.votes) > all)
}

/// What N+k needs at the least: memory for every placed VM without the largest hosts.
fn has_spares(fleet: &Fleet) -> bool {
    let mut memories: Vec<f64> = serving(fleet).map(|host| host.memory_gib.unwrap_or(1e9)).collect();
    memories.sort_by(|a, b| b.total_cmp(a));
    let needed: f64 = fleet.vms.iter().filter(|vm| vm.location.host().is_some()).map(|vm| vm.memory_gib).sum();
    let (spares, is_overfull) =
        (fleet.spare_hosts as usize, (0..fleet.hosts.len()).any(|host| !memory_fits(fleet, host)));
    spares == 0 || memories.len() > spares && (is_overfull || memories[spares..].iter().sum::<f64>() >= needed)
}

fn hosts_of(fleet: &Fleet, group: &[usize]) -> Vec<usize> {
    group.iter().filter_map(|&vm| fleet.vms[vm].location.host()).collect()
}

fn is_together(fleet: &Fleet, group: &[usize]) -> bool {
    BTreeSet::from_iter(hosts_of(fleet, group)).len() <= 1
}

/// Takes one step, and checks it.
fn take(fleet: &mut Fleet, step: &Step) {
    let before = fleet.clone();
    assert_eq!(before.check(step), Ok(()));
    fleet.apply(step);
    let (vm, host, origin) = match *step {
        Step::Wake { host, .. } => {
            let host = &before.hosts[host];
            return assert!(matches!(host.power, Power::Asleep | Power::Booting) && !host.maintenance);
        }
        Step::Sleep { host } => {
            let spec = &before.hosts[host];
            assert!(spec.power == Power::On && spec.stays_on.is_none() && spec.woken.is_none() && !spec.maintenance);
            return assert!(on(fleet, host).next().is_none() && keeps_quorum(fleet) && has_spares(fleet));
        }
        Step::Place { vm, host } => (vm, host, Location::Unplaced),
        Step::Move(ref moved) => {
            let vm = &before.vms[moved.vm];
            assert!(vm.stuck.is_none() && vm.moved.is_none() && before.hosts[moved.from].power == Power::On);
            (moved.vm, moved.to, Location::On(moved.from))
        }
    };
    let (guest, target) = (&before.vms[vm], &before.hosts[host]);
    assert!(guest.location == origin && origin != Location::On(host), "a VM is lost or doubled");
    assert!(target.power == Power::On && !target.maintenance && memory_fits(fleet, host));
    assert!(f64::from(guest.vcpus) <= target.cores && guest.barred.iter().all(|bar| bar.0 != host));
    for group in fleet.apart.iter().filter(|group| group.contains(&vm)) {
        assert_eq!(on(fleet, host).filter(|guest| group.contains(guest)).count(), 1);
    }
}

/// Takes every step, and checks the plan as a whole.
fn check(start: &Fleet, plan: &Plan) {
    let mut fleet = start.clone();
    plan.steps.iter().for_each(|step| take(&mut fleet, step));
    assert!(fleet.rules.max_moves.is_none_or(|most| plan.moves().count() <= most as usize));
    for group in &fleet.together {
        let all_placed = group.iter().all(|&vm| start.vms[vm].location != Location::Unplaced);
        assert!(!(all_placed && is_together(start, group)) || is_together(&fleet, group), "{group:?} is split");
    }
    let hosts = || 0..fleet.hosts.len();
    let placed = || fleet.vms.iter().filter_map(|vm| Some((vm, &fleet.hosts[vm.location.host()?])));
    let shares =
        |group: &Vec<usize>| BTreeSet::from_iter(hosts_of(&fleet, group)).len() < hosts_of(&fleet, group).len();
    let broken = [
        (Rule::Memory, hosts().any(|host| !memory_fits(&fleet, host))),
        (Rule::Width, placed().any(|(vm, host)| f64::from(vm.vcpus) > host.cores)),
        (Rule::Maintenance, placed().any(|(_, host)| host.maintenance)),
        (Rule::AntiAffinity, fleet.apart.iter().any(shares)),
        (Rule::Affinity, fleet.together.iter().any(|group| !is_together(&fleet, group))),
        (Rule::Quorum, !keeps_quorum(&fleet)),
        (Rule::Spare, !has_spares(&fleet)),
    ];
    for (rule, is_broken) in broken {
        assert!(!is_broken || plan.unmet.iter().any(|unmet| unmet.rule == rule), "{rule} is broken and not reported");
    }
    for vm in (0..fleet.vms.len()).filter(|&vm| fleet.vms[vm].location == Location::Unplaced) {
        assert!(plan.unmet.iter().any(|unmet| unmet.vm == Some(vm)), "VM {vm} has no host and is not reported");
    }
    // A host is emptied entirely or not at all.
    for moved in plan.moves().filter(|moved| moved.reason == plimsoll_plan::Reason::Consolidation) {
        assert_eq!(fleet.hosts[moved.from].power, Power::Asleep, "{moved:?} is in vain");
    }
}

#[test]
fn no_plan_breaks_a_rule_at_any_step() {
    let config =
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) };
    let (moves, sleeps) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let result = TestRunner::new(config).run(&(0..1usize << 30, 1..8usize, 1..20usize), |(seed, hosts, vms)| {
        let (scene, fleet) = random_cluster(seed, hosts, vms);
        for policy in POLICIES {
            let plan = scene.plan_for(&fleet, &Settings { policy, ..Settings::default() });
            let checked = std::panic::catch_unwind(|| check(&fleet, &plan));
            prop_assert!(checked.is_ok(), "{policy}: {plan:?}");
            prop_assert!(policy != Policy::Static || plan.moves().count() == 0);
            moves.update(|count| count + plan.moves().count());
            sleeps.update(|count| count + crate::scene::sleepers(&plan).len());
        }
        Ok(())
    });
    result.unwrap();
    assert!(moves.get() > 5000 && sleeps.get() > 1000, "the clusters give the planner too little to do");
}
