//! What one policy did over a replay: hosts, energy, unmet demand, moves, and how its stated risks came true.

use std::collections::BTreeMap;

use plimsoll_data::cluster::costs::HOURS_A_YEAR;
use plimsoll_model::contention::Placements;

use crate::policy::millicores;
use crate::settings::SPECK;
use crate::{
    Fleet, GuestId, HostId, Location, PerGuest, PerHost, Plan, PowerState, Reason, Rule, Settings, Snapshot, Status,
    Step,
};

/// The lower ends of the bands of stated risk.
const BANDS: [f32; 7] = [0.0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.2];

/// The first packing is over when a host is woken, or when packing has rested this long.
const RESTING_HOURS: f64 = 24.0;

const NEARLY_A_WEEK_DAYS: f64 = 6.9;

/// What really happened in one step of the trace.
pub(super) struct Sample<'a> {
    /// Each guest's millicores.
    pub(super) loads: PerGuest<i32>,
    pub(super) memory_used: Option<PerGuest<f64>>,
    /// If not, monitoring was down, and it counts for nothing.
    pub(super) is_measured: bool,
    pub(super) ready: &'a Placements,
}

/// Each host's millicores.
pub(super) fn host_loads(status: &Status, loads: &PerGuest<i32>) -> PerHost<i64> {
    let mut sums = status.hosts.map(|_| 0);
    for (guest, &load) in status.guests.iter().zip(loads.iter()) {
        guest.location.host().into_iter().for_each(|host| sums[host] += i64::from(load));
    }
    sums
}

