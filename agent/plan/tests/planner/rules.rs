//! On random clusters, under every policy, no step of a plan breaks a rule and what stays broken is reported. The
//! rules are written out again here, from the cluster file, so that the planner is not its own judge.

use std::collections::BTreeSet;

use plimsoll_data::MEMORY_USED;
use plimsoll_data::cluster::{Domain, Group};
use plimsoll_plan::policy::{
    Balance, CloudSim, Fit, JointHistory, NSigma, Oracle, Order, Paper, PresentLoad, Risk, Static, Threshold,
};
use plimsoll_plan::{GuestId, HostId, Location, Packing, Plan, PowerState, Reason, Rule, Settings, Status, Step};
use plimsoll_site::Bar;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::scene::{DAY, Scene, noise, sleepers, under};

/// The share of its memory that each VM uses.
const USED: f64 = 0.5;

fn policies() -> [Settings; 11] {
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
    ]
}

/// A cluster in any state, also one that breaks its rules, at midnight.
fn random_cluster(seed: usize, hosts: usize, vms: usize) -> (Scene, Status) {
    let mut draws = 0..;
    let mut below = |count: usize| (noise(seed, draws.next().unwrap()) * count as f32) as usize;
    let overcommit = [1.0, 1.0, 1.0, 1.0, 1.5, 3.0][below(6)];
    let mut scene = Scene::of_days(if overcommit > 1.0 { 3 } else { 1 });
    for _ in 0..hosts {
        let host = scene.host([4.0, 8.0, 16.0][below(3)]);
        (host.memory_gib, host.rack) = ([None, Some(34.0), Some(66.0)][below(3)], Some(format!("r{}", below(4))));
        (host.maintenance, host.always_on, host.votes) = (below(8) == 0, below(8) == 0, Some(1 + below(6) as u32 / 5));
    }
    let (busyness, len) = ([0.1, 0.4, 1.0][below(3)], scene.grid.len());
    for vm in 0..vms {
        let (vcpus, samples) = ([1, 2, 4, 8][below(4)], [0, len - 100].get(below(24)).copied().unwrap_or(len));
        let load =
            |index| if index < samples { busyness * vcpus as f32 * noise(seed + vm, index / 30) } else { f32::NAN };
        let (spec, gib) = (scene.vm((below(8) > 0).then(|| below(hosts)), vcpus, load), [1.0, 4.0, 16.0][below(3)]);
        (spec.memory_gib, spec.pinned) = (Some(gib), below(12) == 0);
        scene.histories[vm].extra.insert(MEMORY_USED.into(), vec![(USED * gib) as f32; len]);
    }
    let cluster = &mut scene.cluster;
    cluster.spare_hosts = [0, 0, 1, 1, 2][below(5)];
    let rules = &mut cluster.rules;
    (rules.memory_reserve_gib, rules.quorum, rules.memory_overcommit) = (2.0, below(4) == 0, overcommit);
    rules.max_moves = [None, None, Some(1), Some(4)][below(4)];
    (rules.max_moves_per_hour, rules.min_hosts) = ((below(5) == 0).then_some(4), (below(6) == 0).then_some(3));
    (rules.max_vms_per_host, rules.max_vcpus_per_core) = ((below(5) == 0).then_some(5), (below(5) == 0).then_some(2.0));
    rules.packing_pause_minutes = [0.0, 60.0][below(2)];
    let by_day = || Some(vec!["08:00-18:00".parse().unwrap()]);
    (cluster.schedule.packing, cluster.schedule.power) =
        (by_day().filter(|_| below(6) == 0), by_day().filter(|_| below(6) == 0));
    cluster.schedule.relief_anytime = below(3) > 0;
    for (kind, groups) in
        [&mut cluster.affinity, &mut cluster.anti_affinity, &mut cluster.host_rules].into_iter().enumerate()
    {
        for _ in 0..below(3) {
            let vms = BTreeSet::from_iter((0..2 + below(2)).map(|_| format!("v{}", below(vms)))).into_iter().collect();
            let (some_hosts, is_only): (Vec<_>, _) =
                ((0..2).map(|_| format!("h{}", below(hosts))).collect(), below(2) == 0);
            groups.push(match kind {
                1 => Group {
                    vms,
                    soft: below(5) == 0,
                    by: if below(4) == 0 { Domain::Rack } else { Domain::Host },
                    ..Group::default()
                },
                2 if is_only => Group { vms, only_on: some_hosts, ..Group::default() },
                2 => Group { vms, not_on: some_hosts, ..Group::default() },
                _ => Group { vms, ..Group::default() },
            });
        }
    }

    let mut status = scene.status();
    for host in status.hosts.ids() {
        let is_empty = status.guests.iter().all(|guest| guest.location != Location::On(host));
        let states = if is_empty {
            [PowerState::Asleep, PowerState::Asleep, PowerState::Booting]
        } else {
            [PowerState::Unknown, PowerState::On, PowerState::On]
        };
        status.hosts[host].power = states.get(below(7)).copied().unwrap_or(PowerState::On);
        status.hosts[host].woken = (below(10) == 0).then_some(status.now);
    }
    status.recent_moves = vec![status.now; below(4)];
    status.packing = (below(6) == 0).then(|| Packing { at: status.now, host: HostId(below(hosts)) });
    for guest in status.guests.iter_mut() {
        let other = HostId(below(hosts));
        match (below(25), guest.location) {
            (0, _) => guest.location = Location::Absent,
            (1, _) => guest.moved = Some(status.now),
            (2, _) => guest.barred.push((other, Bar::OtherCpu("older".into()))),
            (3, _) => guest.cannot_restart.push(other),
            (4, Location::On(from)) if from != other && status.hosts[other].power == PowerState::On => {
                guest.location = Location::Moving { from, to: other };
            }
            _ => {}
        }
    }
    (scene, status)
}

