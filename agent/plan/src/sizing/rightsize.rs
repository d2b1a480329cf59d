//! The size that each VM's own history asks for, and how such advice would have fared on the history's later days.

use std::ops::Range;

use plimsoll_data::Vm;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::evidence::{Ceiling, FLAT_OUT, Withheld};

use super::Case;
use super::loads::sum;

/// A VM is too small if its vCPUs are flat out for this much of the time.
const MOSTLY_PERCENT: f32 = 50.0;
/// A VM gets this many times the most that it may have used, and [`SPARE_CORES`] more. The most and not a percentile:
/// the 95th frees a third more vCPUs, and cuts three times as much of later demand.
const CPU_MARGIN: f32 = 1.15;
const SPARE_CORES: f32 = 0.25;
/// It gets this many times the most memory that it may have used, but loses at most half: what a hypervisor reports as
/// used may leave out the guest's caches.
const MEMORY_MARGIN: f64 = 1.25;
/// Less than this is not worth a restart.
const LEAST_FREED_GIB: f64 = 0.5;
/// An idle VM stays below this many cores for 99 % of the time, and never reaches [`BUSY_CORES`].
const IDLE_CORES: f32 = 0.05;
const BUSY_CORES: f32 = 0.5;
/// Advice is tried on the history's last week, or on what the first week leaves of it.
const WEEK_DAYS: usize = 7;

/// What a VM's history says of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It is flat out for half of the time.
    TooSmall,
    /// It never needs all its vCPUs or all its memory.
    Oversized,
    /// It does next to nothing, and perhaps nobody needs it.
    Idle,
    /// It is as large as it should be.
    Right,
    /// Its history does not show what it needs.
    Unknown(Withheld),
}

/// One VM's new size, and the evidence. Loads are in cores, and NaN if there is no sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// What its history says.
    pub verdict: Verdict,
    /// The vCPUs that it should have.
    pub new_vcpus: u32,
    /// The memory that it should have. It stays as it is unless the history shows what it needs.
    pub new_memory_gib: Option<f64>,
    /// The days for which it has samples.
    pub days: f64,
    /// Its mean load.
    pub mean: f32,
    /// The load that it stayed below for 99 % of the time.
    pub p99: f32,
    /// Its highest sample.
    pub peak: f32,
    /// The most that it may have used, which is above `peak` where samples are long means.
    pub ceiling: Option<f32>,
    /// The percentage of the time at its present size that it was flat out.
    pub flat_out_percent: f32,
    /// The most memory that it used.
    pub peak_memory_gib: Option<f32>,
}

/// What would have come of following the advice of the earlier days through the later ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hindsight {
    /// The number of later days.
    pub days: usize,
    /// The VMs that would have been shrunk.
    pub shrunk: usize,
    /// Those of them that then used more CPU or memory than they would have had.
    pub touched: usize,
    /// The percentage of all VMs' later demand that would have found no vCPU.
    pub cut_percent: f64,
}

/// Advice for each VM of the case's cluster.
pub fn rightsize(case: &Case) -> Vec<Advice> {
    advise_before(case, case.evidence.trace().grid().len())
}

/// Tries the rule on days that it has not seen; none if the history has no day beyond a week, or no VM would shrink.
pub fn hindsight(case: &Case) -> Option<Hindsight> {
    let trace = case.evidence.trace();
    let grid = trace.grid();
    let days = (grid.len() / grid.steps_a_day()).saturating_sub(WEEK_DAYS).min(WEEK_DAYS);
    let split = grid.len() - days * grid.steps_a_day();
    let mut hindsight = Hindsight { days, ..Hindsight::default() };
    let mut demand = 0.0;
    let mut cut = 0.0;
    for ((spec, position), advice) in case.cluster.vms.iter().zip(positions(case)).zip(advise_before(case, split)) {
        let Some(history) = position.map(|position| &trace.vms()[position]) else { continue };
        let loads = known(&history.usage, split..grid.len());
        let used = known(history.memory_used().unwrap_or_default(), split..grid.len());
        let beyond = |load: &f32| f64::from(load.min(spec.vcpus as f32) - advice.new_vcpus as f32).max(0.0);
        let own_cut: f64 = loads.iter().map(beyond).sum();
        let less_memory = advice.new_memory_gib.filter(|_| advice.new_memory_gib < spec.memory_gib);
        let lacks_memory = less_memory.is_some_and(|gib| used.iter().any(|&used| f64::from(used) > gib));
        hindsight.shrunk += usize::from(advice.new_vcpus < spec.vcpus || less_memory.is_some());
        hindsight.touched += usize::from(own_cut > 0.0 || lacks_memory);
        demand += sum(&loads);
        cut += own_cut;
    }
    hindsight.cut_percent = if cut > 0.0 { 100.0 * cut / demand } else { 0.0 };
    (days > 0 && hindsight.shrunk > 0).then_some(hindsight)
}