/// A guest's arrival on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// It is there for the samples after the one at this index.
    pub after: usize,
    /// The guest.
    pub guest: GuestId,
    /// The host.
    pub host: HostId,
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
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// The policy and its settings.
    pub settings: Settings,
    /// The hosts that drew power in each sample.
    pub hosts_on: Vec<u32>,
    /// The demand that found no core in each sample, in cores; zero where monitoring was down.
    pub unmet: Vec<f32>,
    /// The energy that the hosts drew.
    pub kwh: f64,
    /// The energy that they would have drawn with the same load and none switched off.
    pub kwh_all_on: f64,
    /// How often a host was woken.
    pub wakes: u64,
    /// Every VM's first host, and every move.
    pub placements: Vec<Arrival>,
    /// Stated risk against what happened, from the lowest risk up.
    pub reliability: [Band; BANDS.len()],
    /// Each rule that some plan could not meet: in how many plans, and the first instance.
    pub unmet_rules: BTreeMap<Rule, (u64, String)>,
    /// How often each rule was what kept a host on.
    pub blockers: BTreeMap<Rule, u64>,
    /// The full plans that were made. None is while the last one is still under way.
    pub plans: u64,
    /// Those that left a host above the limit: how many, and the first instance.
    pub overloaded: Option<(u64, String)>,
    /// The moves that first packed the cluster and mended its rules.
    pub first_packing_moves: u64,
    /// The samples in which a host's guests used more memory than it has, over all hosts; none if that is unknown.
    pub samples_short_of_memory: Option<u64>,
    /// The sample at which the first packing last made a move; none once it is over.
    first_packing: Option<usize>,
    /// The samples that count, and the hosts that drew power in them.
    samples: u64,
    host_samples: u64,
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
        Self { settings, step_hours: f64::from(step_seconds) / 3600.0, first_packing: Some(0), ..Self::default() }
    }

    /// The length of the replay, less the time in which monitoring was down.
    pub fn days(&self) -> f64 {
        self.samples as f64 * self.step_hours / 24.0
    }

    /// The percentage of the replay in which monitoring was down.
    pub fn unmeasured_percent(&self) -> f64 {
        percent(self.hosts_on.len() as f64 - self.samples as f64, self.hosts_on.len() as f64)
    }

    /// The mean number of hosts that drew power.
    pub fn hosts(&self) -> f64 {
        self.host_samples as f64 / self.samples as f64
    }

    /// The percentage of energy saved, against the same load with no host switched off.
    pub fn saved_percent(&self) -> f64 {
        percent(self.kwh_all_on - self.kwh, self.kwh_all_on)
    }

    /// The hosts' own kWh that a year of such days saves. Less than a week does not tell: weekends differ.
    pub fn kwh_saved_a_year(&self) -> Option<f64> {
        (self.days() >= NEARLY_A_WEEK_DAYS).then(|| (self.kwh_all_on - self.kwh) * HOURS_A_YEAR / (24.0 * self.days()))
    }

    /// The percentage of all demand that found no core.
    pub fn unmet_percent(&self) -> f64 {
        percent(self.unmet.iter().copied().map(f64::from).sum(), self.demand)
    }

    /// The percentage of their time on that hosts spent with more demand than cores.
    pub fn overflow_percent(&self) -> f64 {
        percent(self.overflows as f64, self.host_samples as f64)
    }

    /// Migrations a day. A VM's first placement is none.
    pub fn moves_per_day(&self) -> f64 {
        self.moves as f64 / self.days()
    }

    /// Migrations a day, apart from the first packing.
    pub fn later_moves_per_day(&self) -> f64 {
        (self.moves - self.first_packing_moves) as f64 / self.days()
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

    pub(super) fn note(&mut self, plan: &Plan, snapshot: &Snapshot<'_>) {
        let firsts: BTreeMap<Rule, _> = plan.unmet.iter().rev().map(|unmet| (unmet.rule(), unmet)).collect();
        for (rule, first) in firsts {
            self.unmet_rules.entry(rule).or_insert_with(|| (0, first.words(snapshot))).0 += 1;
        }
        plan.blockers.iter().for_each(|(_, blocker)| *self.blockers.entry(blocker.rule()).or_default() += 1);
        if let Some((host, why)) = plan.overloaded.first() {
            let first = || (0, format!("on {}, {}", snapshot.fleet.hosts[*host].name, why.words(snapshot)));
            self.overloaded.get_or_insert_with(first).0 += 1;
        }
        self.plans += 1;
    }

    pub(super) fn add_step(&mut self, step: &Step, is_active: bool) {
        let now = self.hosts_on.len();
        self.first_packing
            .take_if(|last| (now - *last) as f64 * self.step_hours > RESTING_HOURS && self.first_packing_moves > 0);
        match step {
            Step::Move(moved) => {
                self.moves += 1;
                self.active_moves += u64::from(is_active);
                if !matches!(moved.reason, Reason::Overload | Reason::Precaution) && self.first_packing.is_some() {
                    (self.first_packing, self.first_packing_moves) = (Some(now), self.first_packing_moves + 1);
                }
            }
            Step::Wake { reason, .. } => {
                self.wakes += 1;
                self.first_packing.take_if(|_| *reason != Reason::Frugality);
            }
            Step::Place { .. } | Step::Sleep { .. } => {}
        }
    }

    pub(super) fn add_forecast(&mut self, risk: f32, overflowed: bool) {
        let band = &mut self.reliability[BANDS[1..].partition_point(|&low| low <= risk)];
        band.forecasts += 1;
        band.expected += f64::from(risk);
        band.happened += u64::from(overflowed);
    }

    /// Scores one sample, and returns which hosts overflowed. All the demand of a guest that has no host is unmet.
    pub(super) fn add_sample(&mut self, fleet: &Fleet, status: &Status, sample: &Sample<'_>) -> PerHost<bool> {
        let on = status.hosts.iter().filter(|host| host.power != PowerState::Asleep).count();
        self.hosts_on.push(on as u32);
        if !sample.is_measured {
            self.unmet.push(0.0);
            return fleet.hosts.map(|_| false);
        }
        let sums = host_loads(status, &sample.loads);
        let demand = sample.loads.iter().copied().map(i64::from).sum::<i64>();
        let excess: PerHost<i64> =
            fleet.hosts.entries().map(|(id, host)| (sums[id] - i64::from(millicores(host.cores))).max(0)).collect();
        for (id, host) in fleet.hosts.entries() {
            let busy = (sums[id] as f64 / 1000.0 / host.cores).min(1.0);
            let watts = host.watts.idle + (host.watts.full - host.watts.idle) * busy;
            self.overflows += u64::from(excess[id] > 0);
            self.kwh += if status.hosts[id].power == PowerState::Asleep { host.watts.off } else { watts }
                * self.step_hours
                / 1000.0;
            self.kwh_all_on += watts * self.step_hours / 1000.0;
        }
        (self.samples, self.host_samples) = (self.samples + 1, self.host_samples + on as u64);
        self.demand += demand as f64 / 1000.0;
        self.unmet.push((demand - sums.iter().sum::<i64>() + excess.iter().sum::<i64>()) as f32 / 1000.0);
        if let Some(used) = &sample.memory_used {
            self.add_memory(fleet, status, used);
        }
        if !sample.ready.is_empty() {
            self.add_ready(fleet, status, sample);
        }
        excess.map(|&excess| excess > 0)
    }

    fn add_memory(&mut self, fleet: &Fleet, status: &Status, used: &PerGuest<f64>) {
        let mut free = fleet.hosts.map(|host| host.memory_gib.unwrap_or(f64::INFINITY));
        for (guest, gib) in status.guests.iter().zip(used.iter()) {
            guest.location.host().into_iter().for_each(|host| free[host] -= gib);
        }
        *self.samples_short_of_memory.get_or_insert(0) += free.iter().filter(|&&gib| gib < -SPECK).count() as u64;
    }

    fn add_ready(&mut self, fleet: &Fleet, status: &Status, Sample { loads, ready, .. }: &Sample<'_>) {
        let mut guests = fleet.hosts.map(|_| Vec::new());
        for (guest, status) in status.guests.entries() {
            if let Location::On(host) = status.location {
                guests[host].push((fleet.guests[guest].vcpus, loads[guest] as f32 / 1000.0));
            }
        }
        for (host, guests) in fleet.hosts.iter().zip(guests.iter()).filter(|(_, guests)| !guests.is_empty()) {
            match ready.worst(host.cores, guests.iter().copied()) {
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
