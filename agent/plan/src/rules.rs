//! The rules that need no forecast, over a placement that changes step by step. The planner's search and the check
//! before each live step both ask here.

use std::cmp::Reverse;

use crate::{Fleet, Location, Power, Rule, Step, Violation};

/// Who is where, and what that takes of each host.
#[derive(Clone)]
pub(crate) struct Ledger<'a> {
    pub(crate) fleet: &'a Fleet,
    pub(crate) power: Vec<Power>,
    pub(crate) host_of: Vec<Option<usize>>,
    /// The VMs whose load each host carries.
    pub(crate) guests: Vec<Vec<usize>>,
    /// The VMs that are migrating away from each host.
    pub(crate) leaving: Vec<Vec<usize>>,
    /// Whole MiB, so that taking a step back restores the sum exactly.
    free_mib: Vec<i64>,
    /// The anti-affinity groups of each VM.
    apart: Vec<Vec<usize>>,
}

/// More memory than any cluster has, yet safe to add up.
const UNLIMITED_MIB: i64 = 1 << 46;

fn mib(gib: f64) -> i64 {
    (gib * 1024.0).round() as i64
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(fleet: &'a Fleet) -> Self {
        let mut ledger = Self {
            fleet,
            power: fleet.hosts.iter().map(|host| host.power).collect(),
            host_of: vec![None; fleet.vms.len()],
            guests: vec![Vec::new(); fleet.hosts.len()],
            leaving: vec![Vec::new(); fleet.hosts.len()],
            free_mib: fleet.hosts.iter().map(|host| host.memory_gib.map_or(UNLIMITED_MIB, mib)).collect(),
            apart: vec![Vec::new(); fleet.vms.len()],
        };
        for (index, vm) in fleet.vms.iter().enumerate() {
            ledger.put(index, vm.location.host());
            if let Location::Moving { from, .. } = vm.location {
                ledger.leaving[from].push(index);
                ledger.free_mib[from] -= mib(vm.memory_gib);
            }
        }
        for (group, members) in fleet.apart.iter().enumerate() {
            members.iter().for_each(|&vm| ledger.apart[vm].push(group));
        }
        ledger
    }

    /// Puts a VM on a host or on none, whatever the rules say.
    pub(crate) fn put(&mut self, vm: usize, host: Option<usize>) {
        let memory = self.memory(vm);
        if let Some(old) = std::mem::replace(&mut self.host_of[vm], host) {
            self.guests[old].retain(|&guest| guest != vm);
            self.free_mib[old] += memory;
        }
        if let Some(new) = host {
            self.guests[new].push(vm);
            self.free_mib[new] -= memory;
        }
    }

    fn memory(&self, vm: usize) -> i64 {
        mib(self.fleet.vms[vm].memory_gib)
    }

    /// Whether a host is on and may take VMs.
    pub(crate) fn serves(&self, host: usize) -> bool {
        self.power[host] == Power::On && !self.fleet.hosts[host].maintenance
    }

    pub(crate) fn serving(&self) -> impl Iterator<Item = usize> {
        (0..self.power.len()).filter(|&host| self.serves(host))
    }

    pub(crate) fn may_wake(&self, host: usize) -> bool {
        matches!(self.power[host], Power::Asleep | Power::Booting) && !self.fleet.hosts[host].maintenance
    }

    /// Whether a VM may leave the host that it has in the fleet.
    pub(crate) fn may_leave(&self, vm: usize) -> Result<(), Rule> {
        let vm = &self.fleet.vms[vm];
        match vm.location {
            Location::Unplaced => Ok(()),
            Location::On(_) if vm.stuck.is_some() => Err(Rule::Stuck),
            Location::On(_) if self.fleet.cooling(vm.moved) => Err(Rule::Cooldown),
            Location::On(host) if self.fleet.hosts[host].power == Power::On => Ok(()),
            _ => Err(Rule::State),
        }
    }

    /// Whether a host may take all these VMs at once.
    pub(crate) fn admits(&self, host: usize, vms: &[usize]) -> Result<(), Rule> {
        require(self.power[host] == Power::On, Rule::State)?;
        require(!self.fleet.hosts[host].maintenance, Rule::Maintenance)?;
        self.fits(host, vms)
    }

    /// Whether a host could take them, were it in service.
    pub(crate) fn fits(&self, host: usize, vms: &[usize]) -> Result<(), Rule> {
        for &vm in vms {
            require(self.fleet.vms[vm].vcpus <= self.fleet.hosts[host].widest_vm, Rule::Width)?;
            require(self.fleet.vms[vm].barred.iter().all(|(barred, _)| *barred != host), Rule::Barred)?;
            let clashes = |other| self.is_on(other, host) || vms.contains(&other);
            require(!self.rivals(vm).any(clashes), Rule::AntiAffinity)?;
        }
        require(vms.iter().map(|&vm| self.memory(vm)).sum::<i64>() <= self.free_mib[host], Rule::Memory)
    }

    fn is_on(&self, vm: usize, host: usize) -> bool {
        self.host_of[vm] == Some(host) || self.leaving[host].contains(&vm)
    }

    /// The VMs that this one must stay apart from.
    fn rivals(&self, vm: usize) -> impl Iterator<Item = usize> {
        self.apart[vm].iter().flat_map(|&group| &self.fleet.apart[group]).copied().filter(move |&other| other != vm)
    }

    /// The rule that a VM breaks by being where it is, and that its leaving would help to meet.
    pub(crate) fn misplaced(&self, vm: usize) -> Option<Rule> {
        let host = self.host_of[vm]?;
        if self.fleet.vms[vm].vcpus > self.fleet.hosts[host].widest_vm {
            Some(Rule::Width)
        } else if self.rivals(vm).any(|other| self.host_of[other] == Some(host)) {
            Some(Rule::AntiAffinity)
        } else {
            let on_its_way_out: i64 = self.leaving[host].iter().map(|&vm| self.memory(vm)).sum();
            (self.free_mib[host] + on_its_way_out < 0 && self.memory(vm) > 0).then_some(Rule::Memory)
        }
    }

    /// Whether a host could be switched off, were it empty and the others enough.
    pub(crate) fn may_rest(&self, host: usize) -> Result<(), Rule> {
        let spec = &self.fleet.hosts[host];
        require(self.power[host] == Power::On && self.leaving[host].is_empty(), Rule::State)?;
        require(!spec.maintenance, Rule::Maintenance)?;
        require(spec.stays_on.is_none(), Rule::AlwaysOn)?;
        require(!self.fleet.cooling(spec.woken), Rule::Cooldown)
    }

    /// Whether the other serving hosts have, between them, the free memory for a host's VMs.
    pub(crate) fn has_memory_without(&self, host: usize) -> Result<(), Violation> {
        let needed: i64 = self.guests[host].iter().map(|&vm| self.memory(vm)).sum();
        let others: Vec<usize> = self.serving().filter(|&other| other != host).collect();
        let free: i64 = others.iter().map(|&other| self.free_mib[other].max(0)).sum();
        if needed <= free || others.is_empty() {
            return Ok(());
        }
        let (name, needed, free) = (&self.fleet.hosts[host].name, needed as f64 / 1024.0, free as f64 / 1024.0);
        let text =
            format!("{name} stays on: its VMs have {needed:.1} GiB of memory, and the others {free:.1} GiB free");
        Err(Violation { rule: Rule::Memory, host: Some(host), vm: None, text })
    }

    /// Whether the serving hosts, less `without`, keep quorum and have enough to spare for a load of `cores`.
    pub(crate) fn suffices(&self, without: Option<usize>, cores: f64) -> Result<(), Rule> {
        let hosts: Vec<usize> = self.serving().filter(|&host| Some(host) != without).collect();
        require(self.keeps_quorum(&hosts), Rule::Quorum)?;
        require(self.has_spares(&hosts, cores), Rule::Spare)
    }

    fn keeps_quorum(&self, hosts: &[usize]) -> bool {
        let votes = || hosts.iter().map(|&host| u64::from(self.fleet.hosts[host].votes));
        let outside = u64::from(self.fleet.rules.outside_votes);
        let expected = outside + self.fleet.hosts.iter().map(|host| u64::from(host.votes)).sum::<u64>();
        let after_a_failure = outside + votes().sum::<u64>() - votes().max().unwrap_or(0).max(outside);
        !self.fleet.rules.quorum || 2 * after_a_failure > expected
    }

    fn has_spares(&self, hosts: &[usize], cores: f64) -> bool {
        let spares = self.fleet.spare_hosts as usize;
        if spares == 0 || hosts.len() <= spares {
            return spares == 0;
        }
        let mut sizes: Vec<f64> = hosts.iter().map(|&host| self.fleet.hosts[host].cores).collect();
        sizes.sort_by(|a, b| b.total_cmp(a));
        let mut largest = hosts.to_vec();
        largest.sort_by_key(|&host| Reverse(self.fleet.hosts[host].memory_gib.map_or(UNLIMITED_MIB, mib)));
        // Each host fails in turn, with the largest of the others if there are several spares.
        let survives = |&first: &usize| {
            let others = largest.iter().copied().filter(|&host| host != first).take(spares - 1);
            self.takes_over(hosts, &others.chain([first]).collect::<Vec<_>>())
        };
        sizes[spares..].iter().sum::<f64>() >= cores && hosts.iter().all(survives)
    }

    /// Whether the free memory of the `hosts` that have not `failed` takes in, VM by VM, all that is on no such host.
    fn takes_over(&self, hosts: &[usize], failed: &[usize]) -> bool {
        let survives = |host: &usize| hosts.binary_search(host).is_ok() && !failed.contains(host);
        let (survivors, lost): (Vec<usize>, Vec<usize>) = (0..self.power.len()).partition(survives);
        let mut free: Vec<i64> = survivors.iter().map(|&host| self.free_mib[host]).collect();
        let mut homeless: Vec<i64> =
            lost.iter().flat_map(|&host| &self.guests[host]).map(|&vm| self.memory(vm)).collect();
        homeless.sort_unstable_by_key(|&memory| Reverse(memory));
        homeless.into_iter().take_while(|&memory| memory > 0).all(|memory| {
            let tightest = free.iter_mut().filter(|free| **free >= memory).min();
            tightest.map(|free| *free -= memory).is_some()
        })
    }

    /// Whether the rules allow one step.
    pub(crate) fn check(&self, step: &Step) -> Result<(), Violation> {
        let arrival = |vm: usize, host, expected| {
            let verdict = require(self.fleet.vms[vm].location == expected, Rule::State).and(self.may_leave(vm));
            verdict.map_err(|rule| self.why_stays(vm, rule))?;
            let verdict = require(self.host_of[vm] != Some(host), Rule::State).and(self.admits(host, &[vm]));
            verdict.map_err(|rule| self.why_refused(vm, host, rule))
        };
        match *step {
            Step::Place { vm, host } => arrival(vm, host, Location::Unplaced),
            Step::Move(ref moved) => arrival(moved.vm, moved.to, Location::On(moved.from)),
            Step::Wake { host, .. } if self.may_wake(host) => Ok(()),
            Step::Wake { host, .. } => {
                let text = format!("{} is not ours to wake", self.fleet.hosts[host].name);
                Err(Violation { rule: Rule::State, host: Some(host), vm: None, text })
            }
            Step::Sleep { host } => require(self.guests[host].is_empty(), Rule::State)
                .and(self.may_rest(host))
                .and_then(|()| self.suffices(Some(host), 0.0))
                .map_err(|rule| self.why_on(host, rule)),
        }
    }
}

