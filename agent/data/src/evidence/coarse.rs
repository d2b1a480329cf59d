//! What a mean over more than five minutes may hide: of one VM at most, and of many VMs together most likely.

use super::highest;
use crate::{DEFAULT_STEP_SECONDS, Grid, Vm};

/// Advice provides for peaks that last this long.
const PEAK_SECONDS: u32 = DEFAULT_STEP_SECONDS;
/// A VM's floor is what it stays above for all but this share of the time.
const FLOOR_SHARE: f64 = 0.05;
/// Means alone vouch for a floor of this many cores, which a guest's own chores take. A higher one may be a job that
/// runs in every interval.
const CHORES_CORES: f32 = 0.1;
/// Fine samples speak for the rest of a history once they cover most of a day.
const TELLING_SECONDS: usize = 20 * 3600;
/// VMs seldom burst together, so what they hide above their floors adds up as errors do: as the root of the sum of
/// squares. This many times that root covers the true peak of 99 in 100 real fleets. More is safer, and takes more hosts.
const COINCIDENCE: f32 = 2.0;

/// Whether a mean over so many seconds may hide a peak.
pub(super) fn is_coarse(seconds: u32) -> bool {
    seconds > PEAK_SECONDS
}

/// The most that each value of a VM's series may hide, if it never falls below `floor`. For a mean over k peaks' time:
///
/// `k × mean − (k − 1) × floor`
pub(super) fn bounds(vm: &Vm, series: &[f32], floor: f32, grid: Grid) -> Vec<f32> {
    let bound = |(index, &mean): (usize, &f32)| {
        let others = vm.mean_seconds(index, grid).saturating_sub(PEAK_SECONDS) as f32 / PEAK_SECONDS as f32;
        mean + others * (mean - floor).max(0.0)
    };
    series.iter().enumerate().map(bound).collect()
}

/// The low percentile of the known values; 0 if there is none.
pub(super) fn floor(values: impl Iterator<Item = f32>) -> f32 {
    let mut known: Vec<f32> = values.filter(|value| !value.is_nan()).collect();
    if known.is_empty() {
        return 0.0;
    }
    let rank = (known.len() as f64 * FLOOR_SHARE) as usize;
    *known.select_nth_unstable_by(rank, f32::total_cmp).1
}

/// The most that a VM may have used in each step before `end`, which its vCPUs of the time limit.
pub(super) fn cores(vm: &Vm, grid: Grid, end: usize) -> Vec<f32> {
    let usage = &vm.usage[..end];
    let fine: Vec<f32> = (0..end).filter_map(|index| fine_sample(vm, index, grid)).collect();
    let vouched = if is_telling(fine.len(), grid) { floor(fine.into_iter()) } else { CHORES_CORES };
    cores_above(vm, usage, floor(usage.iter().copied()).min(vouched), grid)
}

fn cores_above(vm: &Vm, usage: &[f32], floor: f32, grid: Grid) -> Vec<f32> {
    let mut bounds = bounds(vm, usage, floor, grid);
    for (index, bound) in bounds.iter_mut().enumerate() {
        if let Some(vcpus) = vm.vcpus_at(index).filter(|&vcpus| *bound > vcpus as f32) {
            *bound = usage[index].max(vcpus as f32);
        }
    }
    bounds
}

fn fine_sample(vm: &Vm, index: usize, grid: Grid) -> Option<f32> {
    Some(vm.usage[index]).filter(|cores| !cores.is_nan() && !is_coarse(vm.mean_seconds(index, grid)))
}

fn is_telling(fine_steps: usize, grid: Grid) -> bool {
    fine_steps * grid.step_seconds() as usize >= TELLING_SECONDS
}

/// The VMs' loads, each raised towards its bound so that their sum is the peak that the means are likely to hide.
pub(super) fn with_bursts(vms: &[&Vm], bounds: &[Vec<f32>], grid: Grid) -> Vec<Vec<f32>> {
    let mut loads: Vec<Vec<f32>> = vms.iter().map(|vm| vm.usage.clone()).collect();
    if vms.iter().all(|vm| !is_coarse(vm.longest_mean_seconds(grid))) {
        return loads;
    }
    let measured_rise = measured_rise(vms, grid);
    // One VM's floor may be a job in every interval. Over a fleet, floors are mostly what they seem.
    let likely: Vec<_> =
        vms.iter().map(|vm| cores_above(vm, &vm.usage, floor(vm.usage.iter().copied()), grid)).collect();
    for index in 0..grid.len() {
        let mut means = 0.0;
        let mut hidden = 0.0;
        let mut squares = 0.0;
        for vm in (0..vms.len()).filter(|&vm| bounds[vm][index] > loads[vm][index]) {
            let mean = loads[vm][index];
            means += mean;
            hidden += bounds[vm][index] - mean;
            squares += (likely[vm][index] - mean).powi(2);
        }
        if hidden > 0.0 {
            let share = ((COINCIDENCE * f32::sqrt(squares)).max(measured_rise * means) / hidden).min(1.0);
            for (loads, bounds) in loads.iter_mut().zip(bounds) {
                loads[index] += share * (bounds[index] - loads[index]);
            }
        }
    }
    loads
}

/// By what share the peak of the fine samples exceeds what the history's longest means would have shown of it. This
/// finds VMs that do burst together, as under one cron line.
fn measured_rise(vms: &[&Vm], grid: Grid) -> f32 {
    let total = |index| vms.iter().filter_map(|vm| fine_sample(vm, index, grid)).reduce(|sum, cores| sum + cores);
    let totals: Vec<f32> = (0..grid.len()).filter_map(total).collect();
    let longest = vms.iter().map(|vm| vm.longest_mean_seconds(grid)).max().unwrap_or(0);
    let steps = (longest / grid.step_seconds()).max(1) as usize;
    let means: Vec<f32> =
        totals.chunks_exact(steps).map(|steps| steps.iter().sum::<f32>() / steps.len() as f32).collect();
    if is_telling(totals.len(), grid) && highest(&means) > 0.0 { highest(&totals) / highest(&means) - 1.0 } else { 0.0 }
}