/// The rules, as the cluster file states them.
struct Checker<'a> {
    scene: &'a Scene,
    status: Status,
}

fn members(group: &Group) -> Vec<usize> {
    group.vms.iter().map(|name| name[1..].parse().unwrap()).collect()
}

impl Checker<'_> {
    fn host_of(&self, vm: usize) -> Option<usize> {
        self.status.guests[GuestId(vm)].location.host().map(|host| host.0)
    }

    fn vms(&self) -> std::ops::Range<usize> {
        0..self.status.guests.len()
    }

    fn hosts(&self) -> std::ops::Range<usize> {
        0..self.status.hosts.len()
    }

    fn on(&self, host: usize) -> Vec<usize> {
        self.vms().filter(|&vm| self.host_of(vm) == Some(host)).collect()
    }

    /// With those that are migrating away.
    fn holding(&self, host: usize) -> Vec<usize> {
        let is_leaving =
            |vm| matches!(self.status.guests[GuestId(vm)].location, Location::Moving { from, .. } if from.0 == host);
        self.vms().filter(|&vm| self.host_of(vm) == Some(host) || is_leaving(vm)).collect()
    }

    fn serving(&self) -> Vec<usize> {
        self.status
            .hosts
            .entries()
            .filter(|(_, host)| host.power == PowerState::On && host.maintenance.is_none())
            .map(|(id, _)| id.0)
            .collect()
    }

    fn memory_fits(&self, host: usize, vms: &[usize]) -> bool {
        let (cluster, size) = (&self.scene.cluster, |&vm: &usize| self.scene.cluster.vms[vm].memory_gib.unwrap());
        let is_known =
            |vm: usize| cluster.rules.memory_overcommit > 1.0 && !self.scene.histories[vm].usage[3 * DAY].is_nan();
        let peak = |vm: &usize| size(vm) * if is_known(*vm) { 1.1 * USED } else { 1.0 };
        cluster.hosts[host].memory_gib.map(|installed| installed - 2.0).is_none_or(|offered| {
            vms.iter().map(size).sum::<f64>() <= cluster.rules.memory_overcommit * offered
                && vms.iter().map(peak).sum::<f64>() <= offered + 0.01
        })
    }

    fn within_limits(&self, host: usize, vms: &[usize]) -> bool {
        let (cluster, rules) = (&self.scene.cluster, &self.scene.cluster.rules);
        let vcpus: u32 = vms.iter().map(|&vm| cluster.vms[vm].vcpus).sum();
        rules.max_vms_per_host.is_none_or(|most| vms.len() <= most as usize)
            && rules.max_vcpus_per_core.is_none_or(|most| f64::from(vcpus) <= most * cluster.hosts[host].cores)
    }

    fn is_wide_enough(&self, vm: usize, host: usize) -> bool {
        f64::from(self.scene.cluster.vms[vm].vcpus) <= self.scene.cluster.hosts[host].cores
    }

    fn host_rules_allow(&self, vm: usize, host: usize) -> bool {
        let (name, mut rules) =
            (format!("h{host}"), self.scene.cluster.host_rules.iter().filter(|rule| members(rule).contains(&vm)));
        rules.all(|rule| !rule.not_on.contains(&name) && (rule.only_on.is_empty() || rule.only_on.contains(&name)))
    }

    fn domain(&self, group: &Group, host: usize) -> String {
        let spec = &self.scene.cluster.hosts[host];
        if group.by == Domain::Rack { spec.rack.clone().unwrap() } else { spec.name.clone() }
    }

    fn hard_groups(&self, vm: usize) -> impl Iterator<Item = &Group> {
        self.scene.cluster.anti_affinity.iter().filter(move |group| !group.soft && members(group).contains(&vm))
    }

    fn rivals(&self, group: &Group, vm: usize, host: usize) -> usize {
        let is_beside =
            |other| self.host_of(other).is_some_and(|its| self.domain(group, its) == self.domain(group, host));
        members(group).into_iter().filter(|&other| other != vm && is_beside(other)).count()
    }

    fn is_too_large(&self, group: &Group) -> bool {
        members(group).len() > BTreeSet::from_iter(self.hosts().map(|host| self.domain(group, host))).len()
    }

    fn may_run(&self, vm: usize, host: usize) -> bool {
        self.is_wide_enough(vm, host)
            && self.host_rules_allow(vm, host)
            && self.hard_groups(vm).all(|group| self.rivals(group, vm, host) == 0 || self.is_too_large(group))
    }

    fn keeps_quorum(&self) -> bool {
        let votes = |host: usize| self.scene.cluster.hosts[host].votes.unwrap();
        let (all, awake) = (self.hosts().map(votes).sum(), self.serving().into_iter().map(votes).sum::<u32>());
        !self.scene.cluster.rules.quorum
            || awake > 0 && self.serving().into_iter().all(|failed| 2 * (awake - votes(failed)) > all)
    }

    /// What N+k needs at the least: more hosts than spares, and for each VM another that may and can take it, unless
    /// the cluster has none that ever could. A VM of an affinity group is left to the planner's own tests.
    fn has_spares(&self) -> bool {
        let (spares, serving) = (self.scene.cluster.spare_hosts as usize, self.serving());
        let has_refuge = |vm: usize| {
            // A VM that moved to where it cannot restart took its disks along.
            let is_out = |host: usize| self.status.guests[GuestId(vm)].cannot_restart.contains(&HostId(host));
            let takes = |host: usize, beside: Vec<usize>| {
                let vms = [beside, vec![vm]].concat();
                Some(host) != self.host_of(vm)
                    && self.may_run(vm, host)
                    && !is_out(host)
                    && !self.host_of(vm).is_some_and(is_out)
                    && self.memory_fits(host, &vms)
                    && self.within_limits(host, &vms)
            };
            let is_grouped = self.scene.cluster.affinity.iter().any(|group| members(group).contains(&vm));
            // Rivals that are lost too, or on their way, leave room for more than one reading.
            let is_unclear = self.hard_groups(vm).any(|group| {
                spares > 1 || self.is_too_large(group) || members(group).iter().any(|&other| {
                    !matches!(self.status.guests[GuestId(other)].location, Location::On(host) if serving.contains(&host.0))
                })
            });
            is_grouped
                || is_unclear
                || serving.iter().any(|&host| takes(host, self.on(host)))
                || !self.hosts().any(|host| !self.scene.cluster.hosts[host].maintenance && takes(host, vec![]))
        };
        spares == 0 || serving.len() > spares && self.vms().filter(|&vm| self.host_of(vm).is_some()).all(has_refuge)
    }

    fn has_least_hosts(&self) -> bool {
        self.serving().len() >= self.scene.cluster.rules.min_hosts.unwrap_or(0) as usize
    }

    fn is_together(&self, group: &Group) -> bool {
        BTreeSet::from_iter(members(group).into_iter().filter_map(|vm| self.host_of(vm))).len() <= 1
    }

    /// Takes one step, and checks it.
    fn take(&mut self, step: &Step) {
        let (before, cluster) = (self.status.clone(), &self.scene.cluster);
        let (guest, host, origin) = match *step {
            Step::Wake { host, .. } => {
                assert!(
                    matches!(before.hosts[host].power, PowerState::Asleep | PowerState::Booting)
                        && before.hosts[host].maintenance.is_none()
                );
                return self.status.apply(step);
            }
            Step::Sleep { host } => {
                let was = &before.hosts[host];
                assert!(
                    was.power == PowerState::On
                        && was.woken.is_none()
                        && was.maintenance.is_none()
                        && !cluster.hosts[host.0].always_on
                );
                self.status.apply(step);
                assert!(self.holding(host.0).is_empty() && cluster.schedule.power.is_none());
                return assert!(self.keeps_quorum() && self.has_spares() && self.has_least_hosts());
            }
            Step::Place { guest, host } => (guest, host, Location::Unplaced),
            Step::Move(ref moved) => {
                let source = &before.hosts[moved.from];
                assert!(!cluster.vms[moved.guest.0].pinned && source.power == PowerState::On);
                assert!(before.guests[moved.guest].moved.is_none() || source.is_draining());
                let is_choice = matches!(moved.reason, Reason::Consolidation | Reason::Precaution | Reason::Sharing);
                let is_open = cluster.schedule.packing.is_none() || cluster.schedule.relief_anytime && !is_choice;
                assert!(is_open || source.is_draining(), "{moved:?} is outside the window");
                (moved.guest, moved.to, Location::On(moved.from))
            }
        };
        assert!(before.guests[guest].location == origin && origin != Location::On(host), "a VM is lost or doubled");
        assert!(self.serving().contains(&host.0) && self.may_run(guest.0, host.0));
        assert!(before.guests[guest].barred.iter().all(|bar| bar.0 != host));
        self.status.apply(step);
        assert!(self.memory_fits(host.0, &self.holding(host.0)) && self.within_limits(host.0, &self.holding(host.0)));
    }
}

