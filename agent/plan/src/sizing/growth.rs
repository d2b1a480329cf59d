//! How many more VMs some hosts have room for, and when that runs out at the pace of the history.

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::{Cluster, Trace, Vm};
use serde::Serialize;

use super::loads::sum;
use super::shelf::Shelf;
use super::{Case, Cause, Sizing};
use crate::settings::SPECK;

/// A rise below this share of the mean is rounding.
const LEAST_RISE: f64 = 1e-5;
/// Fewer weeks cannot tell growth from a busy week.
const LEAST_WEEKS: usize = 4;
/// A line is drawn at most this many times as far ahead as the history is long.
const REACH: f64 = 12.0;

const YEAR_DAYS: f64 = 365.0;
/// Load shifts. Sized on one month, a fixed placement broke its limit in the next in 2 of 10 real fleets.
const TRUSTED_DAYS: f64 = 30.0;

/// What runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// Cores, at the peak.
    Cpu,
    /// Allocated memory.
    Memory,
}

/// An estimate of the room on some hosts, with their spares kept free.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Room {
    /// How many hosts.
    pub hosts: usize,
    /// How many more average VMs fit; none if the fleet has neither load nor memory to go by.
    pub more_vms: Option<usize>,
    /// What sets that.
    pub limit: Resource,
    /// When they are full.
    pub trend: Trend,
}

/// When some hosts are full.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    /// The history has fewer than four weeks.
    TooShort,
    /// It shows no growth beyond its swings from week to week.
    Flat,
    /// It grows, but they last longer than so short a history can tell.
    Distant,
    /// About then.
    Full(Timestamp),
}

/// How much the daily peak of demand and the allocated memory grow in a week.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rates {
    cores: f64,
    memory: f64,
}

impl Rates {
    /// Over the last whole weeks. VMs that have gone count while they lived, or turnover would look like growth.
    /// Where there are several clusters, `part` is the position of the one that counts.
    pub(super) fn of(trace: &Trace, cluster: &Cluster, part: usize) -> Option<Self> {
        let (len, day) = (trace.grid().len(), trace.grid().steps_a_day());
        if len < LEAST_WEEKS * 7 * day {
            return None;
        }
        let names = cluster.clusters();
        let is_ours = |name: Option<&String>| names.len() < 2 || name.is_some_and(|name| name == names[part]);
        let last_seen = |vm: &Vm| cluster.host(vm.host.last()?)?.cluster.as_ref();
        let mut sizes: Vec<_> = trace.vms().iter().map(|vm| is_ours(last_seen(vm)).then_some(vm.memory_gib)).collect();
        for (spec, position) in cluster.vms.iter().filter_map(|spec| Some((spec, trace.position_of(spec)?))) {
            sizes[position] = is_ours(spec.cluster.as_ref()).then_some(spec.memory_gib);
        }
        let (mut cores, mut memory) = (vec![0.0f32; len], vec![0.0f32; len]);
        for (vm, size) in trace.vms().iter().zip(sizes).filter_map(|(vm, size)| Some((vm, size?))) {
            let lifetime = vm.lifetime().unwrap_or_default();
            let loads = held(&vm.usage[lifetime.clone()]);
            cores[lifetime.clone()].iter_mut().zip(loads).for_each(|(total, load)| *total += load);
            memory[lifetime].iter_mut().for_each(|total| *total += size.unwrap_or(0.0) as f32);
        }
        // The latest days are often the finest, and their higher peaks are no growth.
        let grid = trace.grid();
        let longest = trace.vms().iter().map(|vm| vm.longest_mean_seconds(grid)).max().unwrap_or(0);
        let width = ((longest / grid.step_seconds()) as usize).clamp(1, day);
        let peak =
            |day: &[f32]| day.chunks(width).map(|steps| sum(steps) as f32 / steps.len() as f32).fold(0.0, f32::max);
        let rate = |series: &[f32]| {
            let daily: Vec<f32> = series.rchunks_exact(day).map(peak).collect();
            clear_rise(&daily.chunks_exact(7).rev().map(|week| sum(week) / 7.0).collect::<Vec<_>>())
        };
        Some(Self { cores: rate(&cores), memory: rate(&memory) })
    }
}

