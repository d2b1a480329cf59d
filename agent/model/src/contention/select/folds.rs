//! Time-series cross-validation: each fold trains on one window of one host and is tested on the window after it.

use std::ops::Range;

use nalgebra::DVectorView;

use super::correlation::{mean, varies};
use crate::contention::{Samples, Series};

/// Rows beyond these are thinned out evenly, so that a search costs the same on any size of trace.
const MOST_TRAINING_ROWS: usize = 720;
const MOST_TEST_ROWS: usize = 360;

/// Enough to fit the largest subset.
pub(super) const LEAST_ROWS: usize = 24;

/// Some rows, by column.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) ready: Vec<f64>,
    /// Per candidate.
    pub(super) columns: Vec<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub(super) struct Fold {
    pub(super) training: Part,
    pub(super) test: Part,
}

/// Up to `count` folds, spread evenly over hosts and time, of the rows in which all of `needed` were measured.
pub(super) fn folds(samples: &Samples, needed: &[usize], count: usize) -> Vec<Fold> {
    let mut possible = Vec::new();
    for vms in &samples.hosts {
        let first = vms.iter().filter_map(|vm| vm.indices.first()).min();
        let last = vms.iter().filter_map(|vm| vm.indices.last()).max();
        let (Some(&first), Some(&last)) = (first, last) else { continue };
        let window = samples.window_steps.min((last + 1 - first).div_ceil(2));
        for split in (first + window..=last).step_by(window) {
            let parts = [split - window..split, split..split + window];
            let usable = |indices| {
                let ready: Vec<_> = rows(vms, indices, needed).iter().map(|(vm, at)| vm.ready[*at].into()).collect();
                ready.len() >= LEAST_ROWS && varies(&ready)
            };
            if parts.iter().all(usable) {
                possible.push((vms, parts));
            }
        }
    }
    let fold = |(vms, [training, test]): &(&Vec<Series>, [Range<usize>; 2])| Fold {
        training: part(&rows(vms, training, needed), MOST_TRAINING_ROWS),
        test: part(&rows(vms, test, needed), MOST_TEST_ROWS),
    };
    evenly(&possible, count).map(fold).filter(|fold| varies(&fold.training.ready) && varies(&fold.test.ready)).collect()
}

fn rows<'a>(vms: &'a [Series], indices: &Range<usize>, needed: &[usize]) -> Vec<(&'a Series, usize)> {
    let within = |vm: &'a Series| {
        let [start, end] = [indices.start, indices.end].map(|edge| vm.indices.partition_point(|&index| index < edge));
        (start..end).map(move |at| (vm, at))
    };
    vms.iter().flat_map(within).filter(|(vm, at)| needed.iter().all(|&c| vm.columns[c][*at].is_finite())).collect()
}

fn part(rows: &[(&Series, usize)], most: usize) -> Part {
    let column = |c: usize| evenly(rows, most).map(|(vm, at)| vm.columns[c][*at].into()).collect();
    let ready = evenly(rows, most).map(|(vm, at)| vm.ready[*at].into()).collect();
    Part { ready, columns: (0..rows[0].0.columns.len()).map(column).collect() }
}

fn evenly<T>(all: &[T], most: usize) -> impl Iterator<Item = &T> {
    let count = most.min(all.len());
    (0..count).map(move |pick| &all[(2 * pick + 1) * all.len() / (2 * count)])
}

/// The mean and the standard deviation.
pub(super) fn location(values: &[f64]) -> (f64, f64) {
    let mean = mean(values);
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}

/// A fold cut down to one subset, in units of the training rows' standard deviation, so that no penalty or distance
/// depends on a column's unit. It holds none of the test rows' Ready.
pub(super) struct Problem {
    pub(super) training: Vec<Vec<f64>>,
    pub(super) target: Vec<f64>,
    pub(super) test: Vec<Vec<f64>>,
}

impl Problem {
    /// Leaves out a column that is constant, or a linear mix of earlier ones, so that every model has one solution.
    pub(super) fn new(fold: &Fold, subset: &[usize]) -> Self {
        let standard =
            |values: &[f64], (mean, spread): (f64, f64)| values.iter().map(|v| (v - mean) / spread).collect();
        let target = standard(&fold.training.ready, location(&fold.training.ready));
        let mut problem = Self { training: Vec::new(), target, test: Vec::new() };
        let mut basis: Vec<Vec<f64>> = Vec::new();
        for &candidate in subset.iter().filter(|&&candidate| varies(&fold.training.columns[candidate])) {
            let place = location(&fold.training.columns[candidate]);
            let column: Vec<f64> = standard(&fold.training.columns[candidate], place);
            let mut rest = column.clone();
            for earlier in &basis {
                let share = dot(&rest, earlier) / dot(earlier, earlier);
                rest.iter_mut().zip(earlier).for_each(|(rest, earlier)| *rest -= share * earlier);
            }
            if dot(&rest, &rest) > 1e-8 * rest.len() as f64 {
                basis.push(rest);
                problem.training.push(column);
                problem.test.push(standard(&fold.test.columns[candidate], place));
            }
        }
        problem
    }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    DVectorView::from(a).dot(&DVectorView::from(b))
}
