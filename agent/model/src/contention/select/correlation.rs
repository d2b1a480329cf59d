//! Step 1: each candidate's correlation with Ready, per VM, averaged by Fisher's z per host and then over hosts.

use crate::contention::{Samples, Series};
use rayon::prelude::*;

/// The paper's level of significance.
const SIGNIFICANT: f64 = 0.05;

/// The variance of Fisher's z, times n − 3, for Pearson's r and for Spearman's ρ (Fieller, Hartley and Pearson, 1957).
const VARIANCES: [f64; 2] = [1.0, 1.06];

/// An averaged correlation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coefficient {
    /// Between −1 and 1.
    pub value: f64,
    /// Twice the mean of the two-sided p-values, at most 1: valid however the VMs depend on each other.
    pub p: f64,
}

/// One candidate against Ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Correlation {
    /// Pearson's r.
    pub pearson: Coefficient,
    /// Spearman's ρ.
    pub spearman: Coefficient,
}

impl Correlation {
    /// Whether either coefficient is significant and at least `least` in size.
    pub fn passes(&self, least: f64) -> bool {
        [self.pearson, self.spearman].iter().any(|found| found.value.abs() >= least && found.p < SIGNIFICANT)
    }
}

/// Fisher's z and its p-value, for Pearson and for Spearman.
type Evidence = [(f64, f64); 2];

/// Each candidate's correlation; none where it or Ready never varies.
pub fn correlate(samples: &Samples) -> Vec<Option<Correlation>> {
    let overall = |candidate| {
        let hosts: Vec<_> = samples.hosts.iter().filter_map(|vms| on_host(vms, candidate)).collect();
        let [pearson, spearman] = average(&hosts)?.map(|(z, p)| Coefficient { value: z.tanh(), p: (2.0 * p).min(1.0) });
        Some(Correlation { pearson, spearman })
    };
    (0..samples.candidates.len()).into_par_iter().map(overall).collect()
}

/// Over time within each VM. What is fixed for most VMs, as vCPUs are, is compared across the VMs' means instead.
fn on_host(vms: &[Series], candidate: usize) -> Option<Evidence> {
    let mut within = Vec::new();
    let mut means = (Vec::new(), Vec::new());
    let mut fixed = 0;
    for vm in vms {
        let pairs = vm.columns[candidate].iter().zip(&vm.ready).filter(|(value, _)| value.is_finite());
        let (values, ready): (Vec<_>, Vec<_>) =
            pairs.map(|(&value, &ready)| (f64::from(value), f64::from(ready))).unzip();
        if !values.is_empty() {
            within.extend(test(&values, &ready));
            means.extend([(mean(&values), mean(&ready))]);
            fixed += usize::from(!varies(&values) && varies(&ready));
        }
    }
    if fixed > within.len() { test(&means.0, &means.1).or_else(|| average(&within)) } else { average(&within) }
}

fn average(all: &[Evidence]) -> Option<Evidence> {
    let count = all.len() as f64;
    let of =
        |kind: usize| all.iter().fold((0.0, 0.0), |(z, p), one| (z + one[kind].0 / count, p + one[kind].1 / count));
    (!all.is_empty()).then(|| [of(0), of(1)])
}

fn test(x: &[f64], y: &[f64]) -> Option<Evidence> {
    if x.len() < 4 || !varies(x) || !varies(y) {
        return None;
    }
    let coefficients = [pearson(x, y), pearson(&ranks(x), &ranks(y))];
    Some(std::array::from_fn(|kind| {
        // A perfect correlation has an infinite z, which would silence every other VM.
        let z = coefficients[kind].clamp(-0.999_999, 0.999_999).atanh();
        (z, libm::erfc(z.abs() * ((x.len() - 3) as f64 / VARIANCES[kind] / 2.0).sqrt()))
    }))
}

pub(super) fn varies(values: &[f64]) -> bool {
    values.iter().any(|&value| value != values[0])
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn pearson(x: &[f64], y: &[f64]) -> f64 {
    let mean_x = mean(x);
    let mean_y = mean(y);
    let deviations = x.iter().zip(y).map(|(x, y)| (x - mean_x, y - mean_y));
    let (xy, xx, yy) = deviations.fold((0.0, 0.0, 0.0), |(xy, xx, yy), (x, y)| (xy + x * y, xx + x * x, yy + y * y));
    xy / (xx * yy).sqrt()
}

/// Equal values share the mean of their ranks.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut ranks = vec![0.0; values.len()];
    let mut below = 0;
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        tied.iter().for_each(|&at| ranks[at] = below as f64 + (tied.len() + 1) as f64 / 2.0);
        below += tied.len();
    }
    ranks
}