/// A VM's loads, with the sample before in each gap.
fn held(usage: &[f32]) -> impl Iterator<Item = f32> {
    usage.iter().scan(0.0, |last, &cores| {
        *last = if cores.is_nan() { *last } else { cores };
        Some(*last)
    })
}

/// The slope of the least-squares line, or 0 unless it is a rise by Student's t at about 95 %.
fn clear_rise(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let points = || values.iter().enumerate().map(|(x, y)| (x as f64 - (count - 1.0) / 2.0, y - mean));
    let spread: f64 = points().map(|(x, _)| x * x).sum();
    let slope = points().map(|(x, y)| x * y).sum::<f64>() / spread;
    let freedom = count - 2.0;
    let error = (points().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / freedom / spread).sqrt();
    // Within 0.12 of the two-sided quantile, from 2 degrees of freedom on.
    let critical = 1.96 + 2.4 / freedom + 4.6 / (freedom * freedom);
    if slope > critical * error + LEAST_RISE * mean { slope } else { 0.0 }
}

/// Until when an answer with this room holds: for as long as its history lasted, or until the hosts are full.
pub(super) fn trusted_until(case: &Case, room: &Room) -> Timestamp {
    let until = after(case, case.grid.days().min(TRUSTED_DAYS).round());
    if let Trend::Full(full) = room.trend { until.min(full) } else { until }
}

/// So many days after the history's end.
fn after(case: &Case, days: f64) -> Timestamp {
    case.grid.time(case.grid.len() - 1) + SignedDuration::from_hours(24 * days as i64)
}

impl Room {
    /// Whether the hosts last for a year, as far as the history tells.
    pub(super) fn lasts_a_year(&self, case: &Case) -> bool {
        !matches!(self.trend, Trend::Full(full) if full < after(case, YEAR_DAYS))
    }

    /// On the first `hosts` of the shelf, which are at least those of the answer.
    pub(super) fn new(case: &Case, sizing: &Sizing, shelf: &Shelf<'_>, hosts: usize) -> Self {
        let floor = &sizing.floor;
        let answer = sizing.answer();
        let needed = shelf.capacity(answer.hosts);
        let offered = shelf.capacity(hosts);
        // Where the answer took more hosts than the sums do, they are taken to be as full as hosts can get.
        let cores = match answer.cause {
            Cause::Unmet(_) => offered.cores / needed.cores * floor.peak,
            _ => offered.cores,
        };
        let memory = match answer.cause {
            Cause::Rule(_) if floor.memory > Some(floor.cpu) => offered.memory / needed.memory * floor.allocated,
            _ => offered.memory,
        };
        let free_cores = (cores - floor.peak).max(0.0);
        let free_memory = (memory - floor.allocated).max(0.0);
        let by_cpu = free_cores / floor.peak;
        let by_memory = free_memory / floor.allocated;
        let limit = if by_memory < by_cpu { Resource::Memory } else { Resource::Cpu };
        let more = by_cpu.min(by_memory) * case.cluster.vms.len() as f64;
        let trend = case.parts[0].rates.map_or(Trend::TooShort, |rates| {
            let lasts = |free: f64, rate: f64| (rate > 0.0).then(|| 7.0 * free / rate);
            let days = lasts(free_cores, rates.cores).into_iter().chain(lasts(free_memory, rates.memory));
            match days.reduce(f64::min) {
                None => Trend::Flat,
                Some(days) if days > (REACH * case.grid.days()).max(YEAR_DAYS) => Trend::Distant,
                Some(days) => Trend::Full(after(case, days)),
            }
        });
        Self { hosts, more_vms: more.is_finite().then_some((more + SPECK) as usize), limit, trend }
    }
}

#[cfg(test)]
mod tests {
    use super::clear_rise;

    #[test]
    fn only_a_rise_that_stands_out_from_the_swings_counts() {
        assert!((clear_rise(&[100.0, 111.0, 119.0, 130.0]) - 9.8).abs() < 1e-9);
        for weeks in [[100.0, 130.0, 105.0, 135.0], [100.0; 4], [130.0, 120.0, 110.0, 100.0]] {
            assert_eq!(clear_rise(&weeks), 0.0);
        }
    }
}
