//! The rules, written out again from the cluster file, so that the planner is not its own judge.

use std::collections::BTreeSet;

use plimsoll_data::cluster::{Domain, Group};
use plimsoll_plan::{GuestId, HostId, Location, PowerState, Reason, Rule, Status, Step};

use crate::random::USED;
use crate::scene::{DAY, Scene};

pub(crate) struct Checker<'a> {
    pub(crate) scene: &'a Scene,
    pub(crate) status: Status,
}

pub(crate) fn members(group: &Group) -> Vec<usize> {
    group.vms.iter().map(|name| name[1..].parse().unwrap()).collect()
}

impl Checker<'_> {
    pub(crate) fn host_of(&self, vm: usize) -> Option<usize> {
        self.status.guests[GuestId(vm)].location.host().map(|host| host.0)
    }

    pub(crate) fn vms(&self) -> std::ops::Range<usize> {
        0..self.status.guests.len()
    }

    pub(crate) fn hosts(&self) -> std::ops::Range<usize> {
        0..self.status.hosts.len()
    }

    pub(crate) fn on(&self, host: usize) -> Vec<usize> {
        self.vms().filter(|&vm| self.host_of(vm) == Some(host)).collect()
    }

    /// With those that are migrating away.
    pub(crate) fn holding(&self, host: usize) -> Vec<usize> {
        let is_leaving =
            |vm| matches!(self.status.guests[GuestId(vm)].location, Location::Moving { from, .. } if from.0 == host);
        self.vms().filter(|&vm| self.host_of(vm) == Some(host) || is_leaving(vm)).collect()
    }

    /// By its VMs' last samples.
    pub(crate) fn is_saturated(&self, host: usize) -> bool {
        let last = |vm: usize| self.scene.histories[vm].usage.iter().rev().copied().find(|cores| !cores.is_nan());
        let load = |vm: usize| last(vm).map_or(self.scene.cluster.vms[vm].vcpus.into(), f64::from);
        self.on(host).into_iter().map(load).sum::<f64>() >= self.scene.cluster.hosts[host].cores - 0.01
    }

    pub(crate) fn serving(&self) -> Vec<usize> {
        self.status
            .hosts
            .entries()
            .filter(|(_, host)| host.power == PowerState::On && host.maintenance.is_none())
            .map(|(id, _)| id.0)
            .collect()
    }

    pub(crate) fn memory_fits(&self, host: usize, vms: &[usize]) -> bool {
        let (cluster, size) = (&self.scene.cluster, |&vm: &usize| self.scene.cluster.vms[vm].memory_gib.unwrap());
        let is_known =
            |vm: usize| cluster.rules.memory_overcommit > 1.0 && !self.scene.histories[vm].usage[3 * DAY].is_nan();
        let peak = |vm: &usize| size(vm) * if is_known(*vm) { 1.1 * USED } else { 1.0 };
        cluster.hosts[host].memory_gib.map(|installed| installed - 2.0).is_none_or(|offered| {
            vms.iter().map(size).sum::<f64>() <= cluster.rules.memory_overcommit * offered
                && vms.iter().map(peak).sum::<f64>() <= offered + 0.01
        })
    }

    pub(crate) fn within_limits(&self, host: usize, vms: &[usize]) -> bool {
        let (cluster, rules) = (&self.scene.cluster, &self.scene.cluster.rules);
        let vcpus: u32 = vms.iter().map(|&vm| cluster.vms[vm].vcpus).sum();
        rules.max_vms_per_host.is_none_or(|most| vms.len() <= most as usize)
            && rules.max_vcpus_per_core.is_none_or(|most| f64::from(vcpus) <= most * cluster.hosts[host].cores)
    }

    pub(crate) fn is_wide_enough(&self, vm: usize, host: usize) -> bool {
        f64::from(self.scene.cluster.vms[vm].vcpus) <= self.scene.cluster.hosts[host].cores
    }

    pub(crate) fn host_rules_allow(&self, vm: usize, host: usize) -> bool {
        let (name, mut rules) = (
            self.scene.cluster.hosts[host].name.clone(),
            self.scene.cluster.host_rules.iter().filter(|rule| members(rule).contains(&vm)),
        );
        rules.all(|rule| !rule.not_on.contains(&name) && (rule.only_on.is_empty() || rule.only_on.contains(&name)))
    }

    pub(crate) fn domain(&self, group: &Group, host: usize) -> String {
        let spec = &self.scene.cluster.hosts[host];
        if group.by == Domain::Rack { spec.rack.clone().unwrap() } else { spec.name.clone() }
    }

    pub(crate) fn hard_groups(&self, vm: usize) -> impl Iterator<Item = &Group> {
        self.scene.cluster.anti_affinity.iter().filter(move |group| !group.soft && members(group).contains(&vm))
    }

    pub(crate) fn rivals(&self, group: &Group, vm: usize, host: usize) -> usize {
        let is_beside =
            |other| self.host_of(other).is_some_and(|its| self.domain(group, its) == self.domain(group, host));
        members(group).into_iter().filter(|&other| other != vm && is_beside(other)).count()
    }

    pub(crate) fn is_too_large(&self, group: &Group) -> bool {
        members(group).len() > BTreeSet::from_iter(self.hosts().map(|host| self.domain(group, host))).len()
    }

    pub(crate) fn may_run(&self, vm: usize, host: usize) -> bool {
        self.is_wide_enough(vm, host)
            && self.host_rules_allow(vm, host)
            && self.hard_groups(vm).all(|group| self.rivals(group, vm, host) == 0 || self.is_too_large(group))
    }

    pub(crate) fn keeps_quorum(&self) -> bool {
        let votes = |host: usize| self.scene.cluster.hosts[host].votes.unwrap_or(1);
        let (all, awake) = (self.hosts().map(votes).sum(), self.serving().into_iter().map(votes).sum::<u32>());
        !self.scene.cluster.rules.quorum
            || awake > 0 && self.serving().into_iter().all(|failed| 2 * (awake - votes(failed)) > all)
    }

    /// What N+k needs at the least: more hosts than spares, and for each VM another that may and can take it, unless
    /// the cluster has none that ever could. A VM of an affinity group is left to the planner's own tests.
    pub(crate) fn has_spares(&self) -> bool {
        let spares = self.scene.cluster.spare_hosts as usize;
        spares == 0 || self.serving().len() > spares && self.without_refuge().is_empty()
    }

    /// The VMs that no other host would take, even if they alone were lost.
    pub(crate) fn without_refuge(&self) -> Vec<usize> {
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
        self.vms().filter(|&vm| self.host_of(vm).is_some() && !has_refuge(vm)).collect()
    }

    pub(crate) fn has_least_hosts(&self) -> bool {
        self.serving().len() >= self.scene.cluster.rules.min_hosts.unwrap_or(0) as usize
    }

    pub(crate) fn is_together(&self, group: &Group) -> bool {
        BTreeSet::from_iter(members(group).into_iter().filter_map(|vm| self.host_of(vm))).len() <= 1
    }

    /// The rules that do not hold.
    pub(crate) fn broken(&self) -> Vec<Rule> {
        let cluster = &self.scene.cluster;
        let placed = || self.vms().filter_map(|vm| Some((vm, self.host_of(vm)?)));
        let broken = [
            (Rule::Memory, self.hosts().any(|host| !self.memory_fits(host, &self.on(host)))),
            (Rule::Crowding, self.hosts().any(|host| !self.within_limits(host, &self.on(host)))),
            (Rule::Width, placed().any(|(vm, host)| !self.is_wide_enough(vm, host))),
            (Rule::HostRule, placed().any(|(vm, host)| !self.host_rules_allow(vm, host))),
            (Rule::Maintenance, placed().any(|(_, host)| cluster.hosts[host].maintenance)),
            (
                Rule::AntiAffinity,
                placed().any(|(vm, host)| self.hard_groups(vm).any(|group| self.rivals(group, vm, host) > 0)),
            ),
            (Rule::Affinity, cluster.affinity.iter().any(|group| !self.is_together(group))),
            (Rule::Quorum, !self.keeps_quorum()),
            (Rule::LeastHosts, !self.has_least_hosts()),
            (Rule::Spare, !self.has_spares()),
        ];
        broken.into_iter().filter(|(_, is_broken)| *is_broken).map(|(rule, _)| rule).collect()
    }

    /// Takes one step, and checks it.
    pub(crate) fn take(&mut self, step: &Step) {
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
