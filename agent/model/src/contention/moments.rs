//! Least squares from running means and co-moments, so that a sliding window or a whole history is fitted without
//! keeping its rows.

use nalgebra::{DMatrix, DVector};
use plimsoll_core::contention::{Predictor, Ready, Regressor, Regressors};

/// Ready's column, after those of the regressors.
const READY: usize = Regressor::ALL.len();
const COLUMNS: usize = READY + 1;

/// The ridge penalty per row, on standardised regressors. It shares a weight out among collinear ones.
const PENALTY: f64 = 1e-3;

/// A regressor's spread counts as at least this share of its mean. Otherwise the jitter of a nearly constant one would
/// be standardised into a signal, and earn a weight that explodes when it first moves.
const LEAST_SPREAD: f64 = 0.1;

/// All that least squares needs to know of a set of rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Moments {
    rows: usize,
    means: [f64; COLUMNS],
    /// Sums of products of deviations from the means.
    products: [[f64; COLUMNS]; COLUMNS],
}

impl Moments {
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn push(&mut self, regressors: &Regressors, ready: Ready) {
        let mut row = [f64::from(ready.get()); COLUMNS];
        for &regressor in Regressor::ALL {
            row[regressor as usize] = regressors.get(regressor).into();
        }
        self.shift(1, &row);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.shift(other.rows, &other.means);
        for (sum, part) in self.products.as_flattened_mut().iter_mut().zip(other.products.as_flattened()) {
            *sum += part;
        }
    }

    /// Adds `rows` rows that all equal `means`, by Chan, Golub and LeVeque's update, which does not cancel.
    fn shift(&mut self, rows: usize, means: &[f64; COLUMNS]) {
        let share = rows as f64 / (self.rows + rows).max(1) as f64;
        let weight = self.rows as f64 * share;
        let gaps: [f64; COLUMNS] = std::array::from_fn(|column| means[column] - self.means[column]);
        for ((mean, products), gap) in self.means.iter_mut().zip(&mut self.products).zip(gaps) {
            *mean += share * gap;
            for (product, other_gap) in products.iter_mut().zip(gaps) {
                *product += weight * gap * other_gap;
            }
        }
        self.rows += rows;
    }

    /// Ridge regression of Ready on `regressors`. One row's worth of extra penalty keeps a fit on few rows modest.
    pub(crate) fn fit(&self, regressors: &[Regressor]) -> Option<Predictor> {
        let rows = self.rows as f64;
        let scale = |at: usize| (self.products[at][at] + rows * (LEAST_SPREAD * self.means[at]).powi(2)).sqrt();
        let used: Vec<_> =
            regressors.iter().map(|&r| (r, r as usize, scale(r as usize))).filter(|r| r.2 > 0.0).collect();
        let gram = DMatrix::from_fn(used.len(), used.len(), |i, j| {
            let (_, a, scale_a) = used[i];
            let (_, b, scale_b) = used[j];
            self.products[a][b] / (scale_a * scale_b) + if i == j { PENALTY + 1.0 / rows } else { 0.0 }
        });
        let target =
            DVector::from_iterator(used.len(), used.iter().map(|&(_, at, scale)| self.products[at][READY] / scale));
        let solution = gram.cholesky()?.solve(&target);
        let terms = || used.iter().zip(&solution).map(|(&(regressor, _, scale), weight)| (regressor, weight / scale));
        let explained: f64 = terms().map(|(regressor, weight)| weight * self.means[regressor as usize]).sum();
        let intercept = self.means[READY] - explained;
        Predictor::new(intercept as f32, terms().map(|(regressor, weight)| (regressor, weight as f32))).ok()
    }
}
