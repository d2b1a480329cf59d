//! The eight regression models of the paper's table I. The paper gives no settings; ours are fixed, and apply to
//! standardised data.

use nalgebra::DVector;

use super::boosting;
use super::correlation::mean;
use super::folds::Problem;
use super::linear::NormalEquations;

/// The penalty per row of lasso, ridge and elastic net.
const PENALTY: f64 = 0.01;

const NEIGHBOURS: usize = 5;

/// A kind of regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regression {
    /// Ordinary least squares.
    Linear,
    /// With an L2 penalty.
    Ridge,
    /// With an L1 penalty.
    Lasso,
    /// With half of each.
    ElasticNet,
    /// Least-angle regression, to the end of its path.
    Lars,
    /// Least squares on the regressors, their squares and their products.
    Polynomial,
    /// The mean of the five nearest training rows.
    Knn,
    /// 30 trees of depth 3, on 64 bins per regressor.
    GradientBoosting,
}

impl Regression {
    /// Every model, the simplest first.
    pub const ALL: [Self; 8] = [
        Self::Linear,
        Self::Ridge,
        Self::Lasso,
        Self::ElasticNet,
        Self::Lars,
        Self::Polynomial,
        Self::Knn,
        Self::GradientBoosting,
    ];

    /// The name in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Ridge => "ridge",
            Self::Lasso => "lasso",
            Self::ElasticNet => "elastic net",
            Self::Lars => "LARS",
            Self::Polynomial => "polynomial",
            Self::Knn => "k-NN",
            Self::GradientBoosting => "gradient boosting",
        }
    }

    /// Fits the training rows and predicts the test rows; none if it cannot be fitted. There must be a column.
    pub(super) fn predict(self, problem: &Problem) -> Option<Vec<f64>> {
        let Problem { training, target, test } = problem;
        let equations = || NormalEquations::new(training, target);
        Some(match self {
            Self::Linear => weighted(test, &equations().ridge(0.0)?),
            Self::Ridge => weighted(test, &equations().ridge(PENALTY)?),
            Self::Lasso => weighted(test, &equations().elastic_net(PENALTY, 0.0)),
            Self::ElasticNet => weighted(test, &equations().elastic_net(PENALTY / 2.0, PENALTY / 2.0)),
            Self::Lars => weighted(test, &equations().least_angle()?),
            Self::Polynomial => {
                let mut training = with_products(training);
                let mut test = with_products(test);
                for (training, test) in training.iter_mut().zip(&mut test) {
                    let centre = mean(training);
                    training.iter_mut().chain(test).for_each(|value| *value -= centre);
                }
                // The square of a column with two values is collinear with it, which takes a trace of a penalty.
                weighted(&test, &NormalEquations::new(&training, target).ridge(1e-6)?)
            }
            Self::Knn => (0..test[0].len()).map(|row| mean_of_nearest(problem, row)).collect(),
            Self::GradientBoosting => boosting::predict(problem),
        })
    }
}

fn weighted(columns: &[Vec<f64>], weights: &DVector<f64>) -> Vec<f64> {
    (0..columns[0].len()).map(|row| columns.iter().zip(weights).map(|(column, w)| column[row] * w).sum()).collect()
}

/// A fold has so few rows that trying them all is as quick as a tree.
fn mean_of_nearest(Problem { training, target, test }: &Problem, row: usize) -> f64 {
    let mut distances = vec![0.0; target.len()];
    for (training, value) in training.iter().zip(test.iter().map(|column| column[row])) {
        distances.iter_mut().zip(training).for_each(|(sum, other)| *sum += (other - value) * (other - value));
    }
    let mut nearest = [(f64::INFINITY, 0.0); NEIGHBOURS];
    for (&distance, &ready) in distances.iter().zip(target) {
        if distance < nearest[NEIGHBOURS - 1].0 {
            nearest[NEIGHBOURS - 1] = (distance, ready);
            nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
    }
    mean(&nearest.map(|(_, ready)| ready))
}

fn with_products(columns: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let pairs = columns.iter().enumerate().flat_map(|(at, a)| columns[at..].iter().map(move |b| (a, b)));
    columns.iter().cloned().chain(pairs.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a * b).collect())).collect()
}
