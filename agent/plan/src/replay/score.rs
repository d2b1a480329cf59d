//! What one policy did over a replay: hosts, energy, unmet demand, moves, and how its stated risks came true.

use std::collections::BTreeMap;

use plimsoll_model::contention::Placements;

use crate::gauge::millicores;
use crate::{Fleet, Location, Plan, Power, Rule, Settings};

/// The lower ends of the bands of stated risk.
const BANDS: [f32; 7] = [0.0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.2];

/// A VM's arrival on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// It is there for the samples after the one at this index.
    pub after: usize,
    /// The VM.
    pub vm: usize,
    /// The host.
    pub host: usize,
}

/// The times that a host's stated risk fell in one range.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Band {
    /// How many there were.
    pub forecasts: u64,
    /// The sum of their risks: the overflows that they announced.
    pub expected: f64,
    /// The overflows that came.
    pub happened: u64,
}

/// One policy's record.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// The policy and its settings.
    pub settings: Settings,
    /// The hosts that drew power in each sample.
    pub hosts_on: Vec<u32>,
    /// The demand that found no core in each sample, in cores.
    pub unmet: Vec<f32>,
    /// The energy that the hosts drew.
    pub kwh: f64,
    /// The energy that they would have drawn with the same load and none switched off.
    pub kwh_all_on: f64,
    /// How often a host was woken.
    pub wakes: u64,
    /// Every VM's first host, and every move.
    pub placements: Vec<Placement>,
    /// Stated risk against what happened, from the lowest risk up.
    pub reliability: [Band; BANDS.len()],
    /// Each rule that some plan could not meet: in how many plans, and the first instance.
    pub unmet_rules: BTreeMap<Rule, (u64, String)>,
    /// How often each rule was what kept a host on.
    pub blockers: BTreeMap<Rule, u64>,
    /// The plans that were made. None is while the last one is still under way.
    pub plans: u64,
    /// The plans that left a host above the limit.
    pub short_plans: u64,
    step_hours: f64,
    demand: f64,
    overflows: u64,
    moves: u64,
    active_moves: u64,
    ready_sum: f64,
    ready_known: u64,
    ready_unavailable: u64,
}

impl Score {
    pub(super) fn new(settings: Settings, step_seconds: u32) -> Self {
        Self {
            settings,
            hosts_on: Vec::new(),
            unmet: Vec::new(),
            kwh: 0.0,
            kwh_all_on: 0.0,
            wakes: 0,
            placements: Vec::new(),
            reliability: Default::default(),
            unmet_rules: BTreeMap::new(),
            blockers: BTreeMap::new(),
            plans: 0,
            short_plans: 0,
            step_hours: f64::from(step_seconds) / 3600.0,
            demand: 0.0,
            overflows: 0,
            moves: 0,
            active_moves: 0,
            ready_sum: 0.0,
            ready_known: 0,
            ready_unavailable: 0,
        }
    }

    /// The length of the replay.
    pub fn days(&self) -> f64 {
        self.hosts_on.len() as f64 * self.step_hours / 24.0
    }

    /// The mean number of hosts that drew power.
    pub fn hosts(&self) -> f64 {
        self.host_samples() / self.hosts_on.len() as f64
    }

    fn host_samples(&self) -> f64 {
        self.hosts_on.iter().copied().map(f64::from).sum()
    }

    /// The percentage of energy saved, against the same load with no host switched off.
    pub fn saved_percent(&self) -> f64 {
        percent(self.kwh_all_on - self.kwh, self.kwh_all_on)
    }

    /// The percentage of all demand that found no core.
    pub fn unmet_percent(&self) -> f64 {
        percent(self.unmet.iter().copied().map(f64::from).sum(), self.demand)
    }

    /// The percentage of their time on that hosts spent with more demand than cores.
    pub fn overflow_percent(&self) -> f64 {
        percent(self.overflows as f64, self.host_samples())
    }

    /// Migrations a day. A VM's first placement is none.
    pub fn moves_per_day(&self) -> f64 {
        self.moves as f64 / self.days()
    }

