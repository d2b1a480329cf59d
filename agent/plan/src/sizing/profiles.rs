//! What the search for a fixed placement minimises. Each VM is a row of loads in which a column means the same for all,
//! so a host's row is the sum of its VMs', and VMs that peak together show it.
//!
//! A host costs `cores × Σ weight × max(0, load / cores − knee)²`. Unmet demand itself would be a poor guide: most
//! placements have none on the days that they were chosen on, and differ only in how near they came.

use std::ops::Range;

use multiversion::multiversion;
use plimsoll_data::evidence::highest;
use rayon::prelude::*;

use super::Case;
use super::loads::Loads;

const HIGHEST_KNEE: f32 = 0.5;
/// The knee is gone with one more host than this share above the least.
const KNEELESS_SURPLUS: f32 = 0.25;
/// Columns are summed in this many lanes, so that every instruction set gives the same bits.
const LANES: usize = 16;
/// A longer history gets windows of more than an hour.
const MOST_WINDOWS: usize = 1024;
/// The latest window weighs this much more than an old one, and the extra fades over [`RECENT_DAYS`].
const RECENCY: f32 = 3.0;
const RECENT_DAYS: f32 = 2.0;
/// Against a weight of 1 for all windows: VMs that are busy on the same day, or ever, may yet be so at the same time,
/// and any vCPU may wake up.
const SAME_DAY: f32 = 0.5;
const EVER: f32 = 0.1;
const VCPUS: f32 = 0.2;

/// Every VM's row: its share by vCPUs, its highest load, its highest of each day, and of each hour.
pub(super) struct Profiles {
    pub(super) rows: Vec<Vec<f32>>,
    weights: Vec<f32>,
}

impl Profiles {
    /// From the samples at `indices` alone.
    pub(super) fn new(case: &Case, loads: &Loads<'_>, indices: Range<usize>) -> Self {
        let len = indices.len();
        let day = case.grid.steps_a_day();
        let window = (day / 24).max(len.div_ceil(MOST_WINDOWS));
        let days = day.max(len.div_ceil(MOST_WINDOWS / 16));
        let row = |vm: usize| {
            let vcpus = case.cluster.vms[vm].vcpus as f32;
            let past = &loads.vms[vm][indices.clone()];
            let peaks = past.rchunks(days).chain(past.rchunks(window)).map(highest);
            [vcpus, highest(past)].into_iter().chain(peaks).collect::<Vec<_>>()
        };
        let mut rows: Vec<Vec<f32>> = (0..loads.vms.len()).into_par_iter().map(row).collect();
        let mut weights = vec![VCPUS, EVER];
        weights.resize(2 + len.div_ceil(days), SAME_DAY / len.div_ceil(days) as f32);

        // These first columns never happened. They say how load may be shared out, so none totals more than the peak.
        let peak = highest(&loads.total[indices.clone()]);
        for column in 0..weights.len() {
            let total: f32 = rows.iter().map(|row| row[column]).sum();
            if total > peak {
                rows.iter_mut().for_each(|row| row[column] *= peak / total);
            }
        }
        let by_age =
            (0..len).step_by(window).map(|age| 1.0 + RECENCY * (-(age as f32) / day as f32 / RECENT_DAYS).exp());
        let total: f32 = by_age.clone().sum();
        weights.extend(by_age.map(|weight| weight / total));
        let width = weights.len().next_multiple_of(LANES);
        rows.iter_mut().chain([&mut weights]).for_each(|row| row.resize(width, 0.0));
        Self { rows, weights }
    }

    /// The row of no VM.
    pub(super) fn nothing(&self) -> Vec<f32> {
        vec![0.0; self.weights.len()]
    }

    /// A row's root mean square, in cores.
    pub(super) fn size(&self, row: &[f32]) -> f32 {
        row.iter().zip(&self.weights).map(|(load, weight)| weight * load * load).sum::<f32>().sqrt()
    }

    /// The cost of a host with these `cores` and the row `sum + joining − leaving`.
    pub(super) fn cost(&self, cores: f32, knee: f32, sum: &[f32], joining: &[f32], leaving: &[f32]) -> f32 {
        squared_excess(sum, joining, leaving, &self.weights, knee * cores) / cores
    }
}

/// The share of a host's cores up to which load costs nothing. It is a half on the `least` hosts that could do, and
/// falls as hosts are added: they are there because bursts met, and would be left empty by a fleet that looks quiet.
pub(super) fn knee(hosts: usize, least: usize) -> f32 {
    HIGHEST_KNEE * (1.0 - (hosts - least) as f32 / (1.0 + least as f32 * KNEELESS_SURPLUS)).max(0.0)
}

#[multiversion(targets("x86_64+avx2"))]
fn squared_excess(sum: &[f32], joining: &[f32], leaving: &[f32], weights: &[f32], knee: f32) -> f32 {
    let [sum, joining, leaving, weights] = [sum, joining, leaving, weights].map(|row| row.as_chunks::<LANES>().0);
    let mut lanes = [0.0f32; LANES];
    for (((sum, joining), leaving), weights) in sum.iter().zip(joining).zip(leaving).zip(weights) {
        for lane in 0..LANES {
            let excess = sum[lane] + joining[lane] - leaving[lane] - knee;
            let excess = if excess > 0.0 { excess } else { 0.0 };
            lanes[lane] += weights[lane] * excess * excess;
        }
    }
    lanes.iter().sum()
}

/// Adds `row` to `sum`, `sign` times.
pub(super) fn add(sum: &mut [f32], row: &[f32], sign: f32) {
    sum.iter_mut().zip(row).for_each(|(sum, load)| *sum += sign * load);
}