pub(crate) fn require(holds: bool, rule: Rule) -> Result<(), Rule> {
    if holds { Ok(()) } else { Err(rule) }
}

/// The sentences that go with a refusal. The search deals in bare rules, and words only those that it reports.
impl Ledger<'_> {
    pub(crate) fn why_stays(&self, vm: usize, rule: Rule) -> Violation {
        let spec = &self.fleet.vms[vm];
        let why = match (rule, spec.location) {
            (Rule::Stuck, _) => spec.stuck.clone().unwrap_or_default(),
            (Rule::Cooldown, _) => "it has just moved (cool-down)".into(),
            (Rule::Affinity, _) => "its affinity group is split".into(),
            (Rule::State, Location::Moving { .. }) => "it is migrating".into(),
            (Rule::State, _) => "it is not on a running host where the plan expects it".into(),
            (Rule::MoveBudget, _) => "the plan's move budget is spent".into(),
            (Rule::Memory, _) => format!("no other host has {} GiB of memory free", spec.memory_gib),
            (Rule::Width, _) => format!("no other host is wide enough for {} vCPUs", spec.vcpus),
            (Rule::Cpu, _) => "it would take any other host too close to its CPU limit".into(),
            (Rule::Maintenance, _) => "no other host is in service".into(),
            (rule, _) => format!("no other host can take it ({rule})"),
        };
        let verb = if spec.location == Location::Unplaced { "be placed" } else { "move" };
        Violation { rule, host: self.host_of[vm], vm: Some(vm), text: format!("{} cannot {verb}: {why}", spec.name) }
    }

    fn why_refused(&self, vm: usize, host: usize, rule: Rule) -> Violation {
        let (guest, target) = (&self.fleet.vms[vm], &self.fleet.hosts[host]);
        let why = match rule {
            Rule::Memory => {
                let free = self.free_mib[host].max(0) as f64 / 1024.0;
                format!("it needs {} GiB of memory, and {free:.1} GiB are free", guest.memory_gib)
            }
            Rule::Width => format!("it has {} vCPUs, and the host {} cores", guest.vcpus, target.widest_vm),
            Rule::Barred => guest.barred.iter().find(|bar| bar.0 == host).map(|bar| bar.1.clone()).unwrap_or_default(),
            Rule::AntiAffinity => "a VM that it must stay apart from is there".into(),
            Rule::Maintenance => "the host is in maintenance".into(),
            _ if self.host_of[vm] == Some(host) => "it is there already".into(),
            _ => "the host is not running".into(),
        };
        let text = format!("{} cannot go to {}: {why}", guest.name, target.name);
        Violation { rule, host: Some(host), vm: Some(vm), text }
    }

    pub(crate) fn why_on(&self, host: usize, rule: Rule) -> Violation {
        let spec = &self.fleet.hosts[host];
        let why = match rule {
            Rule::AlwaysOn => spec.stays_on.clone().unwrap_or_default(),
            Rule::Maintenance => "it is in maintenance".into(),
            Rule::Cooldown => "it has just woken (cool-down)".into(),
            Rule::Quorum => "without it, quorum would not survive a failure".into(),
            Rule::Spare => format!("it is needed for N+{}", self.fleet.spare_hosts),
            Rule::Cost => "emptying it would cost more in moves and unmet demand than it saves".into(),
            Rule::Cpu => "the others would be too close to their CPU limit".into(),
            Rule::MoveBudget => format!("its {} VMs exceed the plan's move budget", self.guests[host].len()),
            _ if self.power[host] != Power::On => return self.not_running(host),
            _ if !self.leaving[host].is_empty() => "a VM is still migrating from it".into(),
            _ => "it is not empty".into(),
        };
        Violation { rule, host: Some(host), vm: None, text: format!("{} stays on: {why}", spec.name) }
    }

    fn not_running(&self, host: usize) -> Violation {
        let text = format!("{} is not known to be running", self.fleet.hosts[host].name);
        Violation { rule: Rule::State, host: Some(host), vm: None, text }
    }

    /// Every rule that the placement breaks as it stands, at a total load of `cores`.
    pub(crate) fn broken(&self, cores: f64) -> Vec<Violation> {
        let fleet = self.fleet;
        let mut broken = Vec::new();
        let mut report = |rule, host, vm, text| broken.push(Violation { rule, host, vm, text });
        for (host, spec) in fleet.hosts.iter().enumerate() {
            let name = &spec.name;
            if self.free_mib[host] < 0 {
                let excess = -self.free_mib[host] as f64 / 1024.0;
                report(Rule::Memory, Some(host), None, format!("{name} has {excess:.1} GiB too much memory allocated"));
            }
            if spec.maintenance && !self.guests[host].is_empty() {
                report(Rule::Maintenance, Some(host), None, format!("{name} is in maintenance, but still runs VMs"));
            }
            for &vm in &self.guests[host] {
                let guest = &fleet.vms[vm].name;
                if fleet.vms[vm].vcpus > spec.widest_vm {
                    report(Rule::Width, Some(host), Some(vm), format!("{guest} has more vCPUs than {name} has cores"));
                }
                if let Some(other) = self.rivals(vm).find(|&other| other < vm && self.host_of[other] == Some(host)) {
                    let text = format!("{} and {guest} must stay apart, but share {name}", fleet.vms[other].name);
                    report(Rule::AntiAffinity, Some(host), Some(vm), text);
                }
            }
        }
        for group in &fleet.together {
            let mut placed = group.iter().filter_map(|&vm| Some((vm, self.host_of[vm]?)));
            if let Some((first, home)) = placed.next()
                && let Some((vm, host)) = placed.find(|&(_, host)| host != home)
            {
                let text =
                    format!("{} and {} must share a host, but do not", fleet.vms[first].name, fleet.vms[vm].name);
                report(Rule::Affinity, Some(host), Some(vm), text);
            }
        }
        let hosts: Vec<usize> = self.serving().collect();
        if !self.keeps_quorum(&hosts) {
            report(Rule::Quorum, None, None, "quorum would not survive a failure".into());
        }
        if !self.has_spares(&hosts, cores) {
            let text = format!("the hosts in service cannot take over from a failure (N+{})", fleet.spare_hosts);
            report(Rule::Spare, None, None, text);
        }
        broken
    }
}
