//! The linear regressions. Columns and target are centred, so there is no intercept, and all that a fit needs of the
//! rows is `G = XᵀX / n` and `b = Xᵀy / n`.

use nalgebra::{DMatrix, DVector};

use super::folds::dot;

/// Coordinate descent ends when no weight moves by this much, or after so many sweeps.
const SETTLED: f64 = 1e-6;
const MOST_SWEEPS: usize = 1000;

pub(super) struct NormalEquations {
    gram: DMatrix<f64>,
    target: DVector<f64>,
}

impl NormalEquations {
    pub(super) fn new(columns: &[Vec<f64>], target: &[f64]) -> Self {
        let size = columns.len();
        let rows = target.len() as f64;
        let mut gram =
            DMatrix::from_fn(size, size, |i, j| if i < j { 0.0 } else { dot(&columns[i], &columns[j]) / rows });
        gram.fill_upper_triangle_with_lower_triangle();
        Self { gram, target: DVector::from_fn(size, |i, _| dot(&columns[i], target) / rows) }
    }

    /// `w = (G + λI)⁻¹ b`, which is least squares when the penalty `λ` is 0.
    pub(super) fn ridge(&self, penalty: f64) -> Option<DVector<f64>> {
        let size = self.target.len();
        Some((&self.gram + DMatrix::identity(size, size) * penalty).cholesky()?.solve(&self.target))
    }

    /// Minimises `‖y − Xw‖² / 2n + l1 ‖w‖₁ + l2 ‖w‖² / 2` by coordinate descent. It is the lasso when `l2` is 0.
    pub(super) fn elastic_net(&self, l1: f64, l2: f64) -> DVector<f64> {
        let mut weights = DVector::zeros(self.target.len());
        for _ in 0..MOST_SWEEPS {
            let mut moved = 0.0_f64;
            for j in 0..weights.len() {
                let own = self.gram[(j, j)];
                let unexplained = self.target[j] - self.gram.column(j).dot(&weights) + own * weights[j];
                let weight = (unexplained - unexplained.clamp(-l1, l1)) / (own + l2);
                moved = moved.max((weight - weights[j]).abs());
                weights[j] = weight;
            }
            if moved < SETTLED {
                break;
            }
        }
        weights
    }

    /// Least-angle regression (Efron, Hastie, Johnstone and Tibshirani, 2004). The active columns are equally correlated
    /// with the residual. Their weights move towards least squares until another column is as correlated, and joins.
    pub(super) fn least_angle(&self) -> Option<DVector<f64>> {
        let size = self.target.len();
        let mut weights = DVector::zeros(size);
        let mut active = vec![self.target.iamax()];
        loop {
            let correlations = &self.target - &self.gram * &weights;
            let shared = correlations[active[0]].abs();
            let columns = self.gram.select_columns(&active);
            let direction = columns.select_rows(&active).cholesky()?.solve(&correlations.select_rows(&active));
            let falls = columns * &direction;
            // After a share `t` of the way, the active correlations are `(1 − t) shared`, and another's `c − t fall`.
            let meetings =
                |j: usize| [1.0, -1.0].map(|sign| ((shared - sign * correlations[j]) / (shared - sign * falls[j]), j));
            let others = (0..size).filter(|j| !active.contains(j)).flat_map(meetings);
            let next = others.filter(|(t, _)| (-SETTLED..1.0).contains(t)).min_by(|a, b| a.0.total_cmp(&b.0));
            active.iter().zip(&direction).for_each(|(&j, step)| weights[j] += next.map_or(1.0, |(t, _)| t) * step);
            let Some((_, joining)) = next else { return Some(weights) };
            active.push(joining);
        }
    }
}
