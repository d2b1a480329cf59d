//! Step 2: every subset of the surviving candidates, with every model, on the same folds.

use std::time::{Duration, Instant};

use plimsoll_core::contention::Regressor;
use rayon::prelude::*;

use super::Regression;
use super::folds::{Fold, LEAST_ROWS, Problem, folds, location};
use crate::contention::Samples;

/// Each further candidate doubles the work, and this many take minutes.
pub const MOST_CANDIDATES: usize = 12;

/// Why there is nothing to search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SearchError {
    /// Step 1 left none.
    #[error("no candidate is correlated with Ready strongly and significantly enough")]
    NoCandidates,
    /// Step 1 left this many.
    #[error("{0} candidates passed, and every subset can be tried of at most {MOST_CANDIDATES}")]
    TooMany(usize),
    /// No fold can be made.
    #[error("too little Ready: a host needs two successive windows, each with {LEAST_ROWS} complete samples that vary")]
    TooShort,
}

/// Accuracy on the test rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The mean of the folds' R², weighted by their variation in Ready so that a quiet window cannot decide it.
    pub r2: f64,
    /// The standard deviation of the folds' R².
    pub spread: f64,
}

/// One model on one subset.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// The model.
    pub model: Regression,
    /// Positions in [`Samples::candidates`].
    pub subset: Vec<usize>,
    /// Its accuracy.
    pub score: Score,
    /// The time to fit and predict the quickest fold, which other work on the machine disturbs least.
    pub run_time: Duration,
}

/// The folds, ready to be searched.
#[derive(Debug)]
pub struct Search {
    survivors: Vec<usize>,
    folds: Vec<Fold>,
}

impl Search {
    /// Prepares at most `most_folds` folds for `survivors`, which are positions in [`Samples::candidates`].
    pub fn new(samples: &Samples, survivors: &[usize], most_folds: usize) -> Result<Self, SearchError> {
        match survivors.len() {
            0 => return Err(SearchError::NoCandidates),
            count if count > MOST_CANDIDATES => return Err(SearchError::TooMany(count)),
            _ => {}
        }
        let folds = folds(samples, survivors, most_folds);
        if folds.is_empty() { Err(SearchError::TooShort) } else { Ok(Self { survivors: survivors.into(), folds }) }
    }

    /// The number of folds.
    pub fn folds(&self) -> usize {
        self.folds.len()
    }

    /// The number of subsets.
    pub fn subsets(&self) -> usize {
        (1 << self.survivors.len()) - 1
    }

    /// Tries them all, in parallel, and calls `done` after each subset. A model that cannot be fitted has no attempt.
    pub fn run(&self, done: impl Fn() + Sync) -> Vec<Attempt> {
        let try_subset = |members: usize| {
            let chosen = self.survivors.iter().enumerate().filter(|(bit, _)| members >> bit & 1 == 1);
            let attempts =
                self.attempts(&chosen.map(|(_, &candidate)| candidate).collect::<Vec<_>>(), &Regression::ALL);
            done();
            attempts
        };
        (1..=self.subsets()).into_par_iter().flat_map_iter(try_subset).collect()
    }

    /// The linear model on some of core's regressors, whether or not they survived.
    pub fn linear(&self, regressors: &[Regressor]) -> Option<Attempt> {
        self.attempts(&regressors.iter().map(|&known| known as usize).collect::<Vec<_>>(), &[Regression::Linear]).pop()
    }

    /// The accuracy of "the same as the last sample".
    pub fn last_sample(&self) -> Score {
        let last = |fold: &Fold| fold.test.columns[Regressor::ReadyLag1 as usize].clone();
        self.score(&self.folds.iter().map(last).collect::<Vec<_>>())
    }

    fn attempts(&self, subset: &[usize], models: &[Regression]) -> Vec<Attempt> {
        let problems: Vec<_> = self.folds.iter().map(|fold| Problem::new(fold, subset)).collect();
        let attempt = |&model: &Regression| {
            let mut predictions = Vec::new();
            let mut times = Vec::new();
            for (fold, problem) in self.folds.iter().zip(&problems) {
                let mut standard = vec![0.0; fold.test.ready.len()];
                if !problem.training.is_empty() {
                    let start = Instant::now();
                    standard = model.predict(problem)?;
                    times.push(start.elapsed());
                }
                let (mean, spread) = location(&fold.training.ready);
                predictions.push(standard.iter().map(|value| (mean + spread * value).clamp(0.0, 100.0)).collect());
            }
            let score = self.score(&predictions);
            let run_time = times.into_iter().min().unwrap_or_default();
            score.r2.is_finite().then(|| Attempt { model, subset: subset.into(), score, run_time })
        };
        models.iter().filter_map(attempt).collect()
    }

    fn score(&self, predictions: &[Vec<f64>]) -> Score {
        let mut errors = 0.0;
        let mut variations = 0.0;
        let mut each = Vec::new();
        for (Fold { test, .. }, predicted) in self.folds.iter().zip(predictions) {
            let error: f64 = test.ready.iter().zip(predicted).map(|(ready, said)| (ready - said).powi(2)).sum();
            let variation = location(&test.ready).1.powi(2) * test.ready.len() as f64;
            each.push(1.0 - error / variation);
            errors += error;
            variations += variation;
        }
        Score { r2: 1.0 - errors / variations, spread: location(&each).1 }
    }
}
