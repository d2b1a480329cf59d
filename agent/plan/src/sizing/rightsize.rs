//! The size that each VM's own history asks for.

use plimsoll_data::Vm;
use plimsoll_data::cluster::VmSpec;

use super::case::{highest, sum};
use super::{Case, Doubt};

/// A VM gets this many times its highest load, and [`SPARE_CORES`] more. The highest and not a percentile: the 95th
/// frees a third more vCPUs, and cuts three times as much of later demand.
const CPU_MARGIN: f32 = 1.15;
const SPARE_CORES: f32 = 0.25;
/// It gets this many times the most memory that it used, but loses at most half and keeps 1 GiB: what a hypervisor
/// reports as used may leave out the guest's caches.
const MEMORY_MARGIN: f64 = 1.25;
/// A VM is flat out above this share of its vCPUs, and too small if it is so for half of the time.
const FLAT_OUT: f32 = 0.9;
/// An idle VM stays below this many cores for 99 % of the time, and never uses half a core.
const IDLE_CORES: f32 = 0.05;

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
    /// It has too few samples to tell, or none of late.
    Unknown,
}

/// One VM's new size, and the evidence. Loads are in cores, and NaN if there is no sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// What its history says.
    pub verdict: Verdict,
    /// The vCPUs that it should have.
    pub new_vcpus: u32,
    /// The memory that it should have. It stays as it is unless the history has used memory.
    pub new_memory_gib: Option<f64>,
    /// The days for which it has samples.
    pub days: f64,
    /// Its mean load.
    pub mean: f32,
    /// The load that it stayed below for 99 % of the time.
    pub p99: f32,
    /// Its highest load.
    pub peak: f32,
    /// The percentage of the time that it was flat out.
    pub flat_out_percent: f32,
    /// The most memory that it used.
    pub peak_memory_gib: Option<f32>,
}

/// Advice for each VM of the case's cluster.
pub fn rightsize(case: &Case) -> Vec<Advice> {
    let widest = case.cluster.hosts.iter().map(|host| host.cores.ceil() as u32).max().unwrap_or(u32::MAX);
    let is_assumed = |spec: &VmSpec| {
        case.doubts.iter().any(|doubt| matches!(doubt, Doubt::Unmeasured(names) if names.contains(&spec.name)))
    };
    let unmeasured = Vm::default();
    let advice = |(spec, history)| {
        advise(spec, if is_assumed(spec) { &unmeasured } else { history }, case.grid.steps_a_day(), widest)
    };
    case.cluster.vms.iter().zip(&case.histories).map(advice).collect()
}

fn advise(spec: &VmSpec, history: &Vm, day: usize, widest: u32) -> Advice {
    let known = |series: &[f32]| series.iter().copied().filter(|value| !value.is_nan()).collect::<Vec<_>>();
    let mut loads = known(&history.usage);
    loads.sort_unstable_by(f32::total_cmp);
    let below = |share: f64| loads.get((loads.len().saturating_sub(1) as f64 * share).round() as usize);
    let [p99, peak] = [0.99, 1.0].map(|share| below(share).copied().unwrap_or(f32::NAN));
    let flat_out = loads.iter().filter(|&&load| load >= FLAT_OUT * spec.vcpus as f32).count();

    // A VM is judged on a week of samples, or on half of a shorter history, and never on less than a day.
    let least = (history.usage.len() / 2).clamp(day, 7 * day);
    let is_recent = history.lifetime().is_some_and(|lifetime| lifetime.end + 7 * day > history.usage.len());
    let is_judged = loads.len() >= least && is_recent;
    let used = history.memory_used().map(known).unwrap_or_default();
    // No running VM uses no memory at all: a series of zeros is a counter that does not work.
    let peak_memory_gib = Some(highest(&used)).filter(|&peak| peak > 0.0);
    let new_memory_gib = match (spec.memory_gib, peak_memory_gib) {
        (Some(size), Some(peak)) if is_judged && used.len() >= least => {
            let needed = (f64::from(peak) * MEMORY_MARGIN).max(size / 2.0).ceil();
            Some(if needed + 0.5 <= size { needed } else { size })
        }
        (size, _) => size,
    };
    let needed = ((peak * CPU_MARGIN + SPARE_CORES).ceil() as u32).min(spec.vcpus);
    let (verdict, new_vcpus) = if !is_judged {
        (Verdict::Unknown, spec.vcpus)
    } else if 2 * flat_out >= loads.len() {
        (Verdict::TooSmall, (spec.vcpus + spec.vcpus.div_ceil(2)).min(widest).max(spec.vcpus))
    } else if p99 < IDLE_CORES && peak < 0.5 {
        (Verdict::Idle, needed)
    } else if needed < spec.vcpus || new_memory_gib < spec.memory_gib {
        (Verdict::Oversized, needed)
    } else {
        (Verdict::Right, needed)
    };
    Advice {
        verdict,
        new_vcpus,
        new_memory_gib,
        days: loads.len() as f64 / day as f64,
        mean: (sum(&loads) / loads.len() as f64) as f32,
        p99,
        peak,
        flat_out_percent: 100.0 * flat_out as f32 / loads.len() as f32,
        peak_memory_gib,
    }
}
