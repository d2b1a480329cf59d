//! A case's demand, by VM and in all.

use std::ops::Range;

use super::Case;

/// Sums of single floats are off by about this many cores.
pub(super) const ROUNDING: f64 = 1e-3;

/// A case's demand, in cores. It has no gaps.
pub(super) struct Loads<'a> {
    /// By VM, then by sample.
    pub(super) vms: Vec<&'a [f32]>,
    /// The whole fleet's, by sample.
    pub(super) total: Vec<f32>,
}

impl<'a> Loads<'a> {
    pub(super) fn new(case: &'a Case) -> Self {
        let vms: Vec<&[f32]> = case.histories.iter().map(|vm| &vm.usage[..]).collect();
        let mut total = vec![0.0; case.grid.len()];
        for loads in &vms {
            total.iter_mut().zip(*loads).for_each(|(total, load)| *total += load);
        }
        Self { vms, total }
    }

    /// The index of the highest total among `indices`, the first if several are.
    pub(super) fn busiest(&self, indices: Range<usize>) -> usize {
        indices.rev().max_by(|&a, &b| self.total[a].total_cmp(&self.total[b])).unwrap_or(0)
    }
}

pub(super) fn sum(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum()
}