    /// Migrations a day of VMs that were using more than a quarter of a core.
    pub fn active_moves_per_day(&self) -> f64 {
        self.active_moves as f64 / self.days()
    }

    /// The predicted Ready of the worst VM on a host, in percent, averaged over the hosts and samples that have one.
    pub fn ready_percent(&self) -> Option<f64> {
        (self.ready_known > 0).then(|| self.ready_sum / self.ready_known as f64)
    }

    /// The percentage of hosts and samples with no prediction of Ready; none if there was no Ready to learn from.
    pub fn ready_unavailable_percent(&self) -> Option<f64> {
        let all = self.ready_known + self.ready_unavailable;
        (all > 0).then(|| percent(self.ready_unavailable as f64, all as f64))
    }

    pub(super) fn note(&mut self, plan: &Plan) {
        let firsts: BTreeMap<Rule, &String> = plan.unmet.iter().rev().map(|unmet| (unmet.rule, &unmet.text)).collect();
        for (rule, text) in firsts {
            self.unmet_rules.entry(rule).or_insert_with(|| (0, text.clone())).0 += 1;
        }
        plan.blockers.iter().for_each(|blocker| *self.blockers.entry(blocker.rule).or_default() += 1);
        self.plans += 1;
        self.short_plans += u64::from(!plan.short_of_capacity.is_empty());
    }

    pub(super) fn add_move(&mut self, active: bool) {
        self.moves += 1;
        self.active_moves += u64::from(active);
    }

    pub(super) fn add_forecast(&mut self, risk: f32, overflowed: bool) {
        let band = &mut self.reliability[BANDS[1..].partition_point(|&low| low <= risk)];
        band.forecasts += 1;
        band.expected += f64::from(risk);
        band.happened += u64::from(overflowed);
    }

    /// Scores one sample of every VM's millicores, and marks the hosts that overflowed. All the demand of a VM that has
    /// no host is unmet.
    pub(super) fn add_sample(&mut self, fleet: &Fleet, loads: &[i32], ready: &Placements, overflowed: &mut [bool]) {
        let (mut sums, mut unmet) = (vec![0i64; fleet.hosts.len()], 0);
        for (vm, &load) in fleet.vms.iter().zip(loads) {
            *vm.location.host().map_or(&mut unmet, |host| &mut sums[host]) += i64::from(load);
            self.demand += f64::from(load) / 1000.0;
        }
        let mut on = 0;
        for ((host, sum), overflowed) in fleet.hosts.iter().zip(sums).zip(overflowed) {
            let excess = (sum - i64::from(millicores(host.cores))).max(0);
            let busy = (sum as f64 / 1000.0 / host.cores).min(1.0);
            let watts = host.watts.idle + (host.watts.full - host.watts.idle) * busy;
            let draws = host.power != Power::Asleep;
            on += u32::from(draws);
            unmet += excess;
            *overflowed |= excess > 0;
            self.overflows += u64::from(excess > 0);
            self.kwh += if draws { watts } else { host.watts.off } * self.step_hours / 1000.0;
            self.kwh_all_on += watts * self.step_hours / 1000.0;
        }
        self.hosts_on.push(on);
        self.unmet.push(unmet as f32 / 1000.0);
        if !ready.is_empty() {
            self.add_ready(fleet, loads, ready);
        }
    }

    fn add_ready(&mut self, fleet: &Fleet, loads: &[i32], ready: &Placements) {
        let mut guests = vec![Vec::new(); fleet.hosts.len()];
        for (vm, &load) in fleet.vms.iter().zip(loads) {
            if let Location::On(host) = vm.location {
                guests[host].push((vm.vcpus, load as f32 / 1000.0));
            }
        }
        for (host, guests) in fleet.hosts.iter().zip(guests).filter(|(_, guests)| !guests.is_empty()) {
            match ready.worst(host.cores, guests.into_iter()) {
                Some(worst) => {
                    (self.ready_sum, self.ready_known) = (self.ready_sum + f64::from(worst.get()), self.ready_known + 1)
                }
                None => self.ready_unavailable += 1,
            }
        }
    }
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}
