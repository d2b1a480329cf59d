//! A case's demand without gaps.

use std::ops::Range;

use super::Case;

/// Sums of single floats are off by about this many cores.
pub(super) const ROUNDING: f64 = 1e-3;

/// A VM's demand as a replay scores it: none before its first sample, and in a gap that of the sample before.
pub(super) fn held(usage: &[f32]) -> impl Iterator<Item = f32> {
    usage.iter().scan(0.0, |last, &cores| {
        *last = if cores.is_nan() { *last } else { cores };
        Some(*last)
    })
}

/// A case's demand without gaps, in cores.
pub(super) struct Loads {
    /// By VM, then by sample.
    pub(super) vms: Vec<Vec<f32>>,
    /// The index of each VM's first sample.
    pub(super) born: Vec<usize>,
    /// The whole fleet's, by sample.
    pub(super) total: Vec<f32>,
    /// The same for each vCPU that existed then.
    pub(super) per_vcpu: Vec<f32>,
}

impl Loads {
    pub(super) fn new(case: &Case) -> Self {
        let len = case.grid.len();
        let vms: Vec<Vec<f32>> = case.histories.iter().map(|vm| held(&vm.usage).collect()).collect();
        let born: Vec<usize> = case.histories.iter().map(|vm| vm.lifetime().map_or(len, |life| life.start)).collect();
        let (mut total, mut vcpus) = (vec![0.0; len], vec![0.0f32; len]);
        for ((loads, &born), spec) in vms.iter().zip(&born).zip(&case.cluster.vms) {
            total.iter_mut().zip(loads).for_each(|(total, load)| *total += load);
            vcpus[born..].iter_mut().for_each(|vcpus| *vcpus += spec.vcpus as f32);
        }
        let per_vcpu = total.iter().zip(vcpus).map(|(total, vcpus)| total / vcpus.max(1.0)).collect();
        Self { vms, born, total, per_vcpu }
    }

    /// The index of the highest total among `indices`, the first if several are.
    pub(super) fn busiest(&self, indices: Range<usize>) -> usize {
        indices.rev().max_by(|&a, &b| self.total[a].total_cmp(&self.total[b])).unwrap_or(0)
    }
}

pub(super) fn sum(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum()
}

pub(super) fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}