/// Where each VM of the cluster stands in the evidence.
fn positions(case: &Case) -> Vec<Option<usize>> {
    case.evidence.trace().directory().pair(case.cluster.vms.iter().map(VmSpec::key))
}

fn advise_before(case: &Case, end: usize) -> Vec<Advice> {
    let trace = case.evidence.trace();
    let widest = case.cluster.hosts.iter().map(HostSpec::cpus).max().unwrap_or(u32::MAX);
    let unmeasured = Vm::default();
    let advice = |(spec, position): (&VmSpec, Option<usize>)| {
        let history = position.map_or(&unmeasured, |position| &trace.vms()[position]);
        let ceiling = position.map_or(Err(Withheld::Unseen), |position| case.evidence.ceiling(position, end));
        let day = trace.grid().steps_a_day();
        let mut advice = describe(spec, history, end, day);
        match ceiling {
            Ok(ceiling) => resize(&mut advice, spec, ceiling, widest),
            Err(why) => advice.verdict = Verdict::Unknown(why),
        }
        advice
    };
    case.cluster.vms.iter().zip(positions(case)).map(advice).collect()
}

/// The figures of a VM's history before `end`, with its size left as it is.
fn describe(spec: &VmSpec, history: &Vm, end: usize, day: usize) -> Advice {
    let mut loads = known(&history.usage, 0..end);
    loads.sort_unstable_by(f32::total_cmp);
    let below = |share: f64| {
        let rank = (loads.len().saturating_sub(1) as f64 * share).round() as usize;
        loads.get(rank).copied().unwrap_or(f32::NAN)
    };
    let last_other_size = (0..end).rfind(|&index| history.vcpus_at(index).is_some_and(|then| then != spec.vcpus));
    let at_this_size = known(&history.usage, last_other_size.map_or(0, |index| index + 1)..end);
    let flat_out = at_this_size.iter().filter(|&&load| load >= FLAT_OUT * spec.vcpus as f32).count();
    // A few busy hours after a resize are not half of the time.
    let flat_out_share = if at_this_size.len() < day { f32::NAN } else { flat_out as f32 / at_this_size.len() as f32 };
    let used = known(history.memory_used().unwrap_or_default(), 0..end);
    Advice {
        verdict: Verdict::Right,
        new_vcpus: spec.vcpus,
        new_memory_gib: spec.memory_gib,
        days: loads.len() as f64 / day as f64,
        mean: (sum(&loads) / loads.len() as f64) as f32,
        p99: below(0.99),
        peak: below(1.0),
        ceiling: None,
        flat_out_percent: 100.0 * flat_out_share,
        peak_memory_gib: used.into_iter().reduce(f32::max).filter(|&peak| peak > 0.0),
    }
}

/// `widest` is the most vCPUs that any host has room for.
fn resize(advice: &mut Advice, spec: &VmSpec, ceiling: Ceiling, widest: u32) {
    advice.ceiling = Some(ceiling.cores);
    advice.new_vcpus = ((ceiling.cores * CPU_MARGIN + SPARE_CORES).ceil() as u32).min(spec.vcpus);
    if let (Some(size), Ok(most)) = (spec.memory_gib, ceiling.memory_gib) {
        let needed = (f64::from(most) * MEMORY_MARGIN).max(size / 2.0).ceil();
        if needed + LEAST_FREED_GIB <= size {
            advice.new_memory_gib = Some(needed);
        }
    }
    if advice.flat_out_percent >= MOSTLY_PERCENT {
        advice.verdict = Verdict::TooSmall;
        advice.new_vcpus = (spec.vcpus + spec.vcpus.div_ceil(2)).min(widest).max(spec.vcpus);
    } else if advice.p99 < IDLE_CORES && ceiling.cores < BUSY_CORES {
        advice.verdict = Verdict::Idle;
    } else if advice.new_vcpus < spec.vcpus || advice.new_memory_gib < spec.memory_gib {
        advice.verdict = Verdict::Oversized;
    }
}

/// The values at `indices` that are not missing; none for a series that the VM lacks.
fn known(series: &[f32], indices: Range<usize>) -> Vec<f32> {
    series.get(indices).unwrap_or_default().iter().copied().filter(|value| !value.is_nan()).collect()
}
