//! The eight regression models of the paper's table I, from smartcore, linfa, kdtree and forust. The paper gives no settings; ours are
//! fixed, and apply to standardised data.

use forust_ml::objective::ObjectiveType;
use forust_ml::{GradientBooster, Matrix};
use kdtree::KdTree;
use kdtree::distance::squared_euclidean;
use linfa::traits::Fit;
use linfa_elasticnet::ElasticNet;
use linfa_lars::Lars;
use ndarray::{Array1, Array2, ShapeBuilder};
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linear::linear_regression::{LinearRegression, LinearRegressionParameters, LinearRegressionSolverName};
use smartcore::linear::ridge_regression::{RidgeRegression, RidgeRegressionParameters};

use crate::correlation::mean;
use crate::folds::Problem;

/// The penalty per row of lasso, ridge and elastic net.
const PENALTY: f64 = 0.01;

const NEIGHBOURS: usize = 5;

/// A kind of regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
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

impl Model {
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
    pub(crate) fn predict(self, problem: &Problem) -> Option<Vec<f64>> {
        let Problem { training, target, test } = problem;
        let dataset = || {
            let records = Array2::from_shape_vec((target.len(), training.len()).f(), training.concat()).ok()?;
            Some(linfa::Dataset::new(records, Array1::from(target.clone())))
        };
        // Columns and target are centred, so there is no intercept.
        let weighted = |weights: &Array1<f64>| {
            (0..test[0].len()).map(|row| test.iter().zip(weights).map(|(column, w)| column[row] * w).sum()).collect()
        };
        match self {
            Self::Linear => {
                let parameters = LinearRegressionParameters::default().with_solver(LinearRegressionSolverName::QR);
                LinearRegression::fit(&matrix(training)?, target, parameters).ok()?.predict(&matrix(test)?).ok()
            }
            Self::Ridge => ridge(training, target, test, PENALTY),
            Self::Lasso | Self::ElasticNet => {
                let parameters = ElasticNet::params().penalty(PENALTY).tolerance(1e-3);
                let fitted = parameters.l1_ratio(if self == Self::Lasso { 1.0 } else { 0.5 }).fit(&dataset()?).ok()?;
                Some(weighted(fitted.hyperplane()))
            }
            Self::Lars => Some(weighted(Lars::params().fit(&dataset()?).ok()?.hyperplane())),
            Self::Polynomial => {
                let (mut training, mut test) = (with_products(training), with_products(test));
                for (training, test) in training.iter_mut().zip(&mut test) {
                    let centre = mean(training);
                    training.iter_mut().chain(test).for_each(|value| *value -= centre);
                }
                // The square of a column with two values is collinear with it, which takes a trace of a penalty.
                ridge(&training, target, &test, 1e-6)
            }
            Self::Knn => nearest_neighbours(problem),
            Self::GradientBoosting => boosted_trees(problem),
        }
    }
}

/// A k-d tree is several times as quick as smartcore's searches, and this model is tried on every subset.
fn nearest_neighbours(Problem { training, target, test }: &Problem) -> Option<Vec<f64>> {
    let row = |columns: &[Vec<f64>], at: usize| columns.iter().map(|column| column[at]).collect::<Vec<_>>();
    let mut tree = KdTree::new(training.len());
    target.iter().enumerate().try_for_each(|(at, &ready)| tree.add(row(training, at), ready)).ok()?;
    let predict = |at| {
        let nearest = tree.nearest(&row(test, at), NEIGHBOURS, &squared_euclidean).ok()?;
        Some(nearest.iter().map(|&(_, ready)| ready).sum::<f64>() / nearest.len() as f64)
    };
    (0..test[0].len()).map(predict).collect()
}

fn boosted_trees(Problem { training, target, test }: &Problem) -> Option<Vec<f64>> {
    let trees = GradientBooster::default().set_iterations(30).set_max_depth(3).set_nbins(64).set_parallel(false);
    let mut booster = trees.set_objective_type(ObjectiveType::SquaredLoss).set_learning_rate(0.2);
    booster.fit_unweighted(&Matrix::new(&training.concat(), target.len(), training.len()), target, None).ok()?;
    Some(booster.predict(&Matrix::new(&test.concat(), test[0].len(), test.len()), false))
}

fn matrix(columns: &[Vec<f64>]) -> Option<DenseMatrix<f64>> {
    DenseMatrix::new(columns[0].len(), columns.len(), columns.concat(), true).ok()
}

fn ridge(training: &[Vec<f64>], target: &[f64], test: &[Vec<f64>], penalty: f64) -> Option<Vec<f64>> {
    let parameters =
        RidgeRegressionParameters::default().with_alpha(penalty * target.len() as f64).with_normalize(false);
    RidgeRegression::fit(&matrix(training)?, &target.to_vec(), parameters).ok()?.predict(&matrix(test)?).ok()
}

fn with_products(columns: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let pairs = columns.iter().enumerate().flat_map(|(at, a)| columns[at..].iter().map(move |b| (a, b)));
    columns.iter().cloned().chain(pairs.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a * b).collect())).collect()
}