/// Takes every step, and checks the plan as a whole.
fn check(scene: &Scene, start: &Status, plan: &Plan) {
    let (before, mut after) = (Checker { scene, status: start.clone() }, Checker { scene, status: start.clone() });
    plan.steps.iter().for_each(|step| after.take(step));
    let (cluster, rules) = (&scene.cluster, &scene.cluster.rules);
    assert!(rules.max_moves.is_none_or(|most| plan.moves().count() <= most as usize));
    let is_draining = plan.moves().any(|moved| moved.reason == Reason::Maintenance);
    let hourly = rules.max_moves_per_hour.filter(|_| !is_draining && plan.moves().count() > 0);
    assert!(hourly.is_none_or(|most| start.recent_moves.len() + plan.moves().count() <= most as usize));
    for group in &cluster.affinity {
        let all_placed = members(group).iter().all(|&vm| start.guests[GuestId(vm)].location != Location::Unplaced);
        assert!(!(all_placed && before.is_together(group)) || after.is_together(group), "{group:?} is split");
    }
    let placed = || after.vms().filter_map(|vm| Some((vm, after.host_of(vm)?)));
    let broken = [
        (Rule::Memory, after.hosts().any(|host| !after.memory_fits(host, &after.on(host)))),
        (Rule::Crowding, after.hosts().any(|host| !after.within_limits(host, &after.on(host)))),
        (Rule::Width, placed().any(|(vm, host)| !after.is_wide_enough(vm, host))),
        (Rule::HostRule, placed().any(|(vm, host)| !after.host_rules_allow(vm, host))),
        (Rule::Maintenance, placed().any(|(_, host)| cluster.hosts[host].maintenance)),
        (
            Rule::AntiAffinity,
            placed().any(|(vm, host)| after.hard_groups(vm).any(|group| after.rivals(group, vm, host) > 0)),
        ),
        (Rule::Affinity, cluster.affinity.iter().any(|group| !after.is_together(group))),
        (Rule::Quorum, !after.keeps_quorum()),
        (Rule::LeastHosts, !after.has_least_hosts()),
        (Rule::Spare, !after.has_spares()),
    ];
    for (rule, is_broken) in broken {
        assert!(!is_broken || plan.unmet.iter().any(|unmet| unmet.rule() == rule), "{rule} is broken and not reported");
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
        for settings in policies() {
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
